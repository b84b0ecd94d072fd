"""Classifier figures, on true boxes: accuracy against coverage, calibration, and a baseline."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score, confusion_matrix

from polypwatch.contract import Array
from polypwatch_serving.uncertainty import diagnose
from polypwatch_serving.weights import WeightsInfo
from polypwatch_training.evaluation.intervals import Estimate, auc, estimate, share
from polypwatch_training.evaluation.observing import LabelledPolyp

BINS = 10


def reliability(confidence: Array, correct: Array) -> Array:
    """Count, mean confidence and accuracy of each equal-width bin that is not empty."""
    bins = np.minimum((confidence * BINS).astype(int), BINS - 1)
    members = (bins == index for index in np.unique(bins))
    return np.array([(m.sum(), confidence[m].mean(), correct[m].mean()) for m in members])


def expected_calibration_error(confidence: Array, correct: Array) -> float:
    count, expected, actual = reliability(confidence, correct).T
    return float(np.average(abs(expected - actual), weights=count))


def maximum_calibration_error(confidence: Array, correct: Array) -> float:
    _, expected, actual = reliability(confidence, correct).T
    return float(abs(expected - actual).max())


def surest(confidence: Array, coverage: float) -> Array:
    return np.argsort(-confidence, kind="stable")[: max(1, round(coverage * len(confidence)))]


def accuracy_at_80(confidence: Array, correct: Array) -> float:
    return share(correct[surest(confidence, 0.8)])


def against_coverage(probabilities: Array, labels: Array) -> list[dict[str, float]]:
    rows = []
    for coverage in np.arange(10, 21) / 20:
        kept = surest(probabilities.max(axis=1), coverage)
        given, truth = probabilities[kept], labels[kept]
        precisions = [average_precision_score(truth == c, given[:, c]) for c in np.unique(truth)]
        accuracy = share(given.argmax(axis=1) == truth)
        rows.append({"coverage": coverage, "accuracy": accuracy, "ap": float(np.mean(precisions))})
    return rows


def measure_diagnosis(polyps: Sequence[LabelledPolyp], info: WeightsInfo) -> dict[str, Any]:
    frames, labels = (
        [p.frame for p in polyps],
        np.array([info.classes.index(p.label) for p in polyps]),
    )
    diagnoses = [diagnose(polyp.evidence, info.calibration) for polyp in polyps]
    probabilities = np.stack([d.probabilities for d in diagnoses])
    accepted = np.array([d.accepted for d in diagnoses])
    said, confidence = probabilities.argmax(axis=1), probabilities.max(axis=1)
    correct, size = said == labels, np.array([polyp.share for polyp in polyps])

    def screening(truth: Array, flagged: Array, kept: Array) -> dict[str, Estimate]:
        return {
            name: estimate(lambda among, hit: share(hit[among]), frames, kept & among, hit)
            for name, among, hit in (
                ("sensitivity", truth, flagged),
                ("specificity", ~truth, ~flagged),
                ("negative predictive value", ~flagged, ~truth),
            )
        }

    classes, everything = {}, np.ones(len(polyps), bool)
    for index, name in enumerate(info.classes):
        truth = labels == index
        # The baseline is given every advantage: its direction, and as many calls as the classifier.
        by_size = size if auc(truth, size) >= 0.5 else -size
        by_size_says = by_size.argsort()[::-1].argsort() < (said == index).sum()
        classes[name] = {
            "all polyps": {"AUC": estimate(auc, frames, truth, probabilities[:, index])}
            | screening(truth, said == index, everything),
            "not abstained": screening(truth, said == index, accepted),
            "box area alone": {"AUC": estimate(auc, frames, truth, by_size)}
            | screening(truth, by_size_says, everything),
        }
    return {
        "polyps": len(polyps),
        "figures": {
            "accuracy": estimate(share, frames, correct),
            "accuracy on the surest 80%": estimate(accuracy_at_80, frames, confidence, correct),
            "coverage as served": estimate(share, frames, accepted),
            "accuracy as served": estimate(lambda c, a: share(c[a]), frames, correct, accepted),
            "abstained as novel": estimate(
                share, frames, np.array([d.novelty > 1 for d in diagnoses])
            ),
            "ECE": estimate(expected_calibration_error, frames, confidence, correct),
            "MCE": estimate(maximum_calibration_error, frames, confidence, correct),
        },
        "classes": classes,
        "confusion": confusion_matrix(labels, said, labels=range(len(info.classes))).tolist(),
        "coverage": against_coverage(probabilities, labels),
        "reliability": reliability(confidence, correct).tolist(),
    }
