"""From a frame to the ensemble's inputs, and from its outputs to a `Result`."""

from dataclasses import dataclass

import cv2
import numpy as np

from polypwatch.contract import MIN_SIDE, XYXY, Array, Status, Tensors
from polypwatch.errors import BadInputError, ServerError
from polypwatch.frames import Frame, PixelFormat, to_bgr
from polypwatch.picture.region import Picture, Rect
from polypwatch.picture.screen import SWAPPED_COLOURS, Screen
from polypwatch.results import Polyp, Result

SENT_SIDE = 640
JPEG_QUALITY = 92


@dataclass(frozen=True, eq=False)
class Request:
    """A frame's picture as it is sent, and the way back to the source's pixels."""

    image: Array
    """The picture alone, in BGR. Nothing else of the frame leaves the room or enters a report."""
    jpeg: bytes
    force_detect: bool
    picture: Rect | None

    @property
    def sent_size(self) -> tuple[int, int]:
        """Width and height."""
        return self.image.shape[1], self.image.shape[0]

    def tensors(self) -> Tensors:
        return {
            "IMAGE": np.array([[self.jpeg]], dtype=object),
            "FORCE_DETECT": np.array([[self.force_detect]]),
        }

    def result(self, outputs: Tensors) -> Result:
        """Read the server's answer to this request."""
        if "OUTSIDE" not in outputs:
            raise ServerError("the server is older than this client: upgrade the server first")
        answer = {name: rows[0] for name, rows in outputs.items()}
        gate = answer["GATE"][0].decode()
        return Result(
            status=Status(answer["STATUS"][0].decode()),
            polyps=tuple(self._polyp(answer, index) for index in range(answer["COUNT"][0])),
            gate=Status(gate) if gate else None,
            sharpness=float(answer["SHARPNESS"][0]),
            obstruction=float(answer["OBSTRUCTION"][0]),
            anomaly=float(answer["ANOMALY"][0]),
            picture=self.picture,
            model_version=answer["MODEL_VERSION"][0].decode(),
            outside=bool(answer["OUTSIDE"][0]),
        )

    def to_sent(self, xyxy: Array) -> Array:
        """`[n, 4]` boxes, from the source's pixels to the sent image's."""
        origin, scale = self._placement()
        return np.asarray((xyxy - origin) / scale)

    def to_source(self, xyxy: Array) -> XYXY:
        """One box, from the sent image's pixels to the source's."""
        origin, scale = self._placement()
        left, top, right, bottom = (xyxy * scale + origin).tolist()
        return left, top, right, bottom

    def _placement(self) -> tuple[Array, Array]:
        """For a box's four numbers: the picture's corner, and source pixels for each sent one."""
        x, y, width, height = self.picture or Rect(0, 0, *self.sent_size)
        return np.tile((x, y), 2), np.tile(np.divide((width, height), self.sent_size), 2)

    def _polyp(self, answer: Tensors, index: int) -> Polyp:
        classes = [name.decode() for name in answer["CLASSES"]]
        probabilities = answer["PROBABILITIES"][index]
        embedding = answer["EMBEDDINGS"][index]
        return Polyp(
            xyxy=self.to_source(answer["BOXES"][index]),
            score=float(answer["SCORES"][index]),
            label=classes[probabilities.argmax()] if answer["ACCEPTED"][index] else None,
            confidence=float(probabilities.max()),
            entropy=float(answer["ENTROPY"][index]),
            probabilities=dict(zip(classes, probabilities.tolist(), strict=True)),
            aleatoric=float(answer["ALEATORIC"][index]),
            novelty=float(answer["NOVELTY"][index]),
            embedding=tuple(embedding.tolist()) if embedding.any() else None,
        )


def encode(frame: Array, picture: Picture | None, force_detect: bool = False) -> Request:
    """The request for a frame whose picture is known."""
    if picture is None:
        return blank_request()
    image = picture.cut(frame, SENT_SIDE)
    return Request(image, to_jpeg(image), force_detect, picture.rect)


def blank_request() -> Request:
    """A black square, which stands for a frame of which nothing may be sent."""
    image = np.zeros((MIN_SIDE, MIN_SIDE, 3), np.uint8)
    return Request(image, to_jpeg(image), force_detect=False, picture=None)


def to_jpeg(image: Array) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()


def prepare(
    frame: Frame,
    picture: Rect | None = None,
    force_detect: bool = False,
    pixel_format: PixelFormat = "bgr",
) -> Request:
    """The request for a caller's single frame, which is checked and searched for its picture."""
    image = to_bgr(frame, pixel_format)
    screen = Screen(picture).look(image)
    if screen.problem == SWAPPED_COLOURS:
        raise BadInputError(SWAPPED_COLOURS)
    return encode(image, screen.picture, force_detect)
