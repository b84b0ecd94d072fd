from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from polypwatch_serving.cascade.gates import GateScores
from polypwatch_serving.cascade.uncertainty import calibrated, entropy
from polypwatch_serving.weights.format import DEFAULT_WEIGHTS, Calibration, WeightsInfo
from polypwatch_training.calibration import thresholds
from polypwatch_training.calibration.embedding import Lesion, fit_to_lesions
from polypwatch_training.data.manifest import Box, Frame
from polypwatch_training.evaluation import detection, diagnosis
from polypwatch_training.evaluation.intervals import auc, estimate, share
from polypwatch_training.evaluation.measuring import ALL, measure
from polypwatch_training.evaluation.observing import Observation

A, B, NEAR_A = (0.1, 0.1, 0.3, 0.3), (0.6, 0.6, 0.9, 0.9), (0.15, 0.15, 0.4, 0.4)


def labelled(group="g", source="s", **labels):
    return Frame(file=Path("x"), source=source, group=group, **labels)


def seen(truth=(), found=(), frame=None, **scores):
    boxes = (np.reshape(b, (-1, 4)) for b in (truth, found))
    return Observation(frame or labelled(), *boxes, np.linspace(0.9, 0.8, len(found)), **scores)


@pytest.mark.parametrize(
    ("truth", "found", "expected"),
    [
        ([], [], [0, 0, 0]),
        ([], [A], [0, 1, 0]),
        ([A, B], [NEAR_A], [1, 0, 1]),
        ([A], [A, NEAR_A, B], [1, 1, 0]),  # a second hit counts neither way
        ([A, NEAR_A], [A], [1, 0, 1]),
        ([A, NEAR_A], [A, NEAR_A], [2, 0, 0]),
    ],
)
def test_counts(truth, found, expected):
    assert detection.counts([seen(truth, found)], 0.5).tolist() == [expected]


def test_the_papers_counts_give_its_scores():
    rows = np.array([[623, 4, 23]])
    scores = (
        detection.precision(rows),
        detection.recall(rows),
        detection.f_score(rows),
        detection.f_score(rows, 2),
    )
    assert scores == pytest.approx((0.9936, 0.9644, 0.9788, 0.9701), abs=1e-4)


def test_coco_map():
    assert detection.coco_map([seen([A], [A])]) == pytest.approx((1, 1))
    assert detection.coco_map([seen([A], [B, A])])[0] == pytest.approx(0.5)
    assert detection.coco_map([seen([A], [])]) == (0, 0)


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ([([A], [A]), ([A, B], [A]), ([], [])], [1, 0.5]),
        ([([A], [A]), ([B], [])], [0.5, None]),
        ([([A, B], [A, B])], [None, 1]),
    ],
)
def test_recall_tells_lone_polyps_from_those_that_share_a_frame(frames, expected):
    observed = [seen(t, f, labelled(boxes=[Box(xyxy=box) for box in t])) for t, f in frames]
    figures = measure(observed, WeightsInfo.load(DEFAULT_WEIGHTS))["detector"][ALL]
    names = "recall with one polyp in view", "recall with several in view"
    assert [figures[name]["value"] for name in names] == expected


def test_calibration_errors():
    confidence, correct = np.array([0.95, 0.95, 0.95, 0.65]), np.array([True, True, False, True])
    assert diagnosis.expected_calibration_error(confidence, correct) == pytest.approx(
        0.75 * (0.95 - 2 / 3) + 0.25 * 0.35
    )
    assert diagnosis.maximum_calibration_error(confidence, correct) == pytest.approx(0.35)


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5)), max_size=30))
def test_auc_agrees_with_scikit_learn(pairs):
    truth, scores = map(np.array, zip((True, 2), (False, 3), *pairs, strict=True))
    assert auc(truth, scores) == pytest.approx(roc_auc_score(truth, scores))


