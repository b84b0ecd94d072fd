"""Every metric of one set of weights, as the content of `evaluation.json`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import roc_curve

from polypwatch.contract import Status
from polypwatch_serving.weights.format import Calibration, WeightsInfo
from polypwatch_training.evaluation import detection
from polypwatch_training.evaluation.diagnosis import measure_diagnosis
from polypwatch_training.evaluation.intervals import (
    Estimate,
    auc,
    estimate,
    point,
    share,
    share_among,
)
from polypwatch_training.evaluation.observing import Observation

ALL = "all sources"
Metrics = dict[str, Estimate]
_GATES = {"blur": Status.BLURRY, "feces/water": Status.OBSCURED, "FSAD-Net": Status.NORMAL}


def measure(observations: Sequence[Observation], info: WeightsInfo) -> dict[str, Any]:
    """For each source, and for all of them together."""
    calibration = info.calibration
    sources = {
        name: [seen for seen in observations if name in (seen.frame.source, ALL)]
        for name in [*sorted({seen.frame.source for seen in observations}), ALL]
    }

    def by_source(metrics: Callable[[Sequence[Observation]], Any]) -> dict[str, Any]:
        measured = {name: metrics(part) for name, part in sources.items()}
        return {name: values for name, values in measured.items() if values}

    polyps = [polyp for seen in observations for polyp in seen.polyps]
    known = [polyp for polyp in polyps if polyp.label in info.classes]
    diagnosis_by_source = {
        source: measure_diagnosis([p for p in known if p.frame.source == source], info)["figures"]
        for source in sorted({polyp.frame.source for polyp in known})
    }
    soiling = _roc(observations, "is_obscured", "obstruction")
    return {
        "calibration": calibration.model_dump(),
        "frames": by_source(len),
        "detector": by_source(lambda part: _detection(part, calibration.min_score)),
        "cascade": by_source(
            lambda part: _detection(gated(part, calibration), calibration.min_score)
        ),
        "gates": by_source(lambda part: _gates(part, calibration)),
        "roc": {
            "FSAD-Net": by_source(lambda part: _roc(part, "has_polyp", "anomaly")),
            "feces/water": {ALL: soiling} if soiling else {},
        },
        "diagnosis": measure_diagnosis(known, info) if known else None,
        "diagnosis_by_source": diagnosis_by_source,
        "unknown_classes": sorted({polyp.label for polyp in polyps} - set(info.classes)),
    }


def gated(observations: Sequence[Observation], calibration: Calibration) -> list[Observation]:
    """As the whole cascade answers: a stopped frame has no boxes."""
    return [
        replace(seen, xyxy=seen.xyxy[:0], scores=seen.scores[:0])
        if seen.gate(calibration)
        else seen
        for seen in observations
    ]


def _detection(observations: Sequence[Observation], min_score: float) -> Metrics:
    boxed = [seen for seen in observations if seen.frame.is_boxed]
    metrics: Metrics = {}
    if any(len(seen.truth) for seen in boxed):
        rows = detection.counts(boxed, min_score)
        frames = [seen.frame for seen in boxed]
        map_at_half, map_overall = detection.coco_map(boxed)
        metrics |= {
            "precision": estimate(detection.precision, frames, rows),
            "recall": estimate(detection.recall, frames, rows),
            "F1": estimate(detection.f_score, frames, rows),
            "F2": estimate(partial(detection.f_score, beta=2), frames, rows),
            "mAP@0.5": point(map_at_half),
            "mAP@0.5:0.95": point(map_overall),
        }
        metrics |= _recall_by_kind(boxed, min_score)
    polyp_free = [seen for seen in boxed if not len(seen.truth)]
    if polyp_free:
        metrics["polyp-free with a box"] = _share_of(
            polyp_free, lambda seen: (seen.scores >= min_score).any()
        )
    soiled = [seen for seen in polyp_free if seen.frame.is_obscured]
    if soiled:
        metrics["soiled, polyp-free with a box"] = _share_of(
            soiled, lambda seen: (seen.scores >= min_score).any()
        )
    return metrics


def _recall_by_kind(boxed: Sequence[Observation], min_score: float) -> Metrics:
    """By a polyp's size, and by whether it shares its frame."""
    frames = [seen.frame for seen in boxed for _ in seen.truth]
    is_alone = np.array([len(seen.truth) == 1 for seen in boxed for _ in seen.truth])
    is_found, sizes = detection.found_by_size(boxed, min_score)
    subsets = {f"recall, {name}": subset for name, subset in sizes.items()}
    subsets["recall with one polyp in view"] = is_alone
    subsets["recall with several in view"] = ~is_alone
    return {
        name: estimate(share_among, frames, is_found, subset) for name, subset in subsets.items()
    }


def _gates(observations: Sequence[Observation], calibration: Calibration) -> Metrics:
    def is_called_outside(seen: Observation) -> bool:
        return seen.gate_scores.is_outside(calibration)

    def is_stopped_by(gates: Sequence[Status], seen: Observation) -> bool:
        return seen.gate(calibration) in gates

    metrics: Metrics = {}
    for has_polyp, title in ((True, "polyp frames lost"), (False, "polyp-free saved")):
        part = [seen for seen in observations if seen.frame.has_polyp is has_polyp]
        if part:
            for name, gate in _GATES.items():
                metrics[f"{title}: {name}"] = _share_of(part, partial(is_stopped_by, [gate]))
            metrics[f"{title}: all"] = _share_of(part, partial(is_stopped_by, [*_GATES.values()]))

    soiled = [seen for seen in observations if seen.frame.is_obscured]
    if soiled:
        metrics["soiled frames called obscured"] = _share_of(
            soiled, partial(is_stopped_by, [Status.OBSCURED])
        )
    for is_outside, title in ((True, "outside frames"), (False, "frames of the colon")):
        part = [seen for seen in observations if seen.frame.is_outside is is_outside]
        if part:
            metrics[f"{title} called outside"] = _share_of(part, is_called_outside)
    return metrics


def _share_of(part: Sequence[Observation], condition: Callable[[Observation], Any]) -> Estimate:
    flags = np.array([bool(condition(seen)) for seen in part])
    return estimate(share, [seen.frame for seen in part], flags)


def _roc(observations: Sequence[Observation], label: str, score: str) -> dict[str, Any] | None:
    """How well a field of `GateScores` tells a property of `Frame`, where both kinds occur."""
    part = [seen for seen in observations if getattr(seen.frame, label) is not None]
    truth = np.array([getattr(seen.frame, label) for seen in part], bool)
    if truth.all() or not truth.any():
        return None
    scores = np.array([getattr(seen.gate_scores, score) for seen in part])
    false_rates, true_rates, _ = roc_curve(truth, scores)
    return {
        "auc": estimate(auc, [seen.frame for seen in part], truth, scores),
        "false_positive_rate": false_rates.round(4).tolist(),
        "true_positive_rate": true_rates.round(4).tolist(),
    }
