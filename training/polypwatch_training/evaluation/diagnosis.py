"""The classifier's metrics on true boxes: accuracy by coverage, calibration, and a baseline."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score, confusion_matrix

from polypwatch.contract import Array
from polypwatch_serving.cascade.uncertainty import diagnose
from polypwatch_serving.weights.format import WeightsInfo
from polypwatch_training.data.manifest import Frame
from polypwatch_training.evaluation.intervals import Estimate, auc, estimate, share, share_among
from polypwatch_training.evaluation.observing import LabelledPolyp

BINS = 10


def reliability(confidence: Array, correct: Array) -> Array:
    """Count, mean confidence and accuracy of each equal-width bin that is not empty."""
    bins = np.minimum((confidence * BINS).astype(int), BINS - 1)
    rows = []
    for index in np.unique(bins):
        in_bin = bins == index
        rows.append((in_bin.sum(), confidence[in_bin].mean(), correct[in_bin].mean()))
    return np.array(rows)


def expected_calibration_error(confidence: Array, correct: Array) -> float:
    count, expected, actual = reliability(confidence, correct).T
    return float(np.average(abs(expected - actual), weights=count))


def maximum_calibration_error(confidence: Array, correct: Array) -> float:
    _, expected, actual = reliability(confidence, correct).T
    return float(abs(expected - actual).max())


def most_confident(confidence: Array, coverage: float) -> Array:
    """The indices of the polyps that are kept at this coverage."""
    return np.argsort(-confidence, kind="stable")[: max(1, round(coverage * len(confidence)))]


def accuracy_at_80(confidence: Array, correct: Array) -> float:
    return share(correct[most_confident(confidence, 0.8)])


def against_coverage(probabilities: Array, labels: Array) -> list[dict[str, float]]:
    """Accuracy and mean average precision, from half of the polyps to all of them."""
    rows = []
    for coverage in np.arange(10, 21) / 20:
        kept = most_confident(probabilities.max(axis=1), coverage)
        given = probabilities[kept]
        truth = labels[kept]
        precisions = [average_precision_score(truth == c, given[:, c]) for c in np.unique(truth)]
        accuracy = share(given.argmax(axis=1) == truth)
        rows.append({"coverage": coverage, "accuracy": accuracy, "ap": float(np.mean(precisions))})
    return rows


def measure_diagnosis(polyps: Sequence[LabelledPolyp], info: WeightsInfo) -> dict[str, Any]:
    """The `diagnosis` part of `evaluation.json`, whose keys are a stored format."""
    frames = [polyp.frame for polyp in polyps]
    labels = np.array([info.classes.index(polyp.label) for polyp in polyps])
    sizes = np.array([polyp.share for polyp in polyps])
    diagnoses = [diagnose(polyp.evidence, info.calibration) for polyp in polyps]
    probabilities = np.stack([diagnosis.probabilities for diagnosis in diagnoses])
    accepted = np.array([diagnosis.accepted for diagnosis in diagnoses])
    is_novel = np.array([diagnosis.novelty > 1 for diagnosis in diagnoses])
    predicted = probabilities.argmax(axis=1)
    confidence = probabilities.max(axis=1)
    correct = predicted == labels

    def one_class(index: int) -> dict[str, dict[str, Estimate]]:
        truth = labels == index
        flagged = predicted == index
        everything = np.ones(len(polyps), bool)
        # The baseline is given every advantage: its direction, and as many calls as the classifier.
        size_scores = sizes if auc(truth, sizes) >= 0.5 else -sizes
        flagged_by_size = size_scores.argsort()[::-1].argsort() < flagged.sum()
        return {
            "all polyps": {"AUC": estimate(auc, frames, truth, probabilities[:, index])}
            | _screening(frames, truth, flagged, everything),
            "not abstained": _screening(frames, truth, flagged, accepted),
            "box area alone": {"AUC": estimate(auc, frames, truth, size_scores)}
            | _screening(frames, truth, flagged_by_size, everything),
        }

    return {
        "polyps": len(polyps),
        "figures": {
            "accuracy": estimate(share, frames, correct),
            "accuracy on the surest 80%": estimate(accuracy_at_80, frames, confidence, correct),
            "coverage as served": estimate(share, frames, accepted),
            "accuracy as served": estimate(share_among, frames, correct, accepted),
            "abstained as novel": estimate(share, frames, is_novel),
            "ECE": estimate(expected_calibration_error, frames, confidence, correct),
            "MCE": estimate(maximum_calibration_error, frames, confidence, correct),
        },
        "classes": {name: one_class(index) for index, name in enumerate(info.classes)},
        "confusion": confusion_matrix(labels, predicted, labels=range(len(info.classes))).tolist(),
        "coverage": against_coverage(probabilities, labels),
        "reliability": reliability(confidence, correct).tolist(),
    }


def _screening(
    frames: Sequence[Frame], truth: Array, flagged: Array, kept: Array
) -> dict[str, Estimate]:
    """How good a test for one class is, over the polyps that are `kept`."""
    return {
        "sensitivity": estimate(share_among, frames, flagged, kept & truth),
        "specificity": estimate(share_among, frames, ~flagged, kept & ~truth),
        "negative predictive value": estimate(share_among, frames, ~truth, kept & ~flagged),
    }
