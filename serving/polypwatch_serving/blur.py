"""The blur measure: the variance of the Laplacian, inside the field of view, at a fixed size."""

import cv2
import numpy as np

from polypwatch.contract import Array
from polypwatch.imaging import resize
from polypwatch.picture import tissue_mask

SIZE = 224
_MARGIN = np.ones((9, 9), np.uint8)
_LEAST_SHARE = 0.02


def sharpness(image: Array) -> float:
    """0 where there is no tissue. The mask's rim, text and insets do not count as detail."""
    small = resize(image, SIZE, SIZE)
    inside = cv2.erode(tissue_mask(small), _MARGIN)
    if inside.mean() < _LEAST_SHARE:
        return 0.0
    laplacian = cv2.Laplacian(cv2.cvtColor(small, cv2.COLOR_BGR2GRAY), cv2.CV_16S)
    _, deviation = cv2.meanStdDev(laplacian, mask=inside)
    return float(np.square(deviation).item())
