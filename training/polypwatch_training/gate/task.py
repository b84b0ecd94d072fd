"""What the gate is trained on: clear views, soiled ones, and views outside the body."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from polypwatch.contract import Array
from polypwatch_training.data.sampling import Pool
from polypwatch_training.fitting import Task
from polypwatch_training.gate.network import SOILED, Gate
from polypwatch_training.gate.optics import through_any_scope
from polypwatch_training.gate.phantoms import phantom
from polypwatch_training.gate.soiling import soil
from polypwatch_training.gate.therapy import dye, instrument
from polypwatch_training.recipe import GateRecipe
from polypwatch_training.scenes.frames import FrameBank, TrainingSet
from polypwatch_training.scenes.geometry import warp, window
from polypwatch_training.scenes.randomness import Randomness
from polypwatch_training.scenes.scene import as_views

UNKNOWN = math.nan

# Of the clear and the unlabelled views.
_DYE_SHARE = 0.2
_INSTRUMENT_SHARE = 0.12
# Of the unlabelled views.
_PHANTOM_SHARE = 0.2
_BLACK_SHARE = 0.05  # a room sends a black square when it has no picture


class _Kind(NamedTuple):
    """One kind of example."""

    share: float
    """Of a batch."""
    pool: Pool
    closest_zoom: float
    soiled: float
    outside: float
    paint: Callable[[Array, Generator], Array] = lambda image, _: image
    """Adds what public frames lack to a square BGR image."""


def _kinds(recipe: GateRecipe, data: TrainingSet) -> list[_Kind]:
    """Those for which there are frames."""
    frames = data.frames
    # A frame in which a polyp can be seen is worth analysing, however dirty it is.
    with_polyp = Pool(frames, lambda frame: frame.has_polyp and not frame.is_outside)
    clear = Pool(frames, lambda frame: frame.is_obscured is False)
    soiled = Pool(frames, lambda frame: frame.is_obscured and not frame.has_polyp)
    inside = Pool(frames, lambda frame: not frame.is_outside)
    outside = Pool(frames, lambda frame: frame.is_outside)
    painted = recipe.painted_share if soiled else 1

    def paint_clear(image: Array, rng: Generator) -> Array:
        image = _during_therapy(image, rng)
        has_speck = rng.random() < recipe.painted_share / 2  # which hides nothing
        return soil(image, rng, cover=rng.uniform(0.01, 0.08)) if has_speck else image

    def paint_soiled(image: Array, rng: Generator) -> Array:
        return soil(image, rng, cover=rng.uniform(0.35, 0.9))

    kinds = [
        _Kind(0.19, with_polyp, 1.4, soiled=0, outside=0, paint=paint_clear),
        _Kind(0.19, clear, 1.4, soiled=0, outside=0, paint=paint_clear),
        _Kind(0.25 * (1 - painted), soiled, 1.4, soiled=1, outside=0),
        _Kind(0.25 * painted, clear or with_polyp, 1.4, soiled=1, outside=0, paint=paint_soiled),
        _Kind(0.12, inside, 2.5, soiled=UNKNOWN, outside=0, paint=_anything_inside),
        _Kind(0.25, outside, 2.5, soiled=UNKNOWN, outside=1),
    ]
    return [kind for kind in kinds if kind.pool]


def _during_therapy(image: Array, rng: Generator) -> Array:
    if rng.random() < _DYE_SHARE:
        image = dye(image, rng)
    return instrument(image, rng) if rng.random() < _INSTRUMENT_SHARE else image


def _anything_inside(image: Array, rng: Generator) -> Array:
    chance = rng.random()
    if chance < _PHANTOM_SHARE:
        return phantom(len(image), rng)
    return np.zeros_like(image) if chance > 1 - _BLACK_SHARE else _during_therapy(image, rng)


def gate_task(network: Gate, recipe: GateRecipe, data: TrainingSet) -> Task:
    data = data._replace(frames=[frame for frame in data.frames if not frame.is_crop])
    bank = FrameBank(data, recipe.size)
    kinds = _kinds(recipe, data)
    shares = np.array([kind.share for kind in kinds])

    def examples(kind: _Kind, count: int, random: Randomness) -> list[Array]:
        scenes = bank.take(kind.pool.draw(count, random.rng), random.device)
        grid = window(count, recipe.size, (0.95, kind.closest_zoom), 0, random)
        views = as_views(warp(scenes, grid).images).byte().contiguous().cpu().numpy()
        return [kind.paint(view, random.rng) for view in views]

    def make_batch(random: Randomness, _: float) -> tuple[Tensor, Tensor]:
        views = []
        answers = []
        counts = random.rng.multinomial(recipe.batch_size, shares / shares.sum())
        for kind, count in zip(kinds, counts, strict=True):
            views += examples(kind, count, random) if count else []
            answers += [(kind.soiled, kind.outside)] * count
        # Every kind gets the same masks and insets, or the gate would learn to tell by them.
        images = random.tensor(np.stack(views)).permute(0, 3, 1, 2)
        targets = random.tensor(answers)
        return as_views(through_any_scope(images, ~targets[:, SOILED].isnan(), random)), targets

    def loss(batch: tuple[Tensor, Tensor]) -> Tensor:
        views, targets = batch
        known = ~targets.isnan()
        return F.binary_cross_entropy_with_logits(network.logits(views)[known], targets[known])

    return Task("gate", network, recipe, make_batch, loss)
