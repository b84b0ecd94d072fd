"""Every figure of one set of weights, as the content of `evaluation.json`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import roc_curve

from polypwatch.contract import Status
from polypwatch_serving.weights import Calibration, WeightsInfo
from polypwatch_training.evaluation import detection
from polypwatch_training.evaluation.diagnosis import measure_diagnosis
from polypwatch_training.evaluation.intervals import Estimate, auc, estimate, point, share
from polypwatch_training.evaluation.observing import Observation

ALL = "all sources"
Figures = dict[str, Estimate]
_GATES = {"blur": Status.BLURRY, "feces/water": Status.OBSCURED, "FSAD-Net": Status.NORMAL}


def measure(seen: Sequence[Observation], info: WeightsInfo) -> dict[str, Any]:
    calibration = info.calibration
    sources = {
        name: [o for o in seen if name in (o.frame.source, ALL)]
        for name in [*sorted({o.frame.source for o in seen}), ALL]
    }
    tables: dict[str, Callable[[Sequence[Observation]], Figures]] = {
        "detector": lambda part: _detection(part, calibration.min_score),
        "cascade": lambda part: _detection(gated(part, calibration), calibration.min_score),
        "gates": lambda part: _gates(part, calibration),
    }
    polyps = [polyp for o in seen for polyp in o.polyps]
    known = [polyp for polyp in polyps if polyp.label in info.classes]
    return {
        "calibration": calibration.model_dump(),
        "frames": {name: len(part) for name, part in sources.items()},
        **{
            title: {name: figures for name, part in sources.items() if (figures := table(part))}
            for title, table in tables.items()
        },
        "roc": {
            "FSAD-Net": {
                n: r for n, part in sources.items() if (r := _roc(part, "has_polyp", "anomaly"))
            },
            "feces/water": {ALL: r} if (r := _roc(seen, "is_obscured", "obstruction")) else {},
        },
        "diagnosis": measure_diagnosis(known, info) if known else None,
        "unknown_classes": sorted({polyp.label for polyp in polyps} - set(info.classes)),
    }


def gated(seen: Sequence[Observation], calibration: Calibration) -> list[Observation]:
    """As the whole cascade answers: a stopped frame has no boxes."""
    return [
        replace(o, xyxy=o.xyxy[:0], scores=o.scores[:0]) if o.gate(calibration) else o for o in seen
    ]


def _detection(seen: Sequence[Observation], min_score: float) -> Figures:
    boxed = [o for o in seen if o.frame.is_boxed]
    figures: Figures = {}
    if any(len(o.truth) for o in boxed):
        rows, frames = detection.counts(boxed, min_score), [o.frame for o in boxed]
        figures |= {
            "precision": estimate(detection.precision, frames, rows),
            "recall": estimate(detection.recall, frames, rows),
            "F1": estimate(detection.f_score, frames, rows),
            "F2": estimate(partial(detection.f_score, beta=2), frames, rows),
        }
        figures["mAP@0.5"], figures["mAP@0.5:0.95"] = map(point, detection.coco_map(boxed))
        owners = [o.frame for o in boxed for _ in o.truth]
        found, bands = detection.found_by_size(boxed, min_score)
        lone = np.array([len(o.truth) == 1 for o in boxed for _ in o.truth])
        subsets = {f"recall, {name}": band for name, band in bands.items()}
        subsets |= {"recall with one polyp in view": lone, "recall with several in view": ~lone}
        for name, subset in subsets.items():
            figures[name] = estimate(lambda f, s: share(f[s]), owners, found, subset)
    if empty := [o for o in boxed if not len(o.truth)]:
        alarmed = np.array([(o.scores >= min_score).any() for o in empty])
        figures["polyp-free with a box"] = estimate(share, [o.frame for o in empty], alarmed)
    return figures


def _gates(seen: Sequence[Observation], calibration: Calibration) -> Figures:
    figures: Figures = {}
    for has_polyp, title in ((True, "polyp frames lost"), (False, "polyp-free saved")):
        if part := [o for o in seen if o.frame.has_polyp is has_polyp]:
            frames, gates = [o.frame for o in part], [o.gate(calibration) for o in part]
            for name, gate in _GATES.items():
                figures[f"{title}: {name}"] = estimate(
                    share, frames, np.array([g == gate for g in gates])
                )
            figures[f"{title}: all"] = estimate(share, frames, np.array([bool(g) for g in gates]))
    return figures


def _roc(seen: Sequence[Observation], label: str, score: str) -> dict[str, Any] | None:
    part = [o for o in seen if getattr(o.frame, label) is not None]
    truth = np.array([getattr(o.frame, label) for o in part], bool)
    if truth.all() or not truth.any():
        return None
    scores = np.array([getattr(o, score) for o in part])
    false, true, _ = roc_curve(truth, scores)
    return {
        "auc": estimate(auc, [o.frame for o in part], truth, scores),
        "false_positive_rate": false.round(4).tolist(),
        "true_positive_rate": true.round(4).tolist(),
    }
