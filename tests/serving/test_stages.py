import csv
import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polypwatch.boxes import iou
from polypwatch.contract import MAX_POLYPS, Status
from polypwatch_app.media.demo_clip import PICTURE
from polypwatch_serving.cascade.blur import sharpness
from polypwatch_serving.cascade.gates import GateScores
from polypwatch_serving.cascade.local import open_repository
from polypwatch_serving.cascade.suppression import suppress
from polypwatch_serving.cascade.uncertainty import Evidence, calibrated, diagnose, entropy
from polypwatch_serving.cascade.views import frame_view, polyp_view
from polypwatch_serving.weights.format import Calibration
from polypwatch_training.scenes.appearance import NARROW_BAND
from support.frames import BOXES, frame


def nms(rows, min_score=0.3):
    rows = np.array(rows, float).reshape(-1, 5)
    return suppress(rows[:, :4], rows[:, 4], rows[:, :0], min_score)


@pytest.mark.parametrize(
    ("rows", "scores"),
    [
        ([], []),
        ([(0, 0, 10, 10, 0.2)], []),
        ([(0, 0, 10, 10, 0.5), (8, 0, 18, 10, 0.9)], [0.9]),  # IoU 0.111
        ([(0, 0, 10, 10, 0.5), (9, 0, 19, 10, 0.9)], [0.9, 0.5]),  # IoU 0.053
        ([(5, 5, 5, 9, 0.9)], []),
    ],
)
def test_suppression(rows, scores):
    assert nms(rows).scores.tolist() == pytest.approx(scores)


def test_merged_boxes_sum_their_class_confidences():
    xyxy = np.array([[0, 0, 10, 10.0]] * 3)
    found = suppress(xyxy, np.array([0.8, 0.6, 0.6]), np.array([[1, 0], [0, 1], [0, 1.0]]), 0.5)
    assert found.votes.tolist() == [pytest.approx([0.4, 0.6])]


@given(st.integers(0, 2**16))
def test_a_higher_threshold_only_shortens_the_list(seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 100, (60, 2))
    rows = np.c_[corners, corners + rng.uniform(1, 30, (60, 2)), rng.random(60)]
    low, high = nms(rows, 0.05), nms(rows, 0.7)
    assert len(low.scores) <= MAX_POLYPS
    assert np.array_equal(high.xyxy, low.xyxy[low.scores >= 0.7])
    assert np.allclose(iou(low.xyxy, low.xyxy).diagonal(), 1)


@given(st.lists(st.floats(-50, 150), min_size=4, max_size=4))
def test_any_box_gives_a_whole_crop(xyxy):
    assert polyp_view(np.zeros((80, 100, 3), np.uint8), np.array(xyxy), 28).shape == (28, 28, 3)


def test_the_temperature_divides_each_sample_before_the_mean():
    logits = np.array([[2 * math.log(3), 0], [0, 0]])
    assert calibrated(logits, 2) == pytest.approx([(0.75 + 0.5) / 2, (0.25 + 0.5) / 2])
    assert entropy(np.array([0.5, 0.5, 0])) == pytest.approx(math.log(2))


@pytest.mark.parametrize(
    ("limits", "accepted"),
    [
        ({}, True),
        ({"min_confidence": 0.76}, False),
        ({"max_entropy": 0.56}, False),
        ({"max_distance": 1.9}, False),
    ],
)
def test_each_condition_rejects_by_itself(limits, accepted):
    evidence = Evidence(np.log([[0.75, 0.25]]), distance=2)  # entropy 0.562
    assert diagnose(evidence, Calibration(**{"max_entropy": 0.7} | limits)).accepted is accepted


def test_an_uncalibrated_classifier_always_abstains():
    assert not diagnose(Evidence(np.log([[0.9999, 0.0001]])), Calibration()).accepted


@pytest.mark.parametrize(
    ("scores", "gate"),
    [
        (GateScores(sharpness=99, anomaly=1), None),
        (GateScores(sharpness=9, anomaly=1), None),
        (GateScores(sharpness=1, anomaly=1), Status.BLURRY),
        (GateScores(sharpness=1, outside=0.9), Status.OBSCURED),
        (GateScores(sharpness=99, obstruction=0.9), Status.OBSCURED),
        (GateScores(sharpness=99, anomaly=-1), Status.NORMAL),
        (GateScores(sharpness=9, anomaly=-1), Status.BLURRY),
    ],
)
def test_the_gate_that_stops_a_frame(scores, gate):
    calibration = Calibration(min_sharpness=5, max_obstruction=0.8, min_anomaly=0)
    assert scores.stopping_gate(calibration) == gate


def test_sharpness_ignores_size_and_the_rest_of_the_screen():
    picture = PICTURE.crop(frame())
    sharp = sharpness(picture)
    assert sharp > 20 * sharpness(PICTURE.crop(frame(blur=9)))
    doubled = picture.repeat(2, axis=0).repeat(2, axis=1)
    assert sharpness(doubled) == pytest.approx(sharp, rel=0.1)
    assert sharpness(frame(blur=9)) < sharp / 10


def test_the_lights_that_it_was_trained_in_are_mostly_not_novel(repository, public_data):
    stages = open_repository(repository)
    with (public_data / "mesejo-crops/index.csv").open() as file:
        rows = list(csv.DictReader(file))

    def novel_share(light):
        files = [public_data / "mesejo-crops" / r["file"] for r in rows if r["light"] == light]
        crops = [frame_view(cv2.imread(str(f)), stages.info.sizes["classifier"]) for f in files]
        return np.mean(
            [diagnose(e, stages.info.calibration).novelty > 1 for e in stages.examine(crops)]
        )

    assert novel_share("NBI") < 0.5 and novel_share("WL") < 0.2


def test_samples_differ_from_each_other_but_not_between_calls(repository):
    stages = open_repository(repository)
    crop = polyp_view(frame(), np.array(BOXES[0]), stages.info.sizes["classifier"])
    wall = polyp_view(PICTURE.crop(frame()), np.array([50, 250, 150, 350]), len(crop))
    alone, (_, among_others, other_light) = (
        stages.examine([crop])[0],
        stages.examine([wall, crop, cv2.transform(crop, NARROW_BAND)]),
    )
    assert len(np.unique(alone.logits[:, 0])) == len(alone.logits) > 9
    assert np.allclose(alone.logits, among_others.logits, atol=1e-3)
    assert alone.aleatoric > 0 and other_light.distance > alone.distance
