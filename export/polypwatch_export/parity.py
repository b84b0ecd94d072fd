"""Check that a converted network gives the results of its original, on frames with polyps."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from polypwatch.contract import Array
from polypwatch.errors import PolypWatchError
from polypwatch_serving.cascade.views import frame_view, polyp_view
from polypwatch_serving.runtimes.networks import Network
from polypwatch_serving.synthetic import Bump, render

FP32_TOLERANCE = 2e-3
FP16_TOLERANCE = 5e-2
_BEST_POINTS = 16

_POLYPS = (Bump(350, 270, 58), Bump(130, 340, 50), Bump(400, 110, 46), Bump(300, 330, 90))


class ExportError(PolypWatchError):
    """A graph or an engine cannot be made, or is wrong."""


def probe_views(network: str, count: int, size: int) -> Array:
    """`[count, size, size, 3]` views of synthetic polyps, each unlike its neighbours."""
    views = []
    for index in range(count):
        polyp = _POLYPS[index % len(_POLYPS)]
        picture = _picture_of(polyp)
        if network == "classifier":
            xyxy = np.tile((polyp.x, polyp.y), 2) + polyp.radius * np.array([-1, -1, 1, 1])
            view = polyp_view(picture, xyxy, size)
        else:
            view = frame_view(picture, size)
        views.append(np.rot90(view, index // len(_POLYPS)))
    return np.stack(views)


def check_parity(
    name: str,
    original: Network,
    converted: Network,
    size: int,
    tolerance: float,
    batches: Sequence[int] = (1, 2, 5),
) -> float:
    """Return the largest error over all outputs and batch sizes, or raise if it is too large."""
    worst = 0.0
    for batch in batches:
        views = probe_views(name, batch, size)
        actual = converted(views)
        for output, expected in original(views).items():
            error = _error(output, actual[output], expected)
            if not error <= tolerance:  # NaN fails too
                raise ExportError(
                    f"{name}: {output} is off by {error:.2g} at batch size {batch}, "
                    f"and the tolerance is {tolerance:g}"
                )
            worst = max(worst, error)
    return worst


def _error(output: str, actual: Array, expected: Array) -> float:
    """Relative where values exceed 1.

    The detector's scores are held to the highest among them, so that a dead detector fails even
    with weights that see little in a synthetic polyp.
    """
    if actual.shape != expected.shape:
        return np.inf
    if output in ("POINT_BOXES", "POINT_CLASSES"):
        # Points with nearly equal scores may change places, so look for each of the best anywhere.
        gaps = abs(expected[:, :_BEST_POINTS, None] - actual[:, None]).max(axis=3)
        return float(gaps.min(axis=2).max())
    scale = expected.max() + 1e-6 if output == "POINT_SCORES" else np.maximum(abs(expected), 1)
    return float((abs(actual - expected) / scale).max())


@cache
def _picture_of(polyp: Bump) -> Array:
    return render(3.0, [polyp])
