"""Pictures of the worst errors."""

import base64
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from polypwatch.boxes import areas
from polypwatch.contract import Array
from polypwatch_serving.cascade.uncertainty import diagnose
from polypwatch_serving.weights.format import WeightsInfo
from polypwatch_training.data.pictures import load_picture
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
    observations: Sequence[Observation], info: WeightsInfo
) -> dict[str, list[tuple[str, str]]]:
    """Captions and data URLs, by the kind of error. No group appears twice under one kind."""
    kinds = {
        "Largest polyps that the detector missed": _missed,
        "Most confident false boxes": _false_boxes,
        "Polyp frames that a gate stopped": _stopped,
        "Most confident wrong diagnoses": _wrong_diagnoses,
    }
    gallery = {}
    for title, errors_in in kinds.items():
        errors = [error for seen in observations for error in errors_in(seen, info)]
        if errors:
            gallery[title] = _worst(errors, info.calibration.min_score)
    return gallery


def _missed(seen: Observation, info: WeightsInfo) -> Iterator[_Error]:
    is_found, _ = match(seen.truth, seen.xyxy[seen.scores >= info.calibration.min_score])
    if seen.frame.is_boxed and not is_found.all():
        size = float(areas(seen.truth[~is_found]).max())
        yield _Error(size, f"{size:.0%} of the picture", seen)


def _false_boxes(seen: Observation, info: WeightsInfo) -> Iterator[_Error]:
    kept = seen.scores >= info.calibration.min_score
    _, is_false = match(seen.truth, seen.xyxy[kept])
    if seen.frame.is_boxed and is_false.any():
        score = float(seen.scores[kept][is_false].max())
        yield _Error(score, f"score {score:.2f}", seen)


def _stopped(seen: Observation, info: WeightsInfo) -> Iterator[_Error]:
    gate = seen.gate(info.calibration)
    if seen.frame.has_polyp and gate:
        yield _Error(float(seen.scores.max(initial=0)), f"stopped as {gate}", seen)


def _wrong_diagnoses(seen: Observation, info: WeightsInfo) -> Iterator[_Error]:
    for polyp in seen.polyps:
        probabilities = diagnose(polyp.evidence, info.calibration).probabilities
        predicted = info.classes[probabilities.argmax()]
        confidence = float(probabilities.max())
        if polyp.label in info.classes and predicted != polyp.label:
            yield _Error(confidence, f"{polyp.label} called {predicted}, {confidence:.0%}", seen)


def _worst(errors: list[_Error], min_score: float) -> list[tuple[str, str]]:
    by_patient: dict[str, _Error] = {}
    for error in sorted(errors, key=lambda error: -error.badness):
        by_patient.setdefault(error.seen.frame.patient, error)
    return [
        (f"{caption} ({seen.frame.source}, {seen.frame.file.name})", _picture(seen, min_score))
        for _, caption, seen in list(by_patient.values())[:_EACH]
    ]


def _picture(seen: Observation, min_score: float) -> str:
    image = load_picture(seen.frame, 280).image.copy()
    _draw(image, seen.truth, TRUE_BOX, 1)
    _draw(image, seen.xyxy[seen.scores >= min_score], _FOUND_BOX, 3)
    _, jpeg = cv2.imencode(".jpg", image)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.data).decode()


def _draw(image: Array, xyxy: Array, colour: tuple[int, int, int], thickness: int) -> None:
    for box in (xyxy * np.tile(image.shape[1::-1], 2)).round().astype(int).tolist():
        cv2.rectangle(image, box[:2], box[2:], colour, thickness)
