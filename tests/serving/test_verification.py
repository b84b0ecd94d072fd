import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polypwatch.wire import prepare
from polypwatch_serving.local import open_repository, run_pipeline
from polypwatch_serving.stages import Stages
from polypwatch_serving.suppression import Detections
from polypwatch_serving.verification import rescore
from polypwatch_serving.views import wide_view
from polypwatch_serving.weights import DEFAULT_WEIGHTS, WeightsInfo
from polypwatch_training.store import open_weights
from support.frames import BUMPS, encode, frame, holds
from support.processes import ROOT


@pytest.mark.parametrize(
    ("scores", "logits", "kept"),
    [
        ([], [], {}),
        ([0.99, 0.2], [], {0: 0.99}),
        ([0.9], [np.log(9)], {0: 0.9}),
        ([0.9], [-1e9], {}),
        ([0.98, 0.8, 0.5], [0, np.log(9)], {0: 0.98, 2: 0.75, 1: 2 / 3}),
    ],
)
def test_a_doubtful_box_scores_the_mean_of_two_logits(scores, logits, kept):
    numbers = np.arange(len(scores))[:, None]
    found = Detections(numbers.repeat(4, axis=1), np.float32(scores), numbers)
    rescored = rescore(found, np.float32(logits), 0.6)
    assert rescored.xyxy[:, 0].tolist() == rescored.votes[:, 0].tolist() == list(kept)
    assert rescored.scores.tolist() == pytest.approx(list(kept.values()))


@given(st.integers(0, 90), st.integers(0, 70), st.integers(10, 100), st.integers(10, 80))
def test_the_box_is_in_the_middle_of_its_wide_view_even_at_an_edge(x, y, width, height):
    image = np.zeros((80, 100, 3), np.uint8)
    image[y : y + height, x : x + width] = 255
    xyxy = np.array([x, y, min(x + width, 100), min(y + height, 80)])
    rows, columns = np.nonzero(wide_view(image, xyxy, 38)[..., 0] > 127)
    assert [columns.min(), rows.min(), columns.max(), rows.max()] == pytest.approx(
        [9, 9, 28, 28], abs=1
    )


def detect(scores, shades):
    """Each frame is one shade, and the verifier believes in bright ones."""
    info, looks = WeightsInfo.load(DEFAULT_WEIGHTS), []
    boxes = np.float32([[0.1, 0.1, 0.3, 0.3], [0.6, 0.6, 0.8, 0.8]])

    def run(name, views):
        if name == "afp_net":
            return {"POINT_BOXES": np.stack([boxes] * len(views)), "POINT_SCORES": np.array(scores)}
        looks.append(len(views))
        return {"POLYP_LOGIT": views[:, 56, 56, :1] - 128.0}

    stages = Stages(info, "", DEFAULT_WEIGHTS, run)
    images = [[encode(np.full((100, 200, 3), shade, np.uint8))] for shade in shades]
    batch = {"IMAGE": np.array(images, object)}
    batch |= stages.preprocess(batch)
    ones = np.ones((len(shades), 1))
    return stages.detect(
        batch | {"OBSTRUCTION": ones, "ANOMALY": ones, "FORCE_DETECT": ones}
    ), looks


def test_one_pass_judges_each_frames_own_doubtful_boxes():
    out, looks = detect([[0.9, 0.5], [0.99, 0.1], [0.1, 0.35], [0.99, 0.9]], [50, 50, 200, 50])
    assert looks == [4]
    assert out["STATUS"].ravel().tolist() == [b"no_polyp", b"polyp", b"polyp", b"polyp"]
    assert out["COUNT"].ravel().tolist() == [0, 1, 1, 1]
    assert out["BOXES"][2, 0].tolist() == pytest.approx([120, 60, 160, 80])


def test_frames_with_no_doubtful_box_skip_the_verifier():
    out, looks = detect([[0.99, 0.1], [0.2, 0.1]], [50, 200])
    assert (looks, out["COUNT"].ravel().tolist()) == ([], [1, 0])


def test_the_default_verifier_tells_a_polyp_from_the_wall(repository):
    stages, wall = open_repository(repository), np.array(BUMPS[1].xyxy)
    views = np.stack([wide_view(frame(), box, 112) for box in (np.array(BUMPS[0].xyxy), wall)])
    polyp, nothing = stages.run("verifier", views)["POLYP_LOGIT"].ravel()
    assert polyp > 0 > nothing


def test_weights_of_format_1_have_no_verifier_and_still_find_polyps(tmp_path):
    old = shutil.copytree(
        DEFAULT_WEIGHTS, tmp_path / "old", ignore=lambda *_: ["verifier.safetensors"]
    )
    shutil.copyfile(ROOT / "tests/support/weights_v1.json", old / "weights.json")
    stages = open_weights(old)
    assert "verifier" not in stages.members and stages.info.calibration.min_score == 0.62
    out = run_pipeline(stages, (request := prepare(frame())).tensors())
    assert out["COUNT"] == 1 and holds(request.to_sent(np.array(BUMPS[0].xyxy)), out["BOXES"][0, 0])
