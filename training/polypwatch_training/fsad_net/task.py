"""What FSAD-Net is trained on: batches that are half polyps."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from polypwatch_training.data.manifest import Frame
from polypwatch_training.fitting import Task
from polypwatch_training.fsad_net.infomax import DeepInfoMax
from polypwatch_training.fsad_net.network import FsadNet, deviation_loss
from polypwatch_training.recipe import FsadRecipe, Phase
from polypwatch_training.scenes.frames import Batch, SceneMaker, TrainingSet
from polypwatch_training.scenes.randomness import Randomness
from polypwatch_training.scenes.scene import Scenes, as_views

# With the unboxed polyp frames and the grafts, this makes about half of a batch polyps.
NORMAL_SHARE = 0.58
UNBOXED_SHARE = 0.12
_CELL_WEIGHT = 10.0


def fsad_tasks(network: FsadNet, recipe: FsadRecipe, data: TrainingSet) -> Iterator[Task]:
    """Deep InfoMax if the recipe asks for it, then the score. Fit each before taking the next."""
    normals = [frame for frame in data.frames if frame.has_polyp is False or frame.is_outside]
    if recipe.infomax_steps:
        yield _infomax_task(network, recipe, data._replace(frames=normals))

    frames = [*normals, *_polyp_frames(data.frames, recipe.polyp_frames)]
    scenes = SceneMaker(data._replace(frames=frames), recipe.size, NORMAL_SHARE, UNBOXED_SHARE)

    def make_batch(random: Randomness, progress: float) -> Batch:
        return scenes.batch(recipe.batch_size, recipe.phase_at(progress), random)

    def loss(batch: Batch) -> Tensor:
        views = as_views(batch.scenes.images)
        if recipe.infomax_steps:  # which has trained the encoder, so it is frozen now
            with torch.no_grad():
                embedding, local = network.encoder.eval()(views)
        else:
            embedding, local = network.encoder(views)
        _, in_view = batch.scenes.boxes()
        is_polyp = in_view.any(dim=1)
        is_polyp[batch.boxed :] = True
        total = deviation_loss(network.score(embedding)[:, 0].float(), is_polyp)
        if network.locates:
            # Boxes teach one channel where the polyp is, which no camera can give away.
            logits = local[: batch.boxed, :1].float()
            cells = _polyp_cells(batch.scenes.first(batch.boxed), logits.shape[-1])
            total = total + _CELL_WEIGHT * F.binary_cross_entropy_with_logits(logits, cells)
        return total

    yield Task("fsad_net", network, recipe, make_batch, loss)


def _infomax_task(network: FsadNet, recipe: FsadRecipe, normals: TrainingSet) -> Task:
    scenes = SceneMaker(normals, recipe.size, normal_share=1, unboxed_share=0)

    def make_batch(random: Randomness, _: float) -> Tensor:
        return as_views(scenes.batch(recipe.batch_size, Phase(), random).scenes.images)

    infomax = DeepInfoMax(network.encoder)
    return Task("infomax", infomax, recipe.replace(steps=recipe.infomax_steps), make_batch, infomax)


def _polyp_frames(frames: Sequence[Frame], limit: int | None) -> list[Frame]:
    with_polyp = [frame for frame in frames if frame.has_polyp]
    chosen = np.random.default_rng(0).permutation(len(with_polyp))[:limit]
    return [with_polyp[index] for index in chosen]


def _polyp_cells(scenes: Scenes, side: int) -> Tensor:
    """1 for the cells that are at least half as full of polyp as any cell next to them."""
    cover = scenes.cover(side)
    fullest = F.max_pool2d(cover, 3, stride=1, padding=1)
    return ((cover > 0) & (cover >= fullest / 2)).float()
