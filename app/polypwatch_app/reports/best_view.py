"""The frame that shows a polyp best, and the picture that a report makes of it."""

import base64
import math

import cv2
import numpy as np

from polypwatch import Polyp, Track
from polypwatch.contract import XYXY
from polypwatch.imaging import bound
from polypwatch.live.loop import Answer
from polypwatch_app.media.overlay import draw_marker

Merit = tuple[bool, float]

_PICTURE_SIDE = 560


def merit_of(track: Track, detection: Polyp, answer: Answer) -> Merit:
    """A sure detection in a sharp frame is best.

    Without an embedding, a track may have slid onto another polyp. Its picture and its diagnosis
    then come from one and the same sighting, so one with a diagnosis goes before all others.
    """
    must_show_label = detection.embedding is None and track.label is not None
    return must_show_label, detection.score * math.log1p(answer.result.sharpness)


class BestView:
    """Holds only what was sent, so it shows nothing else of the screen."""

    def __init__(self, track: Track, detection: Polyp, answer: Answer) -> None:
        self.track = track
        self.merit = merit_of(track, detection, answer)
        self._jpeg = answer.request.jpeg
        sent_box = answer.request.to_sent(np.array(detection.xyxy))
        shares = sent_box / np.tile(answer.request.sent_size, 2)
        self.box: XYXY = tuple(shares.round(4).tolist())
        """In shares of the picture's width and height."""
        self._pictures: dict[str | None, str] = {}

    def picture(self, label: str | None) -> str:
        """A data URL, with the marker of this diagnosis. Most views never have to be drawn."""
        if label not in self._pictures:
            self._pictures[label] = self._draw(label)
        return self._pictures[label]

    def _draw(self, label: str | None) -> str:
        sent = cv2.imdecode(np.frombuffer(self._jpeg, np.uint8), cv2.IMREAD_COLOR)
        assert sent is not None, "the server has decoded it"
        image = bound(sent, _PICTURE_SIDE)
        height, width = image.shape[:2]
        draw_marker(image, tuple(np.multiply(self.box, (width, height, width, height))), label)
        _, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 90])
        return "data:image/jpeg;base64," + base64.b64encode(jpeg.data).decode()
