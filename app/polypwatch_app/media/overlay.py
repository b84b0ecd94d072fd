"""Draw markers: four corners that leave the polyp itself uncovered, and a caption.

Each diagnosis has a colour and a shape of its own, which the live page and the report share.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from polypwatch import Polyp, Rect, Track
from polypwatch.contract import XYXY, Array
from polypwatch.imaging import resize

Shape = Literal["triangle", "circle", "square", "diamond"]


class Style(NamedTuple):
    colour: str
    """As in CSS."""
    shape: Shape

    @property
    def bgr(self) -> tuple[int, ...]:
        return ImageColor.getrgb(self.colour)[::-1]


# No tissue has these colours, and they stay apart for an eye that confuses red and green.
NEOPLASTIC = Style("#ffe03d", "triangle")
NON_NEOPLASTIC = Style("#4cc9ff", "circle")
UNDIAGNOSED = Style("#ffffff", "square")
OTHER_CLASS = Style("#d9a6ff", "diamond")  # of weights that a site has trained on its own classes
STYLES = (NEOPLASTIC, NON_NEOPLASTIC, UNDIAGNOSED, OTHER_CLASS)
DISMISSED = "dismissed"
"""Stands in for the label of a finding that the endoscopist has dismissed."""

_STYLE_OF_LABEL = {
    "neoplastic": NEOPLASTIC,
    "non_neoplastic": NON_NEOPLASTIC,
    None: UNDIAGNOSED,
    DISMISSED: UNDIAGNOSED,
}
_BACKING = (16, 16, 16)
_PLAIN_TEXT = (140, 255, 40)  # BGR
_OBSCURED_SIZE = (8, 6)  # so few patches of colour show no face


def style_of(label: str | None) -> Style:
    return _STYLE_OF_LABEL.get(label, OTHER_CLASS)


def in_words(label: str | None) -> str:
    """`non_neoplastic` is written non-neoplastic."""
    return (label or "no diagnosis").replace("non_", "non-").replace("_", " ")


def caption(found: Polyp | Track) -> str:
    """A live caption has no number in it that could flicker."""
    diagnosis = in_words(found.label)
    if isinstance(found, Track):
        return f"#{found.id} {diagnosis}"
    return f"{diagnosis} {found.confidence:.0%}" if found.label else diagnosis


def draw_markers(image: Array, found: Iterable[Polyp | Track], shows: Rect | None = None) -> None:
    """Draw in place, and touch no pixel outside the markers.

    Args:
        image: The source's frame in BGR, or a part of it at any scale.
        found: Tracks, or a result's polyps. Their boxes are in the source's pixels.
        shows: The part of the source that `image` shows, if not all.

    Example:
        >>> draw_markers(frame, room.submit(frame).tracks)
    """
    height, width = image.shape[:2]
    shows = shows or Rect(0, 0, width, height)
    origin = np.tile((shows.x, shows.y), 2)
    scale = np.tile((width / shows.width, height / shows.height), 2)
    for each in found:
        draw_marker(image, tuple((each.xyxy - origin) * scale), each.label, caption(each))


def draw_marker(image: Array, xyxy: XYXY, label: str | None, text: str = "") -> None:
    """One marker in the style of `label`, with its box in the pixels of `image`."""
    style = style_of(label)
    height, width = image.shape[:2]
    thickness = max(2, round(height / 270))
    left, right = np.clip(xyxy[::2], thickness, width - thickness - 1).astype(int).tolist()
    top, bottom = np.clip(xyxy[1::2], thickness, height - thickness - 1).astype(int).tolist()
    arm = max(2 * thickness, min(right - left, bottom - top) // 4)
    outline = _corner(style.shape, arm, thickness)
    corners = [
        (outline * (across, down) + (x, y)).round().astype(np.int32)
        for x, across in ((left, 1), (right, -1))
        for y, down in ((top, 1), (bottom, -1))
    ]
    cv2.polylines(image, corners, False, _BACKING, thickness + 2, cv2.LINE_AA)
    cv2.polylines(image, corners, False, style.bgr, thickness, cv2.LINE_AA)
    if style.shape == "triangle":
        cv2.fillPoly(image, corners, style.bgr)
    if text:
        patch = _lettering(text, max(12, height // 30), style)
        above = top - len(patch) - 2 * thickness
        below = bottom + 2 * thickness
        _paste(image, patch, left, above if above >= 0 else below)


def draw_text(image: Array, text: str, x: int, y: int, size: int) -> None:
    """With its top left corner at `x`, `y`, or as near as fits."""
    _paste(image, _lettering(text, size, None), x, y)


def obscure(image: Array) -> None:
    """Blur the whole image in place, beyond recognition."""
    height, width = image.shape[:2]
    image[:] = resize(resize(image, *_OBSCURED_SIZE), width, height)


def _corner(shape: Shape, arm: int, thickness: int) -> Array:
    """The `[n, 2]` points of a marker's top left corner, from the corner of its box."""
    cut = min(arm, 7 * thickness)
    if shape == "triangle":
        return np.array([(arm, 0), (0, 0), (0, arm), (0, cut), (cut, 0)])
    if shape == "diamond":
        return np.array([(arm, 0), (cut, 0), (0, cut), (0, arm)])
    if shape == "circle":
        radius = min(arm, 13 * thickness)
        angles = np.linspace(0, np.pi / 2, 9)
        arc = radius * (1 - np.column_stack([np.sin(angles), np.cos(angles)]))
        return np.vstack([(arm, 0), arc, (0, arm)])
    return np.array([(arm, 0), (0, 0), (0, arm)])


def _paste(image: Array, patch: Array, x: int, y: int) -> None:
    height, width = image.shape[:2]
    patch = patch[:height, :width]
    x = min(x, width - patch.shape[1])
    y = min(y, height - patch.shape[0])
    image[y : y + patch.shape[0], x : x + patch.shape[1]] = patch


@lru_cache(maxsize=256)
def _lettering(text: str, size: int, style: Style | None) -> Array:
    """A BGR patch with the text, after the style's symbol if there is one."""
    font = ImageFont.load_default(size)
    margin = size // 3
    text_x = margin + size if style else margin
    width = text_x + int(font.getlength(text)) + margin
    patch = Image.new("RGB", (width, size + margin + 2), _BACKING)
    draw = ImageDraw.Draw(patch)
    middle = patch.height / 2
    draw.text((text_x, middle), text, style.bgr if style else _PLAIN_TEXT, font, anchor="lm")
    if style:
        _draw_symbol(draw, style, (margin + 0.36 * size, middle), radius=0.36 * size)
    return np.asarray(patch)


def _draw_symbol(
    draw: ImageDraw.ImageDraw, style: Style, centre: tuple[float, float], radius: float
) -> None:
    x, y = centre
    if style.shape == "circle":
        draw.circle(centre, radius, style.bgr)
    elif style.shape == "triangle":
        draw.regular_polygon((x, y + radius / 4, 1.2 * radius), 3, fill=style.bgr)
    elif style.shape == "diamond":
        draw.regular_polygon((x, y, 1.1 * radius), 4, rotation=45, fill=style.bgr)
    else:
        square = (x, y, 1.2 * radius)
        draw.regular_polygon(square, 4, outline=style.bgr, width=max(1, round(radius / 4)))
