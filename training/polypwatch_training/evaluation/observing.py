"""Send labelled frames through the client's crop and the server's stages, with no threshold on."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from polypwatch.boxes import areas, iou
from polypwatch.contract import Array, Status, Tensors
from polypwatch.imaging import bound
from polypwatch.picture.region import Picture, Rect
from polypwatch.picture.screen import find_picture
from polypwatch.wire import Request, encode
from polypwatch_serving.cascade import gates
from polypwatch_serving.cascade.gates import GateScores
from polypwatch_serving.cascade.local import until_detection
from polypwatch_serving.cascade.stages import Stages, evidence_from_votes
from polypwatch_serving.cascade.suppression import MIN_CANDIDATE_SCORE
from polypwatch_serving.cascade.uncertainty import Evidence
from polypwatch_serving.files.stills import read_image
from polypwatch_serving.progress import track
from polypwatch_serving.weights.format import Calibration
from polypwatch_training.data.manifest import Frame

_NO_BOXES = np.empty((0, 4))


@dataclass(frozen=True)
class LabelledPolyp:
    """A true box that has a diagnosis, and what the classifier made of it."""

    frame: Frame
    index: int
    label: str
    evidence: Evidence
    share: float
    """Of the picture's area."""


@dataclass(frozen=True)
class Observation:
    """One frame. Boxes are `[n, 4]`, in shares of the picture's width and height."""

    frame: Frame
    truth: Array
    xyxy: Array
    scores: Array
    gate_scores: GateScores = GateScores()  # noqa: RUF009
    polyps: tuple[LabelledPolyp, ...] = ()
    has_picture: bool = True

    def gate(self, calibration: Calibration) -> Status | None:
        """The gate that would stop this frame."""
        return self.gate_scores.stopping_gate(calibration) if self.has_picture else Status.BLURRY


def _compressed(image: Array) -> Array:
    _, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 25])
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))


POOR_COPIES: dict[str, Callable[[Array], Array]] = {
    "low resolution": lambda image: bound(image, 256),
    "compressed": _compressed,
}
"""Frames as a room with older equipment would send them."""


def observe(stages: Stages, frames: Sequence[Frame]) -> list[Observation]:
    """The gates' scores, every candidate box, and the diagnosis of each true box."""
    unbounded = _without_thresholds(stages)
    return [_observe(unbounded, frame) for frame in track(frames, "frames")]


def observe_gates(stages: Stages, frames: Sequence[Frame], poor_copy: str) -> list[Observation]:
    """The gates' scores alone, for one of `POOR_COPIES` of each frame."""
    unbounded = _without_thresholds(stages)
    observations = []
    for frame in track(frames, poor_copy):
        request = _request(
            frame, POOR_COPIES[poor_copy](read_image(frame.file)), force_detect=False
        )
        scores = _gate_scores(until_detection(unbounded, request.tensors()))
        has_picture = request.picture is not None
        observations.append(
            Observation(frame, _NO_BOXES, _NO_BOXES, np.empty(0), scores, (), has_picture)
        )
    return observations


def _without_thresholds(stages: Stages) -> Stages:
    """Stages that run the detector on just the frames that are forced, and keep its weak boxes."""
    calibration = Calibration(min_sharpness=1e9, max_outside=1, min_score=MIN_CANDIDATE_SCORE)
    unbounded = copy.copy(stages)
    unbounded.info = stages.info.replace(calibration=calibration)
    return unbounded


def _request(frame: Frame, image: Array, force_detect: bool) -> Request:
    whole = Picture(Rect(0, 0, image.shape[1], image.shape[0]))
    return encode(image, whole if frame.is_crop else find_picture(image), force_detect)


def _gate_scores(tensors: Tensors) -> GateScores:
    return GateScores(*(tensors[name].item() for name in gates.TENSORS))


def _observe(stages: Stages, frame: Frame) -> Observation:
    needs_boxes = frame.is_boxed or (frame.is_crop and stages.info.one_stage)
    request = _request(frame, read_image(frame.file), force_detect=needs_boxes)
    found = {name: rows[0] for name, rows in until_detection(stages, request.tensors()).items()}
    count = found["COUNT"].item()
    size = np.tile(request.sent_size, 2)
    truth = request.to_sent(frame.xyxy)

    labels = {index: box.label for index, box in enumerate(frame.boxes or ()) if box.label}
    if not labels:
        evidence = []
    elif stages.info.one_stage:
        evidence = [_best_votes(found, truth[index]) for index in labels]
    else:
        evidence = stages.examine(stages.crops(request.jpeg, truth[list(labels)]))
    return Observation(
        frame=frame,
        truth=truth / size,
        xyxy=found["BOXES"][:count] / size,
        scores=found["SCORES"][:count],
        gate_scores=_gate_scores(found),
        polyps=tuple(
            LabelledPolyp(frame, index, label, facts, float(areas(truth[index] / size)))
            for (index, label), facts in zip(labels.items(), evidence, strict=True)
        ),
        has_picture=request.picture is not None,
    )


def _best_votes(found: Tensors, truth: Array) -> Evidence:
    """The one-stage answer for a true box. A polyp that was not found gets even odds."""
    overlap = iou(truth[None], found["BOXES"])[0]
    return evidence_from_votes(found["VOTES"][overlap.argmax()] * (overlap.max() > 0))
