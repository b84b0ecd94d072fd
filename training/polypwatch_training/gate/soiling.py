"""Paint stool, foam and water onto clean frames, because real examples are few."""

import cv2
import numpy as np
from numpy.random import Generator

from polypwatch.contract import Array


def soil(image: Array, rng: Generator, cover: float) -> Array:
    """Cover about the share `cover` of a square BGR image, lit as the tissue beneath was lit."""
    size = len(image)
    field = smooth_noise(size, 4, rng) + 0.3 * smooth_noise(size, 12, rng)
    softness = rng.uniform(0.05, 0.6)
    alpha = np.clip((field - np.quantile(field, 1 - cover)) / softness + 0.5, 0, 1)[..., None]
    paint = (_stool, _stool, _foam, _water)[rng.integers(4)](image, rng)
    light = cv2.GaussianBlur(image.max(axis=2), (0, 0), size / 12)[..., None] / 200
    alpha *= image.max(axis=2, keepdims=True) > 20  # not on the black border
    return np.asarray(np.clip(image * (1 - alpha) + paint * light * alpha, 0, 255), np.uint8)


def smooth_noise(size: int, cells: int, rng: Generator) -> Array:
    """A square of `size` px with about `cells` ups and downs a side, and a deviation near 1."""
    coarse = rng.normal(size=(cells, cells)).astype(np.float32)
    return cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC)


def _stool(image: Array, rng: Generator) -> Array:
    size = len(image)
    red = rng.uniform(110, 225)
    colour = red * np.array([rng.uniform(0.02, 0.35), rng.uniform(0.58, 0.9), 1])
    lumps = smooth_noise(size, 8, rng) + rng.uniform(0, 1) * smooth_noise(size, 32, rng)
    clarity = rng.uniform(0, 0.35)  # liquid stool lets the wall shine through
    return np.asarray((1 - clarity) * colour * (1 + 0.12 * lumps[..., None]) + clarity * image)


def _foam(image: Array, rng: Generator) -> Array:
    size = len(image)
    tint = np.array([rng.uniform(40, 200), rng.uniform(170, 210), 220])
    foam = (0.55 * image + 0.4 * tint).astype(np.uint8)
    for _ in range(rng.integers(150, 500)):
        x, y = rng.integers(size, size=2).tolist()
        radius = 1 + int(rng.exponential(size / 70))
        cv2.circle(foam, (x, y), radius, (tint * rng.uniform(0.5, 1.1)).tolist(), 1, cv2.LINE_AA)
        foam[y, x] = 255
    return np.asarray(foam)


def _water(image: Array, rng: Generator) -> Array:
    size = len(image)
    y, x = np.indices((size, size), np.float32)
    ripple = [smooth_noise(size, 10, rng) * size / 25 for _ in range(2)]
    bent = cv2.remap(
        image, x + ripple[0], y + ripple[1], cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT
    )
    glints = np.clip(smooth_noise(size, 16, rng) - 1, 0, 1)[..., None]
    haze = rng.uniform(0.2, 0.55)
    return np.asarray(
        (1 - haze) * cv2.GaussianBlur(bent, (0, 0), size / 70) + 190 * (haze + glints)
    )
