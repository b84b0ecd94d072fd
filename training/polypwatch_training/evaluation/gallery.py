"""Pictures of the worst errors."""

import base64
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from polypwatch.boxes import areas
from polypwatch.contract import Array
from polypwatch.imaging import bound
from polypwatch_serving.uncertainty import diagnose
from polypwatch_serving.weights import WeightsInfo
from polypwatch_training.data.augment import load_scene
from polypwatch_training.data.sheet import TRUE_BOX
from polypwatch_training.evaluation.detection import match
from polypwatch_training.evaluation.observing import Observation

_EACH = 6
_FOUND_BOX = (0, 255, 0)


class _Error(NamedTuple):
    badness: float
    caption: str
    seen: Observation


def worst_errors(
    seen: Sequence[Observation], info: WeightsInfo
) -> dict[str, list[tuple[str, str]]]:
    """Captions and data URLs, by the kind of error. No group appears twice under one kind."""
    calibration = info.calibration
    missed, false_boxes, stopped, wrong = [], [], [], []
    for o in seen:
        kept = o.scores >= calibration.min_score
        found, false = match(o.truth, o.xyxy[kept])
        if o.frame.is_boxed and not found.all():
            size = float(areas(o.truth[~found]).max())
            missed.append(_Error(size, f"{size:.0%} of the picture", o))
        if o.frame.is_boxed and false.any():
            score = float(o.scores[kept][false].max())
            false_boxes.append(_Error(score, f"score {score:.2f}", o))
        if o.frame.has_polyp and (gate := o.gate(calibration)):
            stopped.append(_Error(float(o.scores.max(initial=0)), f"stopped as {gate}", o))
        for polyp in o.polyps:
            probabilities = diagnose(polyp.evidence, calibration).probabilities
            said, confidence = info.classes[probabilities.argmax()], float(probabilities.max())
            if polyp.label in info.classes and said != polyp.label:
                wrong.append(
                    _Error(confidence, f"{polyp.label} called {said}, {confidence:.0%}", o)
                )
    kinds = {
        "Largest polyps that the detector missed": missed,
        "Surest false boxes": false_boxes,
        "Polyp frames that a gate stopped": stopped,
        "Surest wrong diagnoses": wrong,
    }
    return {
        title: _worst(errors, calibration.min_score) for title, errors in kinds.items() if errors
    }


def _worst(errors: list[_Error], min_score: float) -> list[tuple[str, str]]:
    by_group: dict[tuple[str, str], _Error] = {}
    for error in sorted(errors, key=lambda error: -error.badness):
        by_group.setdefault((error.seen.frame.source, error.seen.frame.group), error)
    return [
        (f"{caption} ({o.frame.source}, {o.frame.file.name})", _picture(o, min_score))
        for _, caption, o in list(by_group.values())[:_EACH]
    ]


def _picture(seen: Observation, min_score: float) -> str:
    image = bound(load_scene(seen.frame).image, 280).copy()
    _draw(image, seen.truth, TRUE_BOX, 1)
    _draw(image, seen.xyxy[seen.scores >= min_score], _FOUND_BOX, 3)
    return (
        "data:image/jpeg;base64," + base64.b64encode(cv2.imencode(".jpg", image)[1].data).decode()
    )


def _draw(image: Array, xyxy: Array, colour: tuple[int, int, int], thickness: int) -> None:
    for box in (xyxy * np.tile(image.shape[1::-1], 2)).round().astype(int).tolist():
        cv2.rectangle(image, box[:2], box[2:], colour, thickness)
