"""What each network is shown. Training imports these, so that it sees what serving sees."""

import cv2
import numpy as np

from polypwatch.contract import Array
from polypwatch.imaging import resize
from polypwatch.picture import Rect

CONTEXT = 0.1  # of the box, on each side
WIDE_CONTEXT = 0.45


def frame_view(image: Array, size: int) -> Array:
    """The whole picture, squeezed into a square."""
    return resize(image, size, size)


def polyp_view(image: Array, xyxy: Array, size: int) -> Array:
    """A polyp and a little of its surroundings, squeezed into a square."""
    limits = np.array(image.shape[1::-1])
    margin = CONTEXT * (xyxy[2:] - xyxy[:2])
    start = np.clip(np.round(xyxy[:2] - margin), 0, limits - 1).astype(int)
    stop = np.clip(np.round(xyxy[2:] + margin), start + 1, limits).astype(int)
    return resize(image[start[1] : stop[1], start[0] : stop[0]], size, size)


def surroundings(xyxy: Array) -> Rect:
    """A window with the box in its middle. It may reach past the image."""
    extent = np.maximum(xyxy[2:] - xyxy[:2], 1)
    window = np.r_[xyxy[:2] - WIDE_CONTEXT * extent, (1 + 2 * WIDE_CONTEXT) * extent]
    return Rect(*window.round().astype(int).tolist())


def wide_view(image: Array, xyxy: Array, size: int) -> Array:
    """A box's surroundings, squeezed into a square. What lies past the image is black."""
    x, y, width, height = surroundings(xyxy)
    shift = np.array([[1.0, 0, -x], [0, 1, -y]])
    window = cv2.warpAffine(image, shift, (width, height), flags=cv2.INTER_NEAREST)
    return resize(window, size, size)
