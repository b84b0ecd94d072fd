"""Paint the flat, granular, laterally spreading lesions that public data lacks."""

import cv2
import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from polypwatch.boxes import iou
from polypwatch.contract import Array
from polypwatch.picture.region import Rect
from polypwatch_training.data.augment import Scene
from polypwatch_training.data.outlines import bounds, ring, trace

_WIDTH = (0.3, 0.85)  # of the host
_DARKEST = 40
_DECOY_SHARE = 0.2
_ABSORBED = np.array([1.2, 1.2, 0.6])  # BGR: grooves are redder, and a pale lesion less red


def spread(host: Scene, rng: Generator) -> Scene:
    """Lay granules on the host's wall, in the host's light, if there is a place for them.

    Some hosts get a blurred patch and no box, or the network would take any blur for a lesion.
    """
    # Choose a place on lit wall that holds no polyp.
    side = len(host.image)
    shares = np.minimum(rng.uniform(*_WIDTH) * rng.uniform(0.7, 1.2, 2), 0.95)
    size = (shares * side).astype(int)
    corner = rng.integers(0, side - size + 1)
    place = Rect(*corner.tolist(), *size.tolist())
    image = host.image.copy()
    wall = place.crop(image)
    cover = _outline(place, rng) * (wall.max(axis=2) >= _DARKEST)
    if cover.mean() < 0.5 or iou(np.r_[corner, corner + size][None], host.xyxy).any():
        return host

    # A lesion hides most of the wall's vessels, and keeps its light.
    light = cv2.GaussianBlur(wall.astype(np.float32), (0, 0), side * rng.uniform(0.005, 0.015))
    painted = light + rng.uniform(0.1, 0.6) * (wall - light)
    is_lesion = rng.random() > _DECOY_SHARE
    if is_lesion:
        shade = _granules(place, side * rng.uniform(0.035, 0.11), rng) + rng.uniform(0, 0.2)
        painted = painted * np.exp(shade[..., None] * _ABSORBED)
    wall[:] = (wall + cover[..., None] * (painted - wall)).clip(0, 255)

    scene = host._replace(image=image)
    edge = corner + trace(cover > 0.5) + 0.5
    return scene.with_polyp(ring(bounds(edge), edge)) if is_lesion else scene


def _noise(place: Rect, cells: int, rng: Generator) -> Array:
    return cv2.resize(rng.normal(size=(cells, cells)), place[2:], interpolation=cv2.INTER_CUBIC)


def _outline(place: Rect, rng: Generator) -> Array:
    """A ragged ellipse with a soft edge, from 0 outside to 1 inside."""
    radius = np.hypot(np.linspace(-1, 1, place.width), np.linspace(-1, 1, place.height)[:, None])
    inside = 1 - radius + 0.1 * _noise(place, 7, rng)
    return np.asarray(np.clip(inside / rng.uniform(0.02, 0.15), 0, 1))


def _granules(place: Rect, width: float, rng: Generator) -> Array:
    """The log shading of low domes of about that width: Voronoi cells with broken grooves."""
    # Warp and slant the plane, so that no cell has straight sides.
    y, x = (
        axis + width * (0.3 * _noise(place, 4, rng) + 0.045 * _noise(place, 24, rng))
        for axis in np.indices((place.height, place.width))
    )
    seeds = rng.uniform(0, place[2:], (int(place.width * place.height / width**2) + 2, 2))
    squash = rng.uniform(0.55, 1.6)
    shear = rng.uniform(-0.6, 0.6)
    slant = np.array([[squash, 0], [shear, 1]])

    # A groove runs where the two nearest seeds are equally far.
    nearest, _ = KDTree(seeds @ slant).query(np.dstack([x, y]) @ slant, k=2)
    gap = (nearest[..., 1] - nearest[..., 0]) / width
    broken = np.clip(0.8 + 0.25 * _noise(place, 5, rng) + 0.22 * _noise(place, 20, rng), 0, 1.4)
    grooves = rng.uniform(0.25, 0.7) * broken * np.exp(-gap / rng.uniform(0.08, 0.25))

    # Light the domes from one side, add pits, and sharpen as a video processor does.
    relief = cv2.GaussianBlur(np.sqrt(gap), (0, 0), width / 10)
    lit = width * np.tensordot(rng.normal(0, 0.025, 2), np.gradient(relief), 1)
    pits = rng.uniform(0, 0.05) * _noise(place, place.width // 2, rng)
    shade = lit + pits + grooves.mean() - grooves
    return np.asarray(shade + rng.uniform(0, 1) * (shade - cv2.GaussianBlur(shade, (0, 0), 1.2)))
