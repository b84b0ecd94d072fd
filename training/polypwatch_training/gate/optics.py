"""Show any picture as an endoscope might: masked, lit from the middle, tinted and out of focus."""

import cv2
import numpy as np
from numpy.random import Generator

from polypwatch.contract import Array
from polypwatch_training.data.augment import degrade, narrow_band, recolour


def through_any_scope(image: Array, rng: Generator, keep_colour: bool) -> Array:
    """Change a square BGR image. With `keep_colour`, stool can still be told from mucosa."""
    size = len(image)
    if not keep_colour:
        image = _under_any_light(image, rng)
        if rng.random() < 0.3:
            image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.005, 0.025) * size)
    image = degrade(recolour(image, rng, strength=0.8), rng)

    # x and y run from -1 to 1.
    y, x = np.ogrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j]
    light = np.ones((size, size))
    if rng.random() < 0.3:
        light -= rng.uniform(0.1, 0.4) * (x**2 + y**2)
    shape = rng.random()
    if shape < 0.4:
        light *= abs(x) + abs(y) < rng.uniform(1.45, 1.8)
    elif shape < 0.6:
        light *= x**2 + y**2 < rng.uniform(1, 1.4)
    return np.asarray(image * light[..., None], np.uint8)


def _under_any_light(image: Array, rng: Generator) -> Array:
    chance = rng.random()
    if chance < 0.12:
        return narrow_band(image)
    if chance < 0.2:
        return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
    if chance < 0.5:  # as warm as skin, which is what a scope sees most of outside the body
        return cv2.transform(image, np.diag([rng.uniform(0.5, 0.8), rng.uniform(0.7, 0.9), 1.1]))
    return image
