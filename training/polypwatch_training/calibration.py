"""Fit the thresholds and the temperature on labelled frames that were not trained on."""

import math
import shutil
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from polypwatch.contract import Array
from polypwatch.errors import BadInputError
from polypwatch_serving.folders import replacing
from polypwatch_serving.stages import Stages
from polypwatch_serving.uncertainty import calibrated, entropy
from polypwatch_serving.weights import WeightsInfo, tensor_file
from polypwatch_training.data.manifest import Frame, Manifest, count_by_source
from polypwatch_training.evaluation.detection import counts, f_score
from polypwatch_training.evaluation.observing import Observation, observe

MIN_POLYPS = 30
MIN_PER_CLASS = 5
_USUAL_SHARE = 0.9  # of the labelled polyps, which must not count as novel
_BLUR_MARGIN = 0.5  # the same picture, 30% darker, has half the variance
Changes = dict[str, float]


class TooLittleDataError(BadInputError):
    pass


@dataclass(frozen=True)
class Goals:
    sensitivity: float = 0.99
    """The share of each source's polyp frames that must pass all the gates."""
    coverage: float = 0.8
    """The share of polyps that get a diagnosis: one less the paper's rejected fraction."""
    detector: bool = False
    """Also choose the detector's threshold."""

    def __post_init__(self) -> None:
        if not (0.5 <= self.sensitivity < 1 and 0 < self.coverage <= 1):
            raise BadInputError(
                "the sensitivity must be at least 0.5 and below 1, and the coverage above 0 and "
                "at most 1: write 0.98 for 98%"
            )


def check_unused(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise BadInputError(f"{out} already exists, and weights are never overwritten")


def recalibrate(
    weights: Path, stages: Stages, manifest: Manifest, goals: Goals, out: Path
) -> list[str]:
    """Write a calibrated copy of `weights`, and return the remarks.

    It uses `val`, and also `train` of the sources that these weights were not trained on.
    """
    check_unused(out)
    unseen = [f for f in manifest.split("train") if f.source not in stages.info.trained_on]
    frames = [*manifest.split("val"), *unseen]
    info, remarks = calibrate(stages, frames, goals)
    if info is stages.info:
        raise TooLittleDataError("\n".join([*remarks, "Nothing was written."]))
    with replacing(out) as draft:
        for network in info.sizes:
            shutil.copyfile(tensor_file(weights, network), tensor_file(draft, network))
        info.save(draft)
    return remarks


def calibrate(
    stages: Stages, frames: Sequence[Frame], goals: Goals
) -> tuple[WeightsInfo, list[str]]:
    """A part with too little data keeps its values, and a remark says so."""
    return fit_all(stages.info, observe(stages, frames), goals)


def fit_all(
    info: WeightsInfo, seen: Sequence[Observation], goals: Goals
) -> tuple[WeightsInfo, list[str]]:
    parts: dict[str, Callable[[], Changes]] = {
        "gates": lambda: fit_gates(seen, goals.sensitivity),
        "classifier": lambda: fit_classifier(seen, info.classes, goals.coverage),
    }
    if goals.detector:
        parts["detector"] = lambda: fit_detector(seen)
    remarks = []
    for name, part in parts.items():
        try:
            changes = part()
        except TooLittleDataError as error:
            remarks.append(f"{name}: too little data, left unchanged: {error}")
            continue
        remarks.append(f"{name}: " + ", ".join(f"{k} {v:.4g}" for k, v in changes.items()))
        info = info.replace(
            calibration=info.calibration.replace(**changes),
            calibrated_on=count_by_source(o.frame for o in seen),
        )
    return info, remarks


def fit_gates(seen: Sequence[Observation], sensitivity: float) -> Changes:
    """Each gate may lose its share of the polyp frames, in the source where it loses most."""
    by_source = defaultdict(list)
    for o in seen:
        if o.frame.has_polyp:
            by_source[o.frame.source].append((o.sharpness, -o.obstruction, o.anomaly))
    needed, have = math.ceil(round(1 / (1 - sensitivity), 6)), sum(map(len, by_source.values()))
    if have < needed:
        raise TooLittleDataError(
            f"a sensitivity of {sensitivity:g} needs {needed} polyp frames, and there are {have}"
        )
    sharpness, clarity, anomaly = (
        min(
            float(np.quantile(np.array(rows)[:, gate], share * (1 - sensitivity), method="lower"))
            for rows in by_source.values()
        )
        for gate, share in enumerate((0.2, 0.2, 0.6))
    )
    return {
        "min_sharpness": _BLUR_MARGIN * sharpness,
        "max_obstruction": max(0.5, -clarity),
        "min_anomaly": anomaly,
    }


def fit_detector(seen: Sequence[Observation]) -> Changes:
    """The threshold with the best F1, smoothed so that it sits on a plateau and not on a spike."""
    boxed = [o for o in seen if o.frame.is_boxed]
    if (polyps := sum(len(o.truth) for o in boxed)) < MIN_POLYPS:
        raise TooLittleDataError(f"it needs {MIN_POLYPS} boxed polyps, and there are {polyps}")
    thresholds = np.arange(5, 100) / 100
    scores = np.convolve([f_score(counts(boxed, t)) for t in thresholds], np.hanning(13), "same")
    return {"min_score": float(thresholds[scores.argmax()])}


def fit_classifier(seen: Sequence[Observation], classes: Sequence[str], coverage: float) -> Changes:
    polyps = [polyp for o in seen for polyp in o.polyps if polyp.label in classes]
    have = Counter(polyp.label for polyp in polyps)
    if len(polyps) < MIN_POLYPS or min(have[name] for name in classes) < MIN_PER_CLASS:
        raise TooLittleDataError(
            f"it needs {MIN_POLYPS} diagnosed polyps and {MIN_PER_CLASS} of each class, and there "
            "are " + ", ".join(f"{have[name]} {name}" for name in classes)
        )
    logits = np.stack([polyp.evidence.logits for polyp in polyps])
    temperature = fit_temperature(logits, np.array([classes.index(p.label) for p in polyps]))
    probabilities = calibrated(logits, temperature)
    distances = np.array([polyp.evidence.distance for polyp in polyps])
    max_distance = max(1.0, float(np.quantile(distances, max(_USUAL_SHARE, coverage))))
    min_confidence, max_entropy = fit_rejection(
        probabilities[distances <= max_distance], round(coverage * len(polyps))
    )
    return {
        "temperature": temperature,
        "min_confidence": min_confidence,
        "max_entropy": max_entropy,
        "max_distance": max_distance,
    }


def fit_temperature(logits: Array, labels: Array) -> float:
    """The scalar that makes the labels most likely under eq. 14."""
    candidates = np.geomspace(0.2, 20, 401)
    likelihood = [
        np.log(calibrated(logits, t)[np.arange(len(labels)), labels] + 1e-12).sum()
        for t in candidates
    ]
    return float(candidates[np.argmax(likelihood)])


def fit_rejection(probabilities: Array, keep: int) -> tuple[float, float]:
    """Eq. 15's two thresholds, at one rank: the strictest at which `keep` polyps pass both."""
    confidence, uncertainty = probabilities.max(axis=1), entropy(probabilities)
    if keep < len(probabilities):
        for least, most in zip(np.sort(confidence)[::-1], np.sort(uncertainty), strict=True):
            if ((confidence >= least) & (uncertainty <= most)).sum() >= keep:
                return float(least) - 1e-6, float(most) + 1e-6
    return 0.0, math.log(probabilities.shape[1]) + 1e-6
