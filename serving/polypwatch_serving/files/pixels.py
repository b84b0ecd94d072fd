"""From the samples that a file stores to upright 8-bit BGR."""

import cv2
import numpy as np

from polypwatch.contract import Array
from polypwatch.errors import BadInputError

_DEPTHS = (8, 10, 12, 14, 16)  # bits: what cameras put into a 16-bit file
# For each EXIF orientation: whether the image is mirrored, and its quarter turns to the left.
_ORIENTATIONS = {
    2: (True, 0),
    3: (False, 2),
    4: (True, 2),
    5: (True, 1),
    6: (False, 3),
    7: (True, 3),
    8: (False, 1),
}


def eight_bit(samples: Array) -> Array:
    """Scale samples of any depth to uint8.

    A file seldom says how many of its 16 bits are used, so the depth is the least that holds its
    brightest sample. An endoscope sets its own gain, and its picture is never that dim by itself.
    """
    if samples.dtype == np.uint8:
        return samples
    is_share = samples.dtype.kind in "bf"  # of white
    darkest = float(samples.min())
    brightest = float(samples.max())
    if not 0 <= darkest <= brightest <= (1 if is_share else 2**16 - 1):
        raise BadInputError(
            f"its {samples.dtype} samples run from {darkest:g} to {brightest:g}, which says "
            "nothing of black and white; save it with 8 or 16 bits"
        )
    if is_share:
        return np.asarray(np.round(samples * 255.0), np.uint8)
    depth = next(bits for bits in _DEPTHS if brightest < 2**bits)
    return np.asarray(samples >> (depth - 8), np.uint8)


def rgb_to_bgr(samples: Array) -> Array:
    """8-bit BGR from `[height, width]` grey or `[height, width, 3]` RGB of any depth."""
    image = eight_bit(samples)
    return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR if image.ndim == 2 else cv2.COLOR_RGB2BGR)


def upright(image: Array, orientation: int) -> Array:
    """The image as a viewer shows it, given its EXIF or TIFF orientation tag."""
    is_mirrored, turns = _ORIENTATIONS.get(orientation, (False, 0))
    return np.ascontiguousarray(np.rot90(np.fliplr(image) if is_mirrored else image, turns))
