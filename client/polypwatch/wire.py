"""From a frame to the ensemble's inputs, and from its outputs to a `Result`."""

from dataclasses import dataclass

import cv2
import numpy as np

from polypwatch.contract import MIN_SIDE, XYXY, Array, Status, Tensors, check_size
from polypwatch.errors import BadInputError
from polypwatch.imaging import resize
from polypwatch.picture import Rect, find_picture
from polypwatch.results import Polyp, Result

SENT_SIDE = 640
JPEG_QUALITY = 92


@dataclass(frozen=True)
class Request:
    """A frame's picture as it is sent, and the way back to the source's pixels."""

    jpeg: bytes
    force_detect: bool
    picture: Rect | None
    sent_size: tuple[int, int]

    def tensors(self) -> Tensors:
        return {
            "IMAGE": np.array([[self.jpeg]], dtype=object),
            "FORCE_DETECT": np.array([[self.force_detect]]),
        }

    def result(self, outputs: Tensors, row: int = 0) -> Result:
        answer = {name: tensor[row] for name, tensor in outputs.items()}
        return Result(
            status=Status(answer["STATUS"][0].decode()),
            polyps=tuple(self._polyp(answer, index) for index in range(answer["COUNT"][0])),
            gate=Status(gate.decode()) if (gate := answer["GATE"][0]) else None,
            sharpness=float(answer["SHARPNESS"][0]),
            obstruction=float(answer["OBSTRUCTION"][0]),
            anomaly=float(answer["ANOMALY"][0]),
            picture=self.picture,
            model_version=answer["MODEL_VERSION"][0].decode(),
        )

    def _polyp(self, answer: Tensors, index: int) -> Polyp:
        classes = [name.decode() for name in answer["CLASSES"]]
        probabilities = answer["PROBABILITIES"][index]
        return Polyp(
            xyxy=self._to_source(answer["BOXES"][index]),
            score=float(answer["SCORES"][index]),
            label=classes[probabilities.argmax()] if answer["ACCEPTED"][index] else None,
            confidence=float(probabilities.max()),
            entropy=float(answer["ENTROPY"][index]),
            probabilities=dict(zip(classes, probabilities.tolist(), strict=True)),
            aleatoric=float(answer["ALEATORIC"][index]),
            novelty=float(answer["NOVELTY"][index]),
        )

    def to_sent(self, xyxy: Array) -> Array:
        """`[n, 4]` boxes from the source's pixels to the sent image's."""
        x, y, width, height = self._region
        return np.asarray((xyxy - (x, y) * 2) / ((width, height) * 2) * (self.sent_size * 2))

    @property
    def _region(self) -> Rect:
        return self.picture or Rect(0, 0, *self.sent_size)

    def _to_source(self, xyxy: Array) -> XYXY:
        x, y, width, height = self._region
        corners = xyxy.reshape(2, 2) / self.sent_size * (width, height) + (x, y)
        left, top, right, bottom = corners.ravel().tolist()
        return left, top, right, bottom


def blank_frame() -> Array:
    return np.zeros((MIN_SIDE, MIN_SIDE, 3), np.uint8)


def check_frame(frame: Array) -> None:
    if not isinstance(frame, np.ndarray):
        raise BadInputError(f"a frame is a NumPy array, not {type(frame).__name__}")
    if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3:
        raise BadInputError(
            f"a frame is uint8 BGR of shape (height, width, 3), not {frame.dtype} {frame.shape}"
        )
    check_size(frame.shape[1], frame.shape[0])


def prepare(frame: Array, picture: Rect | None = None, force_detect: bool = False) -> Request:
    """Crop a BGR frame to its picture, bound its size and encode it."""
    check_frame(frame)
    picture = find_picture(frame) if picture is None else check_picture(picture, frame)
    if picture is None:  # whatever else is on the screen stays in the room
        sent = blank_frame()
    else:
        scale = min(1.0, SENT_SIDE / max(picture.width, picture.height))
        width, height = (max(MIN_SIDE, round(side * scale)) for side in picture[2:])
        sent = resize(picture.crop(frame), width, height)
    _, jpeg = cv2.imencode(".jpg", sent, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])
    return Request(jpeg.tobytes(), force_detect, picture, (sent.shape[1], sent.shape[0]))


def check_picture(picture: Rect, frame: Array) -> Rect:
    height, width = frame.shape[:2]
    x, y, across, down = picture
    if min(x, y) < 0 or min(across, down) < MIN_SIDE or x + across > width or y + down > height:
        raise BadInputError(
            f"the picture {tuple(picture)} must lie inside the {width}x{height} frame "
            f"and measure at least {MIN_SIDE} px a side"
        )
    return Rect(*picture)
