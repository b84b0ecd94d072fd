"""A coarse map of a screen: its colours without text or noise, and which cells are panel.

Panels, bars and borders may have any colour, so colour does not tell them from tissue. But behind
its text a panel is level along its rows or columns, and lit tissue is shaded in every direction.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from polypwatch.contract import Array
from polypwatch.picture.masks import NEIGHBOURS, as_mask, grown, opened

COLUMNS = 160
ROWS = 120

# The shapes over which a panel is constant, in cells: along a row, along a column, or as a box.
_LEVEL_SHAPES = [np.ones(shape, np.uint8) for shape in ((1, 31), (31, 1), (7, 7))]
_TEXT_LINE = np.ones((5, 5), np.uint8)
_CODEC_LEVELS = 1  # what compression alone does to a constant colour
_RINGING_LEVELS = 2  # what it adds around the strokes of text
_NOISE_SHARE = 0.7  # of a sample's noise, which is left as a range after smoothing
_INK_LEVELS = 32  # the least contrast of a stroke of text. Vessels have less
_MIN_SHADE_CELLS = 50
_MAX_LEVEL_TISSUE_CELLS = 0.07 * ROWS * COLUMNS


@dataclass(frozen=True, eq=False)
class Survey:
    """Each array has one entry for each of `ROWS` x `COLUMNS` cells. Masks are 0 or 255."""

    colour: Array
    """BGR, without strokes of text or noise."""
    shades: Array
    """The same as one number, with five bits for each channel."""
    detail: Array
    """The green channel, with the strokes."""
    tolerance: Array
    """How many levels of difference are still noise."""
    panels: Array
    """Panels with their text, and the few parts of a picture that are black or burnt out."""
    ink: Array
    """Thin, strong marks: text, or glints on wet tissue."""
    text: Array
    """The ink that lies on panels."""


def survey(frame: Array) -> Survey:
    """Map a BGR frame of any size."""
    # A median removes what covers less than half of its window: noise, and thin strokes.
    sample = cv2.resize(frame, (2 * COLUMNS, 2 * ROWS), interpolation=cv2.INTER_LINEAR)
    smooth = cv2.medianBlur(sample, 5)
    colour = _halved(smooth)

    # What it removed is ink where it is strong, and a second median leaves the noise.
    removed: Array = cv2.cvtColor(cv2.absdiff(sample, smooth), cv2.COLOR_BGR2GRAY)
    ink = grown(as_mask(_halved(as_mask(removed > _INK_LEVELS)) > 0))
    noise = cv2.resize(cv2.blur(cv2.medianBlur(removed[::4, ::4], 5), (5, 5)), (COLUMNS, ROWS))
    tolerance: Array = cv2.convertScaleAbs(noise, alpha=_NOISE_SHARE, beta=_CODEC_LEVELS)
    level = _level_cells(colour, tolerance + (ink & _RINGING_LEVELS))
    level &= ~_level_tissue(level, colour, ink)

    # A corner or a narrow strip has no room for a level shape, but it has room for a name. So
    # panels are also known by their colours. Dim tissue has level patches too, but its colours
    # mostly lie outside them.
    blue, green, red = (plane.astype(np.uint16) for plane in cv2.split(colour >> 3))
    shades = blue << 10 | green << 5 | red
    is_panel_shade = count_shades(shades, level) >= _MIN_SHADE_CELLS
    is_panel_shade &= 2 * count_shades(shades, level | ink) > count_shades(shades, ~(level | ink))
    backdrop = as_mask(is_panel_shade.take(shades))

    # Text is told from glints by the panel's colour between its strokes.
    text = ink & grown(backdrop, _TEXT_LINE)
    return Survey(
        colour=colour,
        shades=shades,
        detail=_halved(cv2.extractChannel(sample, 1)),
        tolerance=tolerance,
        panels=level | backdrop | text,
        ink=ink,
        text=text,
    )


def count_shades(shades: Array, cells: Array) -> Array:
    """For each shade, how many of `cells` have it."""
    return cv2.calcHist([shades], [0], cells, [1 << 15], [0, 1 << 15]).ravel()


def largest_channel(image: Array) -> Array:
    blue, green, red = cv2.split(image)
    return cv2.max(cv2.max(blue, green), red)


def _halved(sample: Array) -> Array:
    return cv2.resize(sample, (COLUMNS, ROWS), interpolation=cv2.INTER_AREA)


def _level_cells(colour: Array, tolerance: Array) -> Array:
    """The cells that lie in one of `_LEVEL_SHAPES` over which the background does not change."""
    level = np.zeros((ROWS, COLUMNS), np.uint8)
    # Small or bold text is left as a smudge. Opening removes light ones, and closing dark ones.
    for operation in (cv2.MORPH_OPEN, cv2.MORPH_CLOSE):
        background = cv2.morphologyEx(colour, operation, _TEXT_LINE)
        for shape in _LEVEL_SHAPES:
            spread = largest_channel(cv2.morphologyEx(background, cv2.MORPH_GRADIENT, shape))
            # A contour line of shaded tissue can be level too, but its neighbours are not.
            level |= grown(opened(as_mask(spread <= tolerance), NEIGHBOURS), shape)
    return level


def _level_tissue(level: Array, colour: Array, ink: Array) -> Array:
    """The level patches that are pink, small and bare of text: smooth tissue, and no panel."""
    blue, green, red = cv2.split(colour)
    patches: Array = level & as_mask((cv2.subtract(red, blue) > 16) & (red > green))
    if not patches.any():
        return patches
    count, labels, stats, _ = cv2.connectedComponentsWithStats(patches, connectivity=4)
    cells = stats[:, cv2.CC_STAT_AREA]
    is_bare = np.bincount(labels[ink > 0], minlength=count) < 0.25 * cells
    is_tissue = is_bare & (cells < _MAX_LEVEL_TISSUE_CELLS)
    return patches & as_mask(np.take(is_tissue, np.asarray(labels)))
