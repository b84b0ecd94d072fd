"""What the gate is trained on: clear views, soiled ones, and views outside the body."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from polypwatch.contract import Array
from polypwatch_training.data.augment import Scene, add_inset, flip, load_scene, reframe
from polypwatch_training.data.manifest import Frame
from polypwatch_training.data.sampling import Pool
from polypwatch_training.fitting import Task
from polypwatch_training.gate.network import Gate
from polypwatch_training.gate.optics import through_any_scope
from polypwatch_training.gate.phantoms import phantom
from polypwatch_training.gate.soiling import soil
from polypwatch_training.gate.therapy import dye, instrument
from polypwatch_training.recipe import GateRecipe

UNKNOWN = math.nan
Example = tuple[Array, tuple[float, float]]
"""A view, and its targets for soiled and for outside."""

# Of the clear and the unlabelled views.
_DYE_SHARE = 0.2
_INSTRUMENT_SHARE = 0.12
# Of the unlabelled views.
_PHANTOM_SHARE = 0.2
_BLACK_SHARE = 0.05  # a room sends a black square when it has no picture


class _Examples:
    """Draws each kind of example from the frames of a training split."""

    def __init__(self, recipe: GateRecipe, frames: Sequence[Frame]) -> None:
        self._recipe = recipe
        inside = [frame for frame in frames if not frame.is_outside and not frame.is_crop]
        # A frame in which a polyp can be seen is worth analysing, however dirty it is.
        with_polyp = [frame for frame in inside if frame.has_polyp]
        labelled_clear = [frame for frame in inside if frame.is_obscured is False]
        soiled = [frame for frame in inside if frame.is_obscured and not frame.has_polyp]
        outside = [frame for frame in frames if frame.is_outside]
        self._clear = [
            Pool(with_polyp or labelled_clear, "clear frames"),
            Pool(labelled_clear or with_polyp, "clear frames"),
        ]
        self._inside = Pool(inside, "frames from inside the body")
        self._soiled = Pool(soiled, "soiled frames") if soiled else None
        self._outside = Pool(outside, "frames from outside the body") if outside else None

    def clear(self, rng: Generator) -> Example:
        image = _during_therapy(self._view(self._clear[rng.integers(2)], rng), rng)
        if rng.random() < self._recipe.painted_share / 2:
            image = soil(image, rng, cover=rng.uniform(0.01, 0.08))  # a speck hides nothing
        return image, (0, 0)

    def soiled(self, rng: Generator) -> Example:
        if self._soiled and rng.random() >= self._recipe.painted_share:
            return self._view(self._soiled, rng), (1, 0)
        image = self._view(self._clear[rng.integers(2)], rng)
        return soil(image, rng, cover=rng.uniform(0.35, 0.9)), (1, 0)

    def inside(self, rng: Generator) -> Example:
        """Any view of the colon, blurred and unlabelled ones among them."""
        if rng.random() < _PHANTOM_SHARE:
            return phantom(self._recipe.size, rng), (UNKNOWN, 0)
        image = _during_therapy(self._view(self._inside, rng, zoom=(0.9, 2.5)), rng)
        if rng.random() < _BLACK_SHARE:
            image[:] = 0
        return image, (UNKNOWN, 0)

    def outside(self, rng: Generator) -> Example:
        if self._outside is None:
            return self.clear(rng)
        return self._view(self._outside, rng, zoom=(0.95, 2.5)), (UNKNOWN, 1)

    def _view(self, pool: Pool, rng: Generator, zoom: tuple[float, float] = (0.95, 1.4)) -> Array:
        size = self._recipe.size
        return reframe(load_scene(pool.draw(rng)), size, size, zoom, rng).image


def _during_therapy(image: Array, rng: Generator) -> Array:
    if rng.random() < _DYE_SHARE:
        image = dye(image, rng)
    return instrument(image, rng) if rng.random() < _INSTRUMENT_SHARE else image


def gate_task(network: Gate, recipe: GateRecipe, frames: Sequence[Frame]) -> Task:
    examples = _Examples(recipe, frames)
    kinds: list[Callable[[Generator], Example]] = [
        *(examples.clear, examples.soiled, examples.outside, examples.clear),
        *(examples.inside, examples.soiled, examples.outside, examples.clear),
    ]

    def make_batch(rng: Generator) -> tuple[Tensor, Tensor]:
        images = []
        targets = []
        for index in range(recipe.batch_size):
            image, (soiled, outside) = kinds[index % len(kinds)](rng)
            # Every kind gets the same masks and insets, or the gate would learn to tell by them.
            image = through_any_scope(image, rng, keep_colour=not math.isnan(soiled))
            images.append(flip(add_inset(Scene(image), rng), rng).image)
            targets.append((soiled, outside))
        return torch.from_numpy(np.stack(images)), torch.tensor(targets, dtype=torch.float32)

    def loss(batch: tuple[Tensor, Tensor]) -> Tensor:
        images, targets = batch
        known = ~targets.isnan()
        return F.binary_cross_entropy_with_logits(network.logits(images)[known], targets[known])

    return Task("gate", network, recipe, make_batch, loss)
