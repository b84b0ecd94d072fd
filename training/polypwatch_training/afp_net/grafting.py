"""Make the small, pale polyps that public data lacks, by grafting plain ones onto other frames."""

import cv2
import numpy as np
from numpy.random import Generator

from polypwatch.boxes import iou
from polypwatch.contract import Array
from polypwatch.imaging import resize
from polypwatch.picture import tissue_mask
from polypwatch_training.data.augment import Scene
from polypwatch_training.data.outlines import bounds

_MARGIN = 0.2  # of the polyp, on each side: the seam runs through the mucosa around it
_WIDTH = (0.09, 0.4)  # of the host, margin included
_DARKEST = 50


def graft(host: Scene, donor: Scene, rng: Generator) -> Scene:
    """Blend one of the donor's polyps into the host's colours, if there is a place for it.

    A donor with no polyp gives a patch of mucosa, so that a seam is no sign of a polyp.
    """
    limits = np.array(donor.image.shape[1::-1])
    if has_polyp := len(donor.xyxy) > 0:
        box = bounds(outline := rng.choice(donor.outlines))
    else:
        box = np.tile(rng.uniform(0.2, 0.55, 2) * limits, 2) + np.r_[0, 0, limits / 4]
    around = (box + _MARGIN * np.r_[box[:2] - box[2:], box[2:] - box[:2]]).round().astype(int)
    extent = around[2:] - around[:2]
    if (around[:2] < 0).any() or (around[2:] > limits).any() or extent.min() < 2:
        return host
    side = len(host.image)
    size = np.maximum(extent / extent.max() * side * np.exp(rng.uniform(*np.log(_WIDTH))), 8)
    size = size.astype(int)
    corner = rng.integers(2, side - size - 2)
    place = np.r_[corner, corner + size]
    image = host.image.copy()
    under = _inside(image, place)
    on_mucosa = under.max(axis=2).min() >= _DARKEST and tissue_mask(under).all()
    if not on_mucosa or iou(place[None], host.xyxy).any():
        return host
    patch = resize(_inside(donor.image, around), *size)
    middle = (size // 2).tolist()
    blended = cv2.seamlessClone(patch, under.copy(), _full(patch), middle, cv2.NORMAL_CLONE)
    strength = rng.uniform(0.55, 1)
    under[:] = cv2.addWeighted(blended, strength, under, 1 - strength, 0)
    host = host._replace(image=image)
    return host.with_polyp(corner + (outline - around[:2]) * size / extent) if has_polyp else host


def _inside(image: Array, xyxy: Array) -> Array:
    return image[xyxy[1] : xyxy[3], xyxy[0] : xyxy[2]]


def _full(image: Array) -> Array:
    return np.full(image.shape[:2], 255, np.uint8)
