"""Paint the flat, spreading lesions that public data lacks: a polyp's surface without its shape."""

import cv2
import numpy as np
from numpy.random import Generator

from polypwatch.boxes import areas, iou
from polypwatch.contract import Array
from polypwatch.imaging import resize
from polypwatch.picture import Rect
from polypwatch_training.data.augment import NO_LABEL, Scene

_WIDTH = (0.3, 0.85)  # of the host
_DARKEST = 60
_PLAIN = 0.045  # a surface with less contrast would pass for a blur, so it is given granules
_PALER = np.array([1, 1, 0.4])


def spread(host: Scene, donor: Scene, rng: Generator) -> Scene:
    """Lay the surface of the donor's largest polyp on the host's wall, in the host's light.

    A donor with no polyp gives its mucosa, so that an edge is no sign of a polyp.
    """
    side, has_polyp = len(host.image), len(donor.xyxy) > 0
    size = (np.minimum(rng.uniform(*_WIDTH) * rng.uniform(0.7, 1.2, 2), 0.95) * side).astype(int)
    corner = rng.integers(0, side - size + 1)
    place, image = Rect(*corner.tolist(), *size.tolist()), host.image.copy()
    under, surface = place.crop(image), _surface(donor)
    cover = _outline(place, rng) * (under.max(axis=2) >= _DARKEST)
    is_taken = iou(np.r_[corner, corner + size][None], host.xyxy).any()
    if is_taken or cover.mean() < 0.55 or not surface.size or surface.max(axis=2).min() < 20:
        return host
    surface = resize(surface, *size).astype(np.float32) + 8
    pattern = surface / cv2.GaussianBlur(surface, (0, 0), size.min() / 10)
    if has_polyp:
        if np.median(abs(pattern - 1)) < _PLAIN or rng.random() < 0.4:
            pattern = pattern * _granules(place, side * rng.uniform(0.035, 0.12), rng)
        pattern = pattern * np.exp(rng.uniform(-0.1, 0.22) * _PALER)
    light = cv2.GaussianBlur(under.astype(np.float32), (0, 0), side / 60)
    under[:] = (under + cover[..., None] * (light * pattern - under)).clip(0, 255)
    if not has_polyp:
        return host._replace(image=image)
    x, y, width, height = cv2.boundingRect((cover > 0.5).astype(np.uint8))
    box = np.tile(corner + np.array([x, y]), 2) + np.array([0, 0, width, height])
    return Scene(image, np.r_[host.xyxy, [box]], np.r_[host.labels, NO_LABEL])


def _surface(donor: Scene) -> Array:
    whole = np.r_[0, 0, donor.image.shape[1::-1]]
    box = donor.xyxy[areas(donor.xyxy).argmax()] if len(donor.xyxy) else whole
    x1, y1, x2, y2 = (box + 0.16 * np.r_[box[2:] - box[:2], box[:2] - box[2:]]).clip(0).astype(int)
    return donor.image[y1:y2, x1:x2]


def _noise(place: Rect, cells: int, rng: Generator) -> Array:
    return cv2.resize(rng.normal(size=(cells, cells)), place[2:], interpolation=cv2.INTER_CUBIC)


def _outline(place: Rect, rng: Generator) -> Array:
    """A ragged ellipse with a soft edge, from 0 outside to 1 inside."""
    radius = np.hypot(np.linspace(-1, 1, place.width), np.linspace(-1, 1, place.height)[:, None])
    inside = 0.95 - radius + 0.08 * _noise(place, 7, rng)
    return np.asarray(np.clip(inside / rng.uniform(0.02, 0.12), 0, 1))


def _granules(place: Rect, width: float, rng: Generator) -> Array:
    """The shading of low domes of about that width: Voronoi cells, with broken grooves between."""
    count, squash = int(place.width * place.height / width**2) + 2, rng.uniform(0.6, 1.6)
    y, x = (axis + 0.12 * width * _noise(place, 14, rng) for axis in np.indices(place[:1:-1]))
    seeds = rng.uniform(0, place[2:], (count, 2))
    distances = np.hypot(squash * (x[..., None] - seeds[:, 0]), y[..., None] - seeds[:, 1])
    nearest = np.partition(distances, 1, axis=2)
    gap = (nearest[..., 1] - nearest[..., 0]) / width
    depth = rng.uniform(0.12, 0.4) * np.clip(0.8 + 0.45 * _noise(place, 9, rng), 0, 1.4)
    grooves = depth * np.exp(-gap / rng.uniform(0.08, 0.25))
    relief = cv2.GaussianBlur(np.sqrt(gap), (0, 0), width / 10)
    lit = width * np.tensordot(rng.normal(0, 0.03, 2), np.gradient(relief), 1)
    return np.asarray(
        np.exp(lit[..., None] - (grooves - grooves.mean())[..., None] * (1.2, 1.2, 0.7))
    )
