"""Find the pictures among the panels and text of one screen, and choose the endoscope's."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import cv2
import numpy as np

from polypwatch.contract import Array
from polypwatch.picture.masks import NEIGHBOURS, as_mask, cells_in, convex_hull, grown, opened
from polypwatch.picture.survey import COLUMNS, ROWS, Survey, count_shades, largest_channel

_MIN_CELLS = 0.03 * ROWS * COLUMNS  # anything smaller is a logo or a thumbnail
_MIN_WHITE_LIGHT_CELLS = 0.1 * ROWS * COLUMNS  # beside so much pink, vivid green or blue is panel
_TEXT_BLOCK = np.ones((7, 7), np.uint8)
_LABEL = np.ones((19, 19), np.uint8)
_MIN_SOLIDITY = 0.45  # the share of its convex hull that a picture fills
_SEAM_LEVELS = 6
_SEAM_SHARE = 0.8  # of the way across a region: tissue has no straight edge that long
_SEAM_MARGIN = 4  # cells; nearer to a region's side, a straight edge is its own rim
_MIN_SEAM_CELLS = 24
_MIN_MOVING_SHARE = 0.1

# Ranges of hue, saturation and value. OpenCV's hue is half of the angle in degrees.
_LIT = ((0, 0, 40), (180, 255, 255))
_RED_TO_YELLOW = ((0, 25, 0), (30, 255, 255))
_PINK = ((160, 25, 0), (180, 255, 255))
_RED_AS_BLUE = ((99, 40, 70), (130, 255, 255))  # narrow-band light is greener, and dye darker
_VIVID_GREEN_TO_PURPLE = ((45, 120, 20), (150, 255, 255))


@dataclass(frozen=True, eq=False)
class Candidate:
    """A part of the screen that shows a picture of something."""

    mask: Array
    """255 on its cells."""
    lit_cells: int
    warm_share: float
    """Of its lit cells, the share with the colours of mucosa."""
    is_swapped: bool
    """It would have those colours if red and blue were swapped. Under dye, some pink remains."""


class _Colours(NamedTuple):
    """Masks of the cells with each kind of colour."""

    lit: Array
    warm: Array
    swapped: Array
    vivid_cool: Array

    @classmethod
    def of(cls, colour: Array) -> Self:
        hsv = cv2.cvtColor(colour, cv2.COLOR_BGR2HSV)

        def within(limits: tuple[tuple[int, ...], tuple[int, ...]]) -> Array:
            return cv2.inRange(hsv, np.array(limits[0]), np.array(limits[1]))

        lit = within(_LIT)
        warm = lit & (within(_RED_TO_YELLOW) | within(_PINK))
        return cls(lit, warm, lit & within(_RED_AS_BLUE), within(_VIVID_GREEN_TO_PURPLE))


def find_candidates(screen: Survey, still_text: Array) -> list[Candidate]:
    """Every picture on the screen, less the cells that are known to be `still_text`."""
    panels = screen.panels | still_text
    colours = _Colours.of(screen.colour)
    if cells_in(colours.warm & ~panels) >= _MIN_WHITE_LIGHT_CELLS:
        panels = panels | colours.vivid_cool
    shaded = opened(~panels, _TEXT_BLOCK)
    candidates = []
    for region in _regions(shaded, screen.colour):
        # A narrow part with ink on it is a label that touches the picture.
        labels = screen.ink & ~opened(region, _LABEL)
        region = opened(region & ~labels, _TEXT_BLOCK)
        if not region.any():
            continue
        # An endoscope's mask is convex, so the hull brings back a black lumen and burnt-out glints.
        hull = convex_hull(region)
        if cells_in(region) < _MIN_SOLIDITY * cells_in(hull):
            continue
        # The rim's cells are partly panel.
        without_text: Array = hull & ~_panel_text(screen, hull) & ~still_text
        mask: Array = cv2.erode(without_text, NEIGHBOURS)
        if cells_in(mask) >= _MIN_CELLS:
            candidates.append(_described(mask, colours))
    return candidates


def choose_endoscope(candidates: list[Candidate], moving: Array) -> Candidate | None:
    """The likeliest to be the endoscope's: it moves, shows tissue, has a lens's mask, and is large.

    Args:
        candidates: The pictures on one screen.
        moving: 255 on the cells that have changed lately.
    """

    def likelihood(candidate: Candidate) -> float:
        cells = cells_in(candidate.mask)
        moves = cells_in(candidate.mask & moving) >= _MIN_MOVING_SHARE * cells
        _, _, width, height = cv2.boundingRect(candidate.mask)
        has_cut_corners = cells < 0.96 * width * height
        tissue = candidate.lit_cells * (0.1 + candidate.warm_share**4)
        return float(tissue * (20 if moves else 1) * (4 if has_cut_corners else 1))

    return max(candidates, key=likelihood, default=None)


def _described(mask: Array, colours: _Colours) -> Candidate:
    lit_cells = max(1, cells_in(mask & colours.lit))
    warm_share = cells_in(mask & colours.warm) / lit_cells
    swapped_share = cells_in(mask & colours.swapped) / lit_cells
    is_swapped = swapped_share > 0.5 and warm_share < 0.01
    return Candidate(mask, lit_cells, warm_share, is_swapped)


def _regions(shaded: Array, colour: Array) -> Iterator[Array]:
    """The large connected parts of `shaded`, cut apart wherever two pictures share a side."""
    outlines, _ = cv2.findContours(shaded, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    for outline in outlines:
        if cv2.contourArea(outline) < _MIN_CELLS:
            continue
        region = cv2.drawContours(np.zeros_like(shaded), [outline], 0, (255,), cv2.FILLED)
        if _cut_at_seam(region, colour) or _cut_at_seam(region.T, cv2.transpose(colour)):
            yield from _regions(region, colour)
        else:
            yield region


def _cut_at_seam(region: Array, colour: Array) -> bool:
    """If a column of `region` holds a long straight edge, clear that column and return True."""
    rows = np.flatnonzero(region.any(axis=1))
    columns = np.flatnonzero(region.any(axis=0))[_SEAM_MARGIN:-_SEAM_MARGIN]
    if not len(columns):
        return False
    first, last = columns[0], columns[-1] + 1
    top, bottom = rows[0], rows[-1] + 1

    # A seam may lie inside a cell, so compare the cells on either side of each column.
    strip = colour[top:bottom, first - 3 : last + 3]
    steps = largest_channel(cv2.absdiff(strip[:, 2:], strip[:, :-2]))
    beside = cv2.max(steps[:, :-4], steps[:, 4:])
    is_edge = steps[:, 2:-2] > cv2.convertScaleAbs(beside, alpha=2, beta=_SEAM_LEVELS)
    on_the_left = region[top:bottom, first - 2 : last - 2]
    on_the_right = region[top:bottom, first + 2 : last + 2]
    is_joined = (on_the_left & on_the_right) > 0
    lengths = (is_edge & is_joined).sum(axis=0, dtype=np.uint8)  # no side has 256 cells
    lengths[lengths < _SEAM_SHARE * is_joined.sum(axis=0, dtype=np.uint8)] = 0
    if lengths.max() < _MIN_SEAM_CELLS:
        return False
    region[:, first + lengths.argmax()] = 0
    return True


def _panel_text(screen: Survey, hull: Array) -> Array:
    """The text that lies in `hull` though it is not on the picture."""
    # A panel reaches into the hull beside an inset. Glints on pale, level tissue can pass for
    # text too, but that tissue's colour lies mostly inside. Opening drops the cells of the rim.
    is_outside_shade = count_shades(screen.shades, ~hull) > count_shades(screen.shades, hull)
    surround = opened(as_mask(is_outside_shade.take(screen.shades)) & screen.panels, NEIGHBOURS)

    # A line of text may also run on, from a panel onto a sliver of another colour.
    count, lines = cv2.connectedComponents(screen.ink)
    outside = np.bincount(lines[(screen.ink & ~hull) > 0], minlength=count)
    inside = np.bincount(lines[(screen.ink & hull) > 0], minlength=count)
    runs_on = as_mask(np.take(outside > 2 * inside, np.asarray(lines)))
    return np.asarray(screen.text & grown(surround) | runs_on)
