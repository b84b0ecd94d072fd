"""Geometry of `[n, 4]` arrays of left, top, right and bottom."""

import numpy as np

from polypwatch.contract import Array


def areas(xyxy: Array) -> Array:
    sides = np.maximum(xyxy[..., 2:] - xyxy[..., :2], 0)
    return np.asarray(sides[..., 0] * sides[..., 1])


def centres(xyxy: Array) -> Array:
    return np.asarray((xyxy[..., :2] + xyxy[..., 2:]) / 2)


def iou(first: Array, second: Array) -> Array:
    """Intersection over union of every pair: `[len(first), len(second)]`."""
    top_left = np.maximum(first[:, None, :2], second[None, :, :2])
    bottom_right = np.minimum(first[:, None, 2:], second[None, :, 2:])
    shared = areas(np.concatenate([top_left, bottom_right], axis=-1))
    return np.asarray(shared / np.maximum(areas(first)[:, None] + areas(second) - shared, 1e-12))


def share_inside(box: Array, other: Array) -> float:
    """The share of one box's area that lies within another."""
    overlap = np.r_[np.maximum(box[:2], other[:2]), np.minimum(box[2:], other[2:])]
    return float(areas(overlap) / max(float(areas(box)), 1e-12))
