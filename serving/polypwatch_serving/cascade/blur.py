"""The blur measure: the variance of the Laplacian, inside the field of view, at a fixed size."""

import cv2
import numpy as np

from polypwatch.contract import Array
from polypwatch.imaging import resize

SIZE = 224
_RIM = np.ones((9, 9), np.uint8)
_FLAT = np.ones((7, 7), np.uint8)
_STROKE = np.ones((7, 7), np.uint8)
_MIN_TISSUE_SHARE = 0.02


def sharpness(image: Array) -> float:
    """How much fine detail the tissue in a BGR image shows, or 0 where there is no tissue.

    The mask's rim, text and insets do not count as detail.
    """
    small = resize(image, SIZE, SIZE)
    inside = cv2.erode(tissue_mask(small), _RIM)
    if inside.mean() < _MIN_TISSUE_SHARE:
        return 0.0
    laplacian = cv2.Laplacian(cv2.cvtColor(small, cv2.COLOR_BGR2GRAY), cv2.CV_16S)
    _, deviation = cv2.meanStdDev(laplacian, mask=inside)
    return float(np.square(deviation).item())


def tissue_mask(image: Array) -> Array:
    """1 where a small BGR image shows tissue, 0 on borders, panels, text and insets.

    Tissue is either warm, however dark or flat, or else lit and textured (narrow-band light, dye,
    grey stills). Everything else is flat, thin, or a vivid green or blue.
    """
    blue, green, red = (channel.astype(np.int16) for channel in cv2.split(image))
    brightest = np.maximum(np.maximum(blue, green), red)
    black = min(int(brightest.min()), 16)  # 16 in limited-range video
    warm = (red - blue >= 7) & (4 * (red - blue) > red - black) & (red >= green)
    vivid = (green > red + 70) | (blue > np.maximum(red, green) + 70)
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    level = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, _FLAT) <= 2
    flat = cv2.dilate(level.astype(np.uint8), _FLAT) > 0
    tissue = warm | ((brightest > black + 36) & ~flat & ~vivid)
    return cv2.morphologyEx(tissue.astype(np.uint8), cv2.MORPH_OPEN, _STROKE)
