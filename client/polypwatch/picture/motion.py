"""Which cells of a screen move. The endoscope's picture is live, and panels and text hold still."""

import cv2
import numpy as np

from polypwatch.contract import Array
from polypwatch.picture.masks import as_mask, cells_in, grown
from polypwatch.picture.survey import COLUMNS, ROWS, Survey, largest_channel

_MARGIN_LEVELS = 2  # beyond the noise: a codec's keyframe changes a frozen picture a little
_STROKE_MARGIN_LEVELS = 8
_RECENT_FRAMES = 25
_MIN_LIVE_SHARE = 0.25  # of the screen; less may be an instrument that moves before a still wall
_STILL_TEXT_FRAMES = 5
_SURROUNDINGS = np.ones((5, 5), np.uint8)
_MIN_NEW_SHARE = 0.004  # of the picture; less is a clock that is printed over it
_INSET_SHARE = 0.42  # of the picture's width and height


class Motion:
    """Give it the survey of each frame in order."""

    def __init__(self) -> None:
        self._last: Survey | None = None
        self._reference: Array = np.zeros((ROWS, COLUMNS, 3), np.uint8)
        """Each cell's colour when it last changed, so that a slow drift adds up to a change."""
        self._changed: Array = np.full((ROWS, COLUMNS), 255, np.uint8)
        self._recency: Array = np.zeros((ROWS, COLUMNS), np.uint8)
        self._ink_still_for: Array = np.zeros((ROWS, COLUMNS), np.uint8)
        """In frames in which the picture moved."""

    def update(self, screen: Survey) -> None:
        last = self._last
        self._last = screen
        if last is None:
            self._reference = screen.colour.copy()
            return
        noise = cv2.add(screen.tolerance, screen.tolerance).astype(np.int16)
        difference = largest_channel(cv2.absdiff(screen.colour, self._reference))
        self._changed = as_mask(difference > noise + _MARGIN_LEVELS)
        cv2.copyTo(screen.colour, self._changed, self._reference)
        fading: Array = self._recency - (self._recency > 0)
        self._recency = np.maximum(fading, self._changed & _RECENT_FRAMES)

        # Glints shift with every movement of the scope, and the tissue around them does too.
        stirred = as_mask(
            cv2.absdiff(screen.detail, last.detail) > 2 * noise + _STROKE_MARGIN_LEVELS
        )
        is_live = cells_in(self._changed) >= _MIN_LIVE_SHARE * self._changed.size
        self._ink_still_for = np.minimum(self._ink_still_for + is_live, _STILL_TEXT_FRAMES)
        self._ink_still_for &= screen.ink & ~grown(stirred | self._changed, _SURROUNDINGS)

    @property
    def moving(self) -> Array:
        """255 on the cells that changed in the last few frames."""
        return as_mask(self._recency > 0)

    @property
    def still_text(self) -> Array:
        """255 on ink that held still while the picture moved.

        That finds text on a patterned backdrop, which a single frame cannot tell from a picture.
        """
        return as_mask(self._ink_still_for == _STILL_TEXT_FRAMES)

    def is_repeated(self, mask: Array) -> bool:
        """Whether the cells in `mask` show what they showed in the last frame.

        One corner may change, since processors show the live view there while the rest is frozen.
        """
        x, y, width, height = cv2.boundingRect(mask)
        changed = (self._changed & mask)[y : y + height, x : x + width]
        across = round(_INSET_SHARE * width)
        down = round(_INSET_SHARE * height)
        in_one_corner = max(
            np.count_nonzero(changed[rows, columns])
            for rows in (slice(down), slice(height - down, None))
            for columns in (slice(across), slice(width - across, None))
        )
        elsewhere = np.count_nonzero(changed) - in_one_corner
        return elsewhere <= _MIN_NEW_SHARE * cells_in(mask)
