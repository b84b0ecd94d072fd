"""What the gate is trained on: the few real obscured frames, and many painted ones."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from polypwatch.contract import Array
from polypwatch_training.data.augment import add_inset, degrade, flip, load_scene, recolour, reframe
from polypwatch_training.data.manifest import Frame
from polypwatch_training.data.sampling import Pool
from polypwatch_training.fitting import Task
from polypwatch_training.gate.network import Gate
from polypwatch_training.gate.soiling import soil
from polypwatch_training.recipe import GateRecipe


def gate_task(network: Gate, recipe: GateRecipe, frames: Sequence[Frame]) -> Task:
    # A frame in which a polyp can be seen is worth analysing, unless it is labelled otherwise.
    clear = Pool(
        [f for f in frames if f.is_obscured is False or (f.has_polyp and not f.quality)],
        "clear frames",
    )
    labelled = [frame for frame in frames if frame.is_obscured is False]
    clear_pools = [clear, Pool(labelled, "") if labelled else clear]
    real = [frame for frame in frames if frame.is_obscured]
    obscured = Pool(real, "") if real else None

    def example(rng: Generator, is_obscured: bool) -> Array:
        use_real = is_obscured and rng.random() < 1 - recipe.painted_share
        pool = obscured if obscured and use_real else clear_pools[rng.integers(2)]
        scene = reframe(load_scene(pool.draw(rng)), recipe.size, recipe.size, (0.95, 1.4), rng)
        image = scene.image
        if is_obscured and pool is not obscured:
            image = soil(image, rng, cover=rng.uniform(0.35, 0.9))
        elif not is_obscured and rng.random() < recipe.painted_share / 2:
            image = soil(image, rng, cover=rng.uniform(0.01, 0.08))  # a speck hides nothing
        image = degrade(recolour(image, rng, strength=0.6), rng, strength=0.5)
        return flip(add_inset(scene._replace(image=image), rng), rng).image

    def make_batch(rng: Generator) -> tuple[Tensor, Tensor]:
        labels = np.arange(recipe.batch_size) % 3 == 0
        images = np.stack([example(rng, bool(label)) for label in labels])
        return torch.from_numpy(images), torch.from_numpy(labels).float()

    def loss(batch: tuple[Tensor, Tensor]) -> Tensor:
        images, labels = batch
        return F.binary_cross_entropy_with_logits(network.logits(images)[:, 0], labels)

    return Task("gate", network, recipe, make_batch, loss)
