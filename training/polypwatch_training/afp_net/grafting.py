"""Make the small, pale polyps that public data lacks, by grafting plain ones onto other frames."""

import cv2
import numpy as np
from numpy.random import Generator

from polypwatch.boxes import iou
from polypwatch.contract import Array
from polypwatch.imaging import resize
from polypwatch_serving.cascade.blur import tissue_mask
from polypwatch_training.data.augment import Scene
from polypwatch_training.data.outlines import bounds

_MARGIN = 0.2  # of the polyp, on each side: the seam runs through the mucosa around it
_WIDTH = (0.09, 0.4)  # of the host, margin included
_DARKEST = 50


def graft(host: Scene, donor: Scene, rng: Generator) -> Scene:
    """Blend one of the donor's polyps into the host's colours, if there is a place for it.

    A donor with no polyp gives a patch of mucosa, so that a seam is no sign of a polyp.
    """
    # Choose the donor's patch, with its margin.
    donor_size = np.array(donor.image.shape[1::-1])
    outline = rng.choice(donor.outlines) if len(donor.outlines) else None
    if outline is None:
        top_left = rng.uniform(0.2, 0.55, 2) * donor_size
        box = np.r_[top_left, top_left + donor_size / 4]
    else:
        box = bounds(outline)
    margin = _MARGIN * (box[2:] - box[:2])
    source = np.r_[box[:2] - margin, box[2:] + margin].round().astype(int)
    source_size = source[2:] - source[:2]
    if (source[:2] < 0).any() or (source[2:] > donor_size).any() or source_size.min() < 2:
        return host

    # Choose its size and place in the host, on lit mucosa that holds no polyp.
    side = len(host.image)
    longest = side * np.exp(rng.uniform(*np.log(_WIDTH)))
    size = np.maximum(source_size / source_size.max() * longest, 8).astype(int)
    corner = rng.integers(2, side - size - 2)
    place = np.r_[corner, corner + size]
    image = host.image.copy()
    wall = _inside(image, place)
    on_mucosa = wall.max(axis=2).min() >= _DARKEST and tissue_mask(wall).all()
    if not on_mucosa or iou(place[None], host.xyxy).any():
        return host

    # Poisson blending keeps the patch's relief and takes the wall's colour. Then fade it.
    patch = resize(_inside(donor.image, source), *size)
    middle = (size // 2).tolist()
    blended = cv2.seamlessClone(patch, wall.copy(), _full(patch), middle, cv2.NORMAL_CLONE)
    strength = rng.uniform(0.55, 1)
    wall[:] = cv2.addWeighted(blended, strength, wall, 1 - strength, 0)
    scene = host._replace(image=image)
    if outline is None:
        return scene
    return scene.with_polyp(corner + (outline - source[:2]) * size / source_size)


def _inside(image: Array, xyxy: Array) -> Array:
    return image[xyxy[1] : xyxy[3], xyxy[0] : xyxy[2]]


def _full(image: Array) -> Array:
    return np.full(image.shape[:2], 255, np.uint8)
