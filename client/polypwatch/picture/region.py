"""Where a picture lies in a frame, and how it is cut out."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2

from polypwatch.contract import MIN_SIDE, Array
from polypwatch.errors import BadInputError
from polypwatch.imaging import resize


class Rect(NamedTuple):
    """A rectangle of whole pixels.

    Args:
        x: The left edge.
        y: The top edge.
        width: The number of columns.
        height: The number of rows.

    Example:
        >>> client.analyze(frame, picture=Rect(550, 0, 1350, 1080))
    """

    x: int
    y: int
    width: int
    height: int

    def crop(self, image: Array) -> Array:
        """The part of `image` inside the rectangle, as a view."""
        return image[self.y : self.y + self.height, self.x : self.x + self.width]


@dataclass(frozen=True, eq=False)
class Picture:
    """The endoscope's picture on a screen."""

    rect: Rect
    mask: Array | None = None
    """A coarse grid over `rect`, 255 on the picture and 0 beside it. None keeps all of `rect`."""

    def cut(self, frame: Array, longest_side: int) -> Array:
        """A new image of the picture alone, at most `longest_side` px, and black around it."""
        scale = min(1.0, longest_side / max(self.rect.width, self.rect.height))
        width = max(MIN_SIDE, round(self.rect.width * scale))
        height = max(MIN_SIDE, round(self.rect.height * scale))
        image = resize(self.rect.crop(frame), width, height)
        if self.mask is None:
            return image
        # Interpolation turns the grid's stairs into a smooth rim.
        rim = cv2.resize(self.mask, (width, height), interpolation=cv2.INTER_LINEAR)
        _, inside = cv2.threshold(rim, 127, 255, cv2.THRESH_BINARY)
        return cv2.copyTo(image, inside)


def check_picture(picture: Rect, frame: Array) -> Rect:
    """Refuse a rectangle that a caller gave, unless it fits the frame."""
    rect = Rect(*picture)
    height, width = frame.shape[:2]
    inside = 0 <= rect.x <= width - rect.width and 0 <= rect.y <= height - rect.height
    if not inside or min(rect.width, rect.height) < MIN_SIDE:
        raise BadInputError(
            f"the picture {tuple(rect)} must lie inside the {width}x{height} frame "
            f"and measure at least {MIN_SIDE} px a side"
        )
    return rect
