"""Check that a converted network gives the results of its original."""

from collections.abc import Sequence

import cv2
import numpy as np

from polypwatch.contract import Array
from polypwatch.errors import PolypWatchError
from polypwatch_serving.runtime import Network

FP32_TOLERANCE = 2e-3
FP16_TOLERANCE = 5e-2


class ExportError(PolypWatchError):
    pass


def probe_views(count: int, size: int) -> Array:
    """Smooth reddish pictures. Noise would push a network far from where it works."""
    blobs = np.random.default_rng(count).normal(0, 1, (count, 8, 8, 1)) * (25, 30, 35)
    coarse = np.clip(blobs + np.array([80, 105, 180]), 0, 255).astype(np.uint8)
    return np.stack([cv2.resize(x, (size, size), interpolation=cv2.INTER_CUBIC) for x in coarse])


def check_parity(
    name: str,
    original: Network,
    converted: Network,
    size: int,
    tolerance: float,
    batches: Sequence[int] = (1, 2, 5),
) -> float:
    """The largest error, relative where values exceed 1. Raises if it is above `tolerance`."""
    worst = 0.0
    for batch in batches:
        views = probe_views(batch, size)
        actual = converted(views)
        for output, expected in original(views).items():
            error = np.inf
            if actual[output].shape == expected.shape:
                error = (abs(actual[output] - expected) / np.maximum(abs(expected), 1)).max()
            if not error <= tolerance:
                raise ExportError(
                    f"{name}: {output} is off by {error:.2g} at batch size {batch}, "
                    f"and the tolerance is {tolerance:g}"
                )
            worst = max(worst, float(error))
    return worst
