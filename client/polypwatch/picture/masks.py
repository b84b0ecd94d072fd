"""Small steps on masks, whose cells are 0 or 255."""

import cv2
import numpy as np

from polypwatch.contract import Array

NEIGHBOURS = np.ones((3, 3), np.uint8)


def as_mask(flags: Array) -> Array:
    return np.asarray(flags.view(np.uint8) * np.uint8(255))


def cells_in(mask: Array) -> int:
    return cv2.countNonZero(mask)


def opened(mask: Array, shape: Array) -> Array:
    """Without the parts in which `shape` has no room."""
    return cv2.morphologyEx(mask, cv2.MORPH_OPEN, shape)


def grown(mask: Array, shape: Array = NEIGHBOURS) -> Array:
    return cv2.dilate(mask, shape)


def convex_hull(mask: Array) -> Array:
    outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.fillConvexPoly(np.zeros_like(mask), cv2.convexHull(np.vstack(outlines)), (255,))
