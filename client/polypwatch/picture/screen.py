"""What a run of frames says about the screen: where its picture is, and whether it is frozen."""

from dataclasses import dataclass

import cv2
import numpy as np

from polypwatch.contract import MIN_SIDE, Array
from polypwatch.picture.finder import Candidate, choose_endoscope, find_candidates
from polypwatch.picture.motion import Motion
from polypwatch.picture.region import Picture, Rect, check_picture
from polypwatch.picture.survey import COLUMNS, ROWS, Survey, largest_channel, survey

NO_PICTURE = "no endoscope's picture is certain on this screen, so nothing of it is sent"
SWAPPED_COLOURS = (
    "the picture is as blue as tissue with red and blue swapped. If the frame is RGB, pass "
    'pixel_format="rgb", or convert it with cv2.COLOR_RGB2BGR'
)
FROZEN_AFTER_S = 0.5  # a shorter repeat only converts one frame rate to another

_JITTER_CELLS = 2
_DIM_LEVEL = 48
_WHOLE = np.full((ROWS, COLUMNS), 255, np.uint8)


@dataclass(frozen=True)
class ScreenState:
    """What one frame shows."""

    picture: Picture | None
    problem: str | None = None
    """Why there is no picture."""
    repeated: bool = False
    """The picture is that of the frame before, so it is no new evidence."""
    frozen_since_s: float | None = None
    """When the picture last changed, if that is `FROZEN_AFTER_S` ago or more."""


class Screen:
    """Follows the frames of one source, in order.

    What is kept of a frame is always decided on that frame, so a change of layout shows at once.
    Earlier frames only tell what moves, and hold the rectangle steady.

    Args:
        picture: Where the picture is, in place of the search.
    """

    def __init__(self, picture: Rect | None = None) -> None:
        self._given = picture
        self._motion = Motion()
        self._bounds: Array | None = None
        """The picture's left, top, right and bottom, in cells."""
        self._changed_s = 0.0

    def look(self, frame: Array, time_s: float = 0.0) -> ScreenState:
        given = self._given and check_picture(self._given, frame)
        screen = survey(given.crop(frame) if given else frame)
        self._motion.update(screen)
        candidates = find_candidates(screen, self._motion.still_text)
        found = choose_endoscope(candidates, self._motion.moving)
        if found and found.is_swapped:
            return ScreenState(None, SWAPPED_COLOURS)
        picture = Picture(given) if given else self._place(found, screen, frame)
        if picture is None:
            return ScreenState(None, NO_PICTURE)

        repeated = self._motion.is_repeated(found.mask if found else _WHOLE)
        if not repeated:
            self._changed_s = time_s
        is_frozen = time_s - self._changed_s >= FROZEN_AFTER_S
        return ScreenState(picture, None, repeated, self._changed_s if is_frozen else None)

    def _place(self, found: Candidate | None, screen: Survey, frame: Array) -> Picture | None:
        """From cells to the frame's pixels."""
        if found is None:
            return None
        self._bounds = _steadied(found.mask, self._bounds, screen.colour)
        left, top, right, bottom = self._bounds
        cell_size = np.array([frame.shape[1] / COLUMNS, frame.shape[0] / ROWS])
        x, y, x_end, y_end = (self._bounds * np.tile(cell_size, 2)).round().astype(int).tolist()
        if min(x_end - x, y_end - y) < MIN_SIDE:
            return None
        return Picture(Rect(x, y, x_end - x, y_end - y), found.mask[top:bottom, left:right])


def find_picture(frame: Array) -> Picture | None:
    """The endoscope's picture in one BGR frame, or None where none is certain."""
    return Screen().look(frame).picture


def _steadied(mask: Array, earlier: Array | None, colour: Array) -> Array:
    """The bounds of `mask`, with each earlier side kept that has only trembled or gone dark.

    A lumen fades into a black border, so it hides a side without moving it. A side that is lit
    up to a new place is a new layout.
    """
    x, y, width, height = cv2.boundingRect(mask)
    bounds = np.array([x, y, x + width, y + height])
    if earlier is None:
        return bounds
    brightness = largest_channel(colour[y : y + height, x : x + width])
    brightness &= mask[y : y + height, x : x + width]
    sides = (brightness[:, :2], brightness[:2], brightness[:, -2:], brightness[-2:])
    is_dim = np.array([side.max() < _DIM_LEVEL for side in sides])
    shrunk_by = (bounds - earlier) * (1, 1, -1, -1)
    is_kept = (shrunk_by >= 0) & (is_dim | (shrunk_by <= _JITTER_CELLS))
    return np.where(is_kept, earlier, bounds)
