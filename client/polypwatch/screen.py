"""What a run of frames says about the screen: where its picture is, and whether it is frozen."""

from typing import NamedTuple

import cv2

from polypwatch.contract import Array
from polypwatch.picture import PictureFinder, Rect
from polypwatch.wire import check_picture

_THUMBNAIL = 48
_SAMPLES = 4  # a side, for each pixel of the thumbnail: they average out a codec's noise
_NOISE_LEVELS = 2


class Look(NamedTuple):
    picture: Rect | None
    frozen: bool


class Screen:
    """Give it each frame in order. `picture` overrides the search."""

    def __init__(self, picture: Rect | None = None) -> None:
        self._override = picture
        self._finder = PictureFinder()
        self._last_new: Array | None = None

    def look(self, frame: Array) -> Look:
        override = self._override and check_picture(self._override, frame)
        if (picture := override or self._finder.update(frame)) is None:
            return Look(None, False)
        sample = cv2.resize(picture.crop(frame), (_SAMPLES * _THUMBNAIL,) * 2)
        thumbnail = cv2.resize(
            cv2.cvtColor(sample, cv2.COLOR_BGR2GRAY),
            (_THUMBNAIL,) * 2,
            interpolation=cv2.INTER_AREA,
        )
        last = self._last_new
        frozen = last is not None and cv2.norm(thumbnail, last, cv2.NORM_INF) <= _NOISE_LEVELS
        if not frozen:
            self._last_new = thumbnail
        return Look(picture, frozen)
