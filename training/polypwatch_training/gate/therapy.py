"""Paint dye and instruments onto frames of the colon.

Few public frames show either, and a gate that never saw them takes them for the world outside.
"""

import cv2
import numpy as np
from numpy.random import Generator

from polypwatch.contract import Array
from polypwatch_training.gate.soiling import smooth_noise


def dye(image: Array, rng: Generator) -> Array:
    """Stain a square BGR image with indigo carmine, as one lifted patch or as a spray."""
    size = len(image)
    field = smooth_noise(size, 3, rng) + rng.uniform(0, 0.4) * smooth_noise(size, 10, rng)
    if rng.random() < 0.5:  # a spray pools in the dark grooves
        grey = image.mean(axis=2)
        field += (cv2.GaussianBlur(grey, (0, 0), size / 25) - grey) / 8
    cover = rng.uniform(0.15, 0.95)
    softness = rng.uniform(0.1, 1.2)
    alpha = np.clip((field - np.quantile(field, 1 - cover)) / softness + 0.5, 0, 1)[..., None]
    alpha *= rng.uniform(0.6, 1)
    blue = rng.uniform(0.6, 1.15)
    tint = blue * np.array([1, rng.uniform(0.75, 1.08), rng.uniform(0.15, 0.85)])
    stained = image.mean(axis=2, keepdims=True) * tint * 1.2
    return np.asarray(np.clip(image * (1 - alpha) + stained * alpha, 0, 255), np.uint8)


def instrument(image: Array, rng: Generator) -> Array:
    """Reach into a square BGR image from its lower edge with a catheter, and maybe a snare."""
    size = len(image)
    entry = size * np.array([rng.uniform(0.1, 0.9), 1.05])
    tip = size * rng.uniform(0.35, 0.7, 2)
    near = np.array([size * rng.uniform(0.06, 0.18), 0])  # half of its width, at each end
    far = near * rng.uniform(0.1, 0.4)
    outline = np.array([entry - near, tip - far, tip + far, entry + near], np.int32)
    colour = rng.uniform(140, 255) * rng.uniform(0.75, 1, 3)

    painted = image.copy()
    cv2.fillConvexPoly(painted, outline, colour.tolist(), cv2.LINE_AA)
    if rng.random() < 0.5:
        axes = (size * rng.uniform(0.08, 0.25, 2)).astype(int).tolist()
        centre = int(tip[0]), int(tip[1]) - axes[1]
        cv2.ellipse(painted, centre, axes, 0, 0, 360, [rng.uniform(20, 230)] * 3, 1, cv2.LINE_AA)
    opacity = rng.uniform(0.7, 1)
    return cv2.addWeighted(painted, opacity, image, 1 - opacity, 0)
