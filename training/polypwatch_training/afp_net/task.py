"""What the detector is trained on."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from polypwatch_training.afp_net.assignment import Grid, Targets, assign
from polypwatch_training.afp_net.loss import detection_loss
from polypwatch_training.afp_net.network import AfpNet
from polypwatch_training.data.augment import Scene, another_scope, load_scene, mosaic, reframe
from polypwatch_training.data.manifest import Frame
from polypwatch_training.data.sampling import Pool
from polypwatch_training.fitting import Task
from polypwatch_training.recipe import DetectorRecipe

NEGATIVE_SHARE = 0.27
MOSAIC_SHARE = 0.15


def batch_targets(scenes: Sequence[Scene], grid: Grid, recipe: DetectorRecipe) -> Targets:
    each = [
        assign(
            grid,
            torch.tensor(scene.xyxy / recipe.size, dtype=torch.float32),
            torch.tensor(scene.labels),
            recipe.cosine_projection,
        )
        for scene in scenes
    ]
    return Targets(*map(torch.stack, zip(*each, strict=True)))


def detector_task(
    network: AfpNet, recipe: DetectorRecipe, frames: Sequence[Frame], classes: Sequence[str]
) -> Task:
    boxed = [frame for frame in frames if frame.is_boxed]
    polyps = Pool([frame for frame in boxed if frame.boxes], "frames with a boxed polyp")
    normals = Pool([frame for frame in boxed if not frame.boxes], "polyp-free frames")

    def draw(rng: Generator) -> Scene:
        pool = normals if rng.random() < NEGATIVE_SHARE else polyps
        return load_scene(pool.draw(rng), classes)

    def make_scene(rng: Generator) -> Scene:
        if rng.random() < MOSAIC_SHARE:
            return mosaic([draw(rng) for _ in range(4)], recipe.size, rng)
        return reframe(draw(rng), recipe.size, recipe.size, (0.85, 1.5), rng)

    def make_batch(rng: Generator) -> tuple[Tensor, Targets]:
        scenes = [another_scope(make_scene(rng), rng) for _ in range(recipe.batch_size)]
        images = torch.from_numpy(np.stack([scene.image for scene in scenes]))
        return images, batch_targets(scenes, network.grid, recipe)

    def loss(batch: tuple[Tensor, Targets]) -> Tensor:
        images, targets = batch
        return detection_loss(network.predict(images), targets, network.own_grid, recipe)

    return Task("afp_net", network, recipe, make_batch, loss)
