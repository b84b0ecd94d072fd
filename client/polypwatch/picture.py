"""Find the endoscope's picture on a screen that also shows panels, text and insets."""

from typing import NamedTuple

import cv2
import numpy as np

from polypwatch.contract import MIN_SIDE, Array

_WORK_SIDE = 240  # the search runs on a sample of the frame with this many columns and rows
_LEAST_SHARE = 0.02  # of the screen; anything smaller is a logo or a lamp
_FLAT = np.ones((7, 7), np.uint8)
_STROKE = np.ones((7, 7), np.uint8)


class Rect(NamedTuple):
    """A rectangle of whole pixels."""

    x: int
    y: int
    width: int
    height: int

    def crop(self, image: Array) -> Array:
        return image[self.y : self.y + self.height, self.x : self.x + self.width]


def tissue_mask(image: Array) -> Array:
    """1 where a small BGR image shows tissue, 0 on borders, panels, text and insets.

    Tissue is either warm, however dark or flat, or else lit and textured (narrow-band light, dye,
    grey stills). Screen furniture is flat, thin, or a vivid green or blue.
    """
    blue, green, red = (channel.astype(np.int16) for channel in cv2.split(image))
    brightest = np.maximum(np.maximum(blue, green), red)
    black = min(int(brightest.min()), 16)  # 16 in limited-range video
    warm = (red - blue >= 7) & (4 * (red - blue) > red - black) & (red >= green)
    vivid = (green > red + 70) | (blue > np.maximum(red, green) + 70)
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    level = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, _FLAT) <= 2
    flat = cv2.dilate(level.astype(np.uint8), _FLAT) > 0
    tissue = warm | ((brightest > black + 36) & ~flat & ~vivid)
    return cv2.morphologyEx(tissue.astype(np.uint8), cv2.MORPH_OPEN, _STROKE)


def find_picture(frame: Array) -> Rect | None:
    """The picture in one BGR frame, or None where the screen shows none."""
    return PictureFinder().update(frame)


class PictureFinder:
    """Finds the picture over the frames of a video, so that a dark lumen is not cut off.

    A pixel counts as picture if it showed tissue lately. `memory` is that span, in updates.
    """

    def __init__(self, memory: int = 250) -> None:
        self._memory = memory
        self._shape: tuple[int, ...] = ()
        self._unseen_for = np.full((_WORK_SIDE, _WORK_SIDE), memory, np.int32)

    def update(self, frame: Array) -> Rect | None:
        if frame.shape != self._shape:
            self._shape = frame.shape
            self._unseen_for[:] = self._memory
        sample = cv2.resize(frame, (_WORK_SIDE, _WORK_SIDE), interpolation=cv2.INTER_NEAREST_EXACT)
        self._unseen_for += 1
        if (outline := _largest_outline(tissue_mask(sample))) is not None:
            cv2.drawContours(self._unseen_for, [outline], 0, (0,), cv2.FILLED)
        outline = _largest_outline((self._unseen_for < self._memory).astype(np.uint8))
        if outline is None:
            return None
        x, y, width, height = cv2.boundingRect(outline)
        across, down = frame.shape[1] / _WORK_SIDE, frame.shape[0] / _WORK_SIDE
        left, top = round(x * across), round(y * down)
        right, bottom = round((x + width) * across), round((y + height) * down)
        if min(right - left, bottom - top) < MIN_SIDE:
            return None
        return Rect(left, top, right - left, bottom - top)


def _largest_outline(mask: Array) -> Array | None:
    outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    large = [
        outline for outline in outlines if cv2.contourArea(outline) >= _LEAST_SHARE * mask.size
    ]
    return max(large, key=cv2.contourArea, default=None)
