"""Metrics with 95% bootstrap intervals. Whole groups are resampled: their frames are alike."""

from collections.abc import Callable, Sequence
from typing import TypedDict

import numpy as np

from polypwatch.contract import Array
from polypwatch_training.data.manifest import Frame

RESAMPLES = 500


class Estimate(TypedDict):
    """None where the data cannot give it."""

    value: float | None
    low: float | None
    high: float | None


def estimate(statistic: Callable[..., float], frames: Sequence[Frame], *columns: Array) -> Estimate:
    """`statistic(*columns)`, where row i belongs to `frames[i]`. It gives NaN where undefined."""
    if not frames:
        return point(np.nan)
    names, group = np.unique([frame.patient for frame in frames], return_inverse=True)
    rows = [np.flatnonzero(group == index) for index in range(len(names))]
    result = point(statistic(*columns))
    values = []
    for draw in np.random.default_rng(0).integers(len(rows), size=(RESAMPLES, len(rows))):
        chosen = np.concatenate([rows[index] for index in draw])
        values.append(statistic(*(column[chosen] for column in columns)))
    if len(rows) > 1 and not np.isnan(values).all():
        result["low"], result["high"] = np.nanquantile(values, [0.025, 0.975]).round(4).tolist()
    return result


def point(value: float) -> Estimate:
    """An estimate with no interval."""
    return {"value": None if np.isnan(value) else round(float(value), 4), "low": None, "high": None}


def share(flags: Array) -> float:
    return float(flags.mean()) if len(flags) else np.nan


def share_among(flags: Array, chosen: Array) -> float:
    return share(flags[chosen])


def auc(is_positive: Array, scores: Array) -> float:
    """The chance that a positive outscores a negative. Quick enough to bootstrap."""
    positives = scores[is_positive]
    negatives = np.sort(scores[~is_positive])
    if not len(positives) or not len(negatives):
        return np.nan
    # A tie counts as a half.
    beaten = sum(np.searchsorted(negatives, positives, side).mean() for side in ("left", "right"))
    return float(beaten / (2 * len(negatives)))
