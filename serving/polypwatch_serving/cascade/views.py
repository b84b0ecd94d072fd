"""What each network is shown. Training imports these, so that it sees what serving sees."""

import numpy as np

from polypwatch.contract import Array
from polypwatch.imaging import resize

CONTEXT = 0.1  # of the box, on each side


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
