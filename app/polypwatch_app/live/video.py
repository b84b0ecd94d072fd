"""A room's newest frame, as the page shows it."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import cv2

from polypwatch import Rect, Track
from polypwatch.contract import Array
from polypwatch.picture.region import Picture
from polypwatch.picture.screen import Screen
from polypwatch_app.media.overlay import draw_markers

_JPEG_QUALITY = 90


class _Frame(NamedTuple):
    image: Array
    tracks: Sequence[Track]


class Video:
    """Works only on the frames that a page asks for, and once for all the pages that do."""

    def __init__(self, picture: Rect | None) -> None:
        self.frames = 0
        """How many the source has given."""
        self._newest: _Frame | None = None
        self._lock = threading.Lock()  # guards all that follows
        self._screen = Screen(picture)
        self._looked_at: _Frame | None = None
        self._picture: Picture | None = None
        self._jpegs: dict[int, bytes] = {}

    def show(self, image: Array | None, tracks: Sequence[Track] = ()) -> None:
        """None stands for a frame of which nothing may be shown."""
        self._newest = None if image is None else _Frame(image, tracks)
        self.frames += 1

    def jpeg(self, longest_side: int) -> bytes | None:
        """The picture with its markers, and nothing else of the screen."""
        with self._lock:
            frame = self._newest
            if frame is None:
                return None
            if frame is not self._looked_at:
                self._picture = self._screen.look(frame.image).picture
                self._looked_at = frame
                self._jpegs.clear()
            if self._picture and longest_side not in self._jpegs:
                image = self._picture.cut(frame.image, longest_side)
                draw_markers(image, frame.tracks, shows=self._picture.rect)
                _, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
                self._jpegs[longest_side] = jpeg.tobytes()
            return self._jpegs.get(longest_side)
