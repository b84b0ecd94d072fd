"""Generated mucosa, as a simulator or an integrator's test pattern shows it.

Such a picture is as unlike real tissue as a photograph is, but it is meant to be searched.
"""

import cv2
import numpy as np
from numpy.random import Generator

from polypwatch.contract import Array
from polypwatch_training.gate.soiling import smooth_noise


def phantom(size: int, rng: Generator) -> Array:
    """A square BGR picture of a mottled pink wall, with up to two plain bumps."""
    red = rng.uniform(140, 235)
    green = red * rng.uniform(0.4, 0.7)
    colour = np.array([green * rng.uniform(0.6, 1.05), green, red])
    coarse = smooth_noise(size, int(rng.integers(3, 24)), rng) * rng.uniform(4, 28)
    fine = smooth_noise(size, size, rng) * rng.uniform(0, 6)
    image: Array = np.clip(colour + (coarse + fine)[..., None], 0, 255).astype(np.uint8)
    for _ in range(rng.integers(3)):
        centre = (size * rng.uniform(0.2, 0.8, 2)).astype(int).tolist()
        axes = (size * rng.uniform(0.06, 0.22) * rng.uniform(0.75, 1, 2)).astype(int).tolist()
        shade = colour * rng.uniform(0.7, 1.3) * rng.uniform(0.85, 1.15, 3)
        cv2.ellipse(image, centre, axes, 0, 0, 360, shade.tolist(), cv2.FILLED, cv2.LINE_AA)
    return image
