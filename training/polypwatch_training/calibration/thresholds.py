"""Fit the thresholds and the temperature on labelled frames that were not trained on."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from polypwatch.contract import Array
from polypwatch.errors import BadInputError
from polypwatch_serving.cascade.gates import GateScores
from polypwatch_serving.cascade.uncertainty import calibrated, entropy
from polypwatch_training.evaluation.detection import counts, f_score
from polypwatch_training.evaluation.observing import Observation

MIN_POLYPS = 30
MIN_PER_CLASS = 5
Changes = dict[str, float]
"""New values for fields of `Calibration`."""

# Each gate's part of the polyp frames that may be lost.
_LOSS_SHARES = GateScores(sharpness=0.2, obstruction=0.2, outside=0.1, anomaly=0.5)
_BLUR_MARGIN = 0.5  # the same picture, 30% darker, has half the variance
_OUTSIDE_LIMITS = (0.5, 0.9)  # a removed specimen may be labelled as a polyp, and is outside
_USUAL_SHARE = 0.9  # of the labelled polyps, which must not count as novel
_CLEAR_F1_GAIN = 0.01
_SLACK = 1e-6  # for rounding


class TooLittleDataError(BadInputError):
    """One part of the calibration cannot be fitted."""


def fit_gates(copies: Sequence[Sequence[Observation]], sensitivity: float) -> Changes:
    """Let each gate lose its share of the polyp frames, in the source and copy where it loses most.

    Args:
        copies: The frames as they are, and then the same frames degraded in various ways.
        sensitivity: The share of polyp frames that must pass all the gates.
    """
    needed = math.ceil(round(1 / (1 - sensitivity), 6))
    available = sum(bool(seen.frame.has_polyp) for seen in copies[0])
    if available < needed:
        raise TooLittleDataError(
            f"a sensitivity of {sensitivity:g} needs {needed} polyp frames, "
            f"and there are {available}"
        )
    groups: dict[tuple[int, str], list[GateScores]] = defaultdict(list)
    for index, copy in enumerate(copies):
        for seen in copy:
            if seen.frame.has_polyp and seen.has_picture:
                groups[index, seen.frame.source].append(seen.gate_scores)

    def limit(score: str, stops_high_scores: bool) -> float:
        sign = -1 if stops_high_scores else 1
        lost_share = getattr(_LOSS_SHARES, score) * (1 - sensitivity)
        limits = (
            np.quantile([sign * getattr(row, score) for row in rows], lost_share, method="lower")
            for rows in groups.values()
        )
        return sign * float(min(limits))

    return {
        "min_sharpness": _BLUR_MARGIN * limit("sharpness", stops_high_scores=False),
        "max_obstruction": max(0.5, limit("obstruction", stops_high_scores=True)),
        "max_outside": float(np.clip(limit("outside", stops_high_scores=True), *_OUTSIDE_LIMITS)),
        "min_anomaly": limit("anomaly", stops_high_scores=False),
    }


def fit_detector(observations: Sequence[Observation], current: float | None = None) -> Changes:
    """The threshold with the best F1, smoothed so that it sits on a plateau and not on a spike.

    `current` stays unless that is clearly better. Along the plateau, F1 hides a loss of recall.
    """
    boxed = [seen for seen in observations if seen.frame.is_boxed]
    polyps = sum(len(seen.truth) for seen in boxed)
    if polyps < MIN_POLYPS:
        raise TooLittleDataError(f"it needs {MIN_POLYPS} boxed polyps, and there are {polyps}")
    thresholds = np.arange(5, 100) / 100
    scores = [f_score(counts(boxed, threshold)) for threshold in thresholds]
    window = np.hanning(13)
    smoothed = np.convolve(scores, window / window.sum(), "same")
    if current and smoothed.max() - np.interp(current, thresholds, smoothed) < _CLEAR_F1_GAIN:
        return {"min_score": current}
    return {"min_score": float(thresholds[smoothed.argmax()])}


def fit_classifier(
    observations: Sequence[Observation], classes: Sequence[str], coverage: float, accuracy: float
) -> Changes:
    """The temperature, and the limits at which the classifier abstains.

    Up to `coverage` of the polyps get a diagnosis: fewer where that is what it takes for `accuracy`
    of them to be right in each source.
    """
    polyps = [polyp for seen in observations for polyp in seen.polyps if polyp.label in classes]
    per_class = Counter(polyp.label for polyp in polyps)
    if len(polyps) < MIN_POLYPS or min(per_class[name] for name in classes) < MIN_PER_CLASS:
        raise TooLittleDataError(
            f"it needs {MIN_POLYPS} diagnosed polyps and {MIN_PER_CLASS} of each class, and there "
            "are " + ", ".join(f"{per_class[name]} {name}" for name in classes)
        )
    logits = np.stack([polyp.evidence.logits for polyp in polyps])
    labels = np.array([classes.index(polyp.label) for polyp in polyps])
    _, sources = np.unique([polyp.frame.source for polyp in polyps], return_inverse=True)
    # A small hospital must not be drowned out, nor may a handful of polyps decide.
    temperature = fit_temperature(logits, labels, weights=np.bincount(sources)[sources] ** -0.5)

    distances = np.array([polyp.evidence.distance for polyp in polyps])
    max_distance = max(1.0, float(np.quantile(distances, max(_USUAL_SHARE, coverage))))
    familiar = distances <= max_distance
    min_confidence, max_entropy = fit_rejection(
        calibrated(logits, temperature)[familiar],
        labels[familiar],
        sources[familiar],
        keep=round(coverage * len(polyps)),
        accuracy=accuracy,
    )
    return {
        "temperature": temperature,
        "min_confidence": min_confidence,
        "max_entropy": max_entropy,
        "max_distance": max_distance,
    }


def fit_temperature(logits: Array, labels: Array, weights: Array | float = 1) -> float:
    """The scalar that makes the labels most likely, for `[polyps, samples, classes]` (eq. 14)."""
    candidates = np.geomspace(0.2, 20, 401)
    rows = np.arange(len(labels))
    likelihoods = [
        (weights * np.log(calibrated(logits, candidate)[rows, labels] + 1e-12)).sum()
        for candidate in candidates
    ]
    return float(candidates[np.argmax(likelihoods)])


def fit_rejection(
    probabilities: Array, labels: Array, sources: Array, keep: int, accuracy: float
) -> tuple[float, float]:
    """Eq. 15's least confidence and most entropy, both at one rank among the polyps.

    It is the loosest rank at which each source's answers are accurate enough, and no looser than
    it takes for `keep` polyps to pass. If there is none, no polyp can pass.
    """
    confidence = probabilities.max(axis=1)
    uncertainty = entropy(probabilities)
    is_right = probabilities.argmax(axis=1) == labels
    limits = 1 + _SLACK, 0.0
    for least, most in zip(np.sort(confidence)[::-1], np.sort(uncertainty), strict=True):
        passes = (confidence >= least) & (uncertainty <= most)
        right = np.bincount(sources, passes & is_right)
        if (right >= accuracy * np.bincount(sources, passes) - _SLACK).all():
            if passes.all():
                return 0.0, math.log(probabilities.shape[1]) + _SLACK
            limits = float(least) - _SLACK, float(most) + _SLACK
        if passes.sum() >= keep:
            break
    return limits
