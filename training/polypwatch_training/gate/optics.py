"""Show any picture as an endoscope might: masked, lit from the middle, tinted and out of focus."""

import numpy as np
import torch
from torch import Tensor

from polypwatch.contract import Array
from polypwatch_training.scenes.appearance import (
    NARROW_BAND,
    add_inset,
    blur,
    degrade,
    mix_channels,
    recolour,
)
from polypwatch_training.scenes.geometry import positions
from polypwatch_training.scenes.randomness import Randomness


def through_any_scope(images: Tensor, keep_colour: Tensor, random: Randomness) -> Tensor:
    """Change `[batch, 3, size, size]`. Under `keep_colour`, stool can still be told from mucosa."""
    count, _, size, _ = images.shape
    lights = random.tensor([_any_light(random.rng) for _ in range(count)])
    strange = mix_channels(images, lights).clamp(0, 255)
    defocus = random.uniform(0.5, 2.5, count, 1, 1)
    is_defocused = random.chance(0.3, count, 1, 1, 1)
    strange = torch.where(is_defocused, blur(strange, defocus, defocus, random), strange)
    images = torch.where(keep_colour.view(-1, 1, 1, 1), images, strange)
    images = degrade(recolour(images, 0.8, random), 1, random)

    # The light falls off towards the rim, and the mask is an octagon, a circle or the whole frame.
    x, y = positions(size, random.device).abs().unbind(dim=2)
    fall = random.uniform(0.1, 0.4, count, 1, 1, 1) * random.chance(0.3, count, 1, 1, 1)
    shape = random.uniform(0, 1, count, 1, 1, 1)
    octagon = x + y < random.uniform(1.45, 1.8, count, 1, 1, 1)
    circle = x**2 + y**2 < random.uniform(1, 1.4, count, 1, 1, 1)
    mask = torch.where(shape < 0.4, octagon, circle) | (shape > 0.6)
    return add_inset(images * (1 - fall * (x**2 + y**2)) * mask, must_show=None, random=random)


def _any_light(rng: np.random.Generator) -> Array:
    """A matrix that mixes blue, green and red."""
    chance = rng.random()
    if chance < 0.12:
        return NARROW_BAND
    if chance < 0.2:
        return np.full((3, 3), 1 / 3)
    if chance < 0.5:  # as warm as skin, which is what a scope sees most of outside the body
        return np.diag([rng.uniform(0.5, 0.8), rng.uniform(0.7, 0.9), 1.1])
    return np.eye(3)