def test_frames_of_one_patient_do_not_narrow_an_interval():
    flags = np.arange(400) < 200
    by_frame = estimate(share, [labelled(str(i)) for i in range(400)], flags)
    by_patient = estimate(share, [labelled(str(i // 100)) for i in range(400)], flags)
    assert by_frame["high"] - by_frame["low"] < 0.12 < 0.7 < by_patient["high"] - by_patient["low"]


def test_the_temperature_undoes_overconfidence():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (4000, 1, 2))
    labels = (rng.random(4000) < calibrated(logits, 1)[:, 1]).astype(int)
    assert thresholds.fit_temperature(3 * logits, labels) == pytest.approx(3, rel=0.1)


def test_both_rejection_thresholds_together_reach_the_coverage():
    probabilities = np.random.default_rng(0).dirichlet(np.ones(5), 200)
    labels, sources = probabilities.argmax(1), np.zeros(200, int)
    least, most = thresholds.fit_rejection(probabilities, labels, sources, 160, accuracy=0.9)
    assert ((probabilities.max(1) >= least) & (entropy(probabilities) <= most)).sum() in (160, 161)


@pytest.mark.parametrize(("wrong_from", "answered"), [(200, 160), (100, 119), (0, 9)])
def test_the_classifier_abstains_until_its_worst_hospital_is_accurate(wrong_from, answered):
    confidence = np.linspace(0.99, 0.6, 200)
    probabilities = np.c_[confidence, 1 - confidence]
    sources = (np.arange(200) % 10 == 9).astype(int)  # every tenth polyp is the small hospital's
    labels = sources * (np.arange(200) >= wrong_from)
    least, _ = thresholds.fit_rejection(probabilities, labels, sources, 160, accuracy=0.9)
    assert (confidence >= least).sum() == answered


@pytest.mark.parametrize(("false_boxes", "stays"), [(1, True), (20, False)])
def test_the_detectors_threshold_moves_only_for_a_clear_gain(false_boxes, stays):
    box = np.array([[0.2, 0.2, 0.4, 0.4]])
    boxed = Frame(file="x", source="site", group="one", boxes=())
    found = [Observation(boxed, box, box, np.array([0.95]))] * 100
    false = [Observation(boxed, box[:0], box, np.array([0.6]))] * false_boxes
    threshold = thresholds.fit_detector(found + false, current=0.45)["min_score"]
    assert threshold == 0.45 if stays else 0.6 < threshold < 0.95


def test_a_classifier_that_is_never_right_never_answers():
    probabilities = np.tile([1.0, 0], (40, 1))
    wrong, sources = np.ones(40, int), np.zeros(40, int)
    assert thresholds.fit_rejection(probabilities, wrong, sources, 30, accuracy=0.9)[0] > 1


def test_the_gates_keep_the_sensitivity_in_every_source_and_copy():
    rng = np.random.default_rng(0)

    def source(name, sharpest, anomaly):
        return [
            seen(
                frame=labelled(source=name, polyp=True),
                gate_scores=GateScores(
                    rng.uniform(5, sharpest), rng.random(), 0, rng.normal(anomaly)
                ),
            )
            for _ in range(400)
        ]

    frames = source("easy", 500, 6) + source("hard", 500, 2)
    poor_copy = source("easy", 50, 6) + source("hard", 50, 0)
    fitted = Calibration(**thresholds.fit_gates([frames, poor_copy], 0.95))
    assert 0.02 < np.mean([bool(each.gate(fitted)) for each in poor_copy[400:]]) <= 0.05
    with pytest.raises(thresholds.TooLittleDataError, match="100 polyp frames, and there are 99"):
        thresholds.fit_gates([frames[:99]], 0.99)


def test_the_embedding_ignores_what_varies_within_a_lesion():
    rng = np.random.default_rng(0)
    view_spread = np.where(np.arange(160) < 8, 12, 0.5)  # eight features drown all the others

    def lesion():
        return Lesion("site", rng.normal(0, 1, 160) + rng.normal(0, view_spread, (4, 160)))

    embedder = fit_to_lesions([lesion() for _ in range(300)])
    views = embedder.embed(np.array([lesion().features for _ in range(200)]))
    same = np.linalg.norm(views[:, 0] - views[:, 1], axis=1)
    other = np.linalg.norm(views[1:, 0] - views[:-1, 1], axis=1)
    assert (same < 1).mean() > 0.95
    assert (other < 1).mean() < 0.03
