"""Draw markers: four corners that leave the polyp itself uncovered, and a caption."""

from collections.abc import Iterable
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from polypwatch import Polyp, Rect, Track
from polypwatch.contract import XYXY, Array
from polypwatch.imaging import resize

MARKER = (140, 255, 40)  # BGR: a green that no tissue has
_BACKING = (16, 16, 16)
_OBSCURED_SIZE = (8, 6)  # so few patches of colour show no face


def caption(found: Polyp | Track) -> str:
    """A live caption has no number in it that could flicker."""
    diagnosis = (found.label or "no diagnosis").replace("_", " ")
    if isinstance(found, Track):
        return f"#{found.id} {diagnosis}"
    return f"{diagnosis} {found.confidence:.0%}" if found.label else diagnosis


def draw_markers(image: Array, found: Iterable[Polyp | Track], shows: Rect | None = None) -> None:
    """Draw in place, and touch no pixel outside the markers.

    Args:
        image: The source's frame, or a part of it at any scale.
        found: With boxes in the source's pixels.
        shows: The part of the source that `image` shows, if not all.
    """
    height, width = image.shape[:2]
    shows = shows or Rect(0, 0, width, height)
    origin = np.tile((shows.x, shows.y), 2)
    scale = np.tile((width / shows.width, height / shows.height), 2)
    for each in found:
        draw_marker(image, tuple((each.xyxy - origin) * scale), caption(each))


def draw_marker(image: Array, xyxy: XYXY, text: str = "") -> None:
    height, width = image.shape[:2]
    thickness = max(2, height // 270)
    left, right = np.clip(xyxy[::2], thickness, width - thickness - 1).astype(int).tolist()
    top, bottom = np.clip(xyxy[1::2], thickness, height - thickness - 1).astype(int).tolist()
    arm = max(2 * thickness, min(right - left, bottom - top) // 4)
    corners = [
        np.array([(x + across, y), (x, y), (x, y + down)])
        for x, across in ((left, arm), (right, -arm))
        for y, down in ((top, arm), (bottom, -arm))
    ]
    cv2.polylines(image, corners, False, _BACKING, thickness + 2)
    cv2.polylines(image, corners, False, MARKER, thickness)
    if text:
        size = max(12, height // 30)
        above = top - len(_lettering(text, size)) - 2 * thickness
        below = bottom + 2 * thickness
        draw_text(image, text, left, above if above >= 0 else below, size)


def draw_text(image: Array, text: str, x: int, y: int, size: int) -> None:
    """With its top left corner at `x`, `y`, or as near as fits."""
    height, width = image.shape[:2]
    patch = _lettering(text, size)[:height, :width]
    x = min(x, width - patch.shape[1])
    y = min(y, height - patch.shape[0])
    image[y : y + patch.shape[0], x : x + patch.shape[1]] = patch


def obscure(image: Array) -> None:
    """Blur the whole image in place, beyond recognition."""
    height, width = image.shape[:2]
    image[:] = resize(resize(image, *_OBSCURED_SIZE), width, height)


@lru_cache(maxsize=256)
def _lettering(text: str, size: int) -> Array:
    font = ImageFont.load_default(size)
    margin = size // 3
    patch = Image.new("RGB", (int(font.getlength(text)) + 2 * margin, size + margin + 2), _BACKING)
    ImageDraw.Draw(patch).text((margin, patch.height / 2), text, MARKER, font, anchor="lm")
    return np.asarray(patch)
