"""A polyp's outline: a ring of points that moves with the image, so its box stays tight."""

import cv2
import numpy as np

from polypwatch.contract import Array

POINTS = 64
_SUBPIXEL_BITS = 4


def trace(region: Array) -> Array:
    """The corners `[n, 2]` of the largest part of a binary image, to about a pixel."""
    found, _ = cv2.findContours(region.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    contour = max(found, key=cv2.contourArea)
    return np.asarray(cv2.approxPolyDP(contour, cv2.arcLength(contour, True) / 400, True)[:, 0])


def ring(xyxy: Array, corners: Array) -> Array:
    """`[POINTS, 2]` along the corners, stretched to fill the box. Without them, an ellipse."""
    turns = np.arange(POINTS) / POINTS
    points = np.c_[np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)]
    if len(corners) > 2 and np.ptp(corners, axis=0).all():
        closed = np.r_[corners, corners[:1]]
        along = np.r_[0, np.linalg.norm(np.diff(closed, axis=0), axis=1).cumsum()]
        points = np.stack([np.interp(turns * along[-1], along, axis) for axis in closed.T], 1)
    shares = (points - points.min(axis=0)) / np.ptp(points, axis=0).clip(min=1e-9)
    return np.asarray(xyxy[:2] + shares * (xyxy[2:] - xyxy[:2]))


def bounds(outlines: Array) -> Array:
    """The box of each outline."""
    return np.concatenate([outlines.min(axis=-2), outlines.max(axis=-2)], axis=-1)


def fill(outlines: Array, side: int) -> Array:
    """A square uint8 image that is 255 inside the outlines."""
    mask = np.zeros((side, side), np.uint8)
    for outline in np.round((outlines - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32):
        cv2.fillPoly(mask, [outline], (255,), shift=_SUBPIXEL_BITS)
    return mask
