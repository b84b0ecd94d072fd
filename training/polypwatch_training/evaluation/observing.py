"""Send labelled frames through the client's crop and the server's stages, with no threshold on."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from polypwatch.boxes import areas, iou
from polypwatch.contract import Array, Status, Tensors
from polypwatch.picture import Rect
from polypwatch.wire import prepare
from polypwatch_serving.local import until_detection
from polypwatch_serving.progress import track
from polypwatch_serving.stages import Stages, evidence_from_votes, stopping_gate
from polypwatch_serving.stills import read_image
from polypwatch_serving.suppression import MIN_CANDIDATE_SCORE
from polypwatch_serving.uncertainty import Evidence
from polypwatch_serving.weights import Calibration
from polypwatch_training.data.manifest import Frame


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
    """One frame. Boxes are in shares of the picture's width and height."""

    frame: Frame
    truth: Array
    xyxy: Array
    scores: Array
    sharpness: float = 0.0
    obstruction: float = 0.0
    anomaly: float = 0.0
    polyps: tuple[LabelledPolyp, ...] = ()

    def gate(self, calibration: Calibration) -> Status | None:
        return stopping_gate(calibration, self.sharpness, self.obstruction, self.anomaly)


def observe(stages: Stages, frames: Sequence[Frame]) -> list[Observation]:
    unbounded = copy.copy(stages)
    # Gates stop only the frames that have no boxes to compare with.
    floor = Calibration(min_sharpness=1e9, min_score=MIN_CANDIDATE_SCORE)
    unbounded.info = stages.info.replace(calibration=floor)
    return [_observe(unbounded, frame) for frame in track(frames, "frames")]


def _observe(stages: Stages, frame: Frame) -> Observation:
    image = read_image(frame.file)
    whole = Rect(0, 0, *image.shape[1::-1]) if frame.is_crop else None
    detects = frame.is_boxed or (frame.is_crop and stages.info.one_stage)
    request = prepare(image, whole, force_detect=detects)
    out = {name: rows[0] for name, rows in until_detection(stages, request.tensors()).items()}
    count, size = out["COUNT"][0], np.tile(request.sent_size, 2)
    truth = request.to_sent(frame.xyxy)
    labels = {index: box.label for index, box in enumerate(frame.boxes or ()) if box.label}
    if not labels:
        evidence = []
    elif stages.info.one_stage:
        evidence = [_best_votes(out, truth[index]) for index in labels]
    else:
        evidence = stages.examine(stages.crops(request.jpeg, truth[list(labels)]))
    return Observation(
        frame,
        truth / size,
        out["BOXES"][:count] / size,
        out["SCORES"][:count],
        out["SHARPNESS"].item(),
        out["OBSTRUCTION"].item(),
        out["ANOMALY"].item(),
        tuple(
            LabelledPolyp(frame, index, label, facts, float(areas(truth[index] / size)))
            for (index, label), facts in zip(labels.items(), evidence, strict=True)
        ),
    )


def _best_votes(out: Tensors, truth: Array) -> Evidence:
    """The one-stage answer for a true box. A polyp that was not found gets even odds."""
    overlap = iou(truth[None], out["BOXES"])[0]
    return evidence_from_votes(out["VOTES"][overlap.argmax()] * (overlap.max() > 0))
