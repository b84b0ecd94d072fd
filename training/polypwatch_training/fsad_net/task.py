"""What FSAD-Net is trained on: batches that are half polyps."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from polypwatch.contract import Array
from polypwatch_training.afp_net.grafting import graft
from polypwatch_training.data.augment import Scene, another_scope, load_scene, reframe
from polypwatch_training.data.manifest import Frame
from polypwatch_training.data.sampling import Pool
from polypwatch_training.fitting import Task
from polypwatch_training.fsad_net.infomax import DeepInfoMax
from polypwatch_training.fsad_net.network import FsadNet, deviation_loss
from polypwatch_training.recipe import FsadRecipe

_UNKNOWN = -1.0  # in the cells of a polyp frame that has no boxes
_CELL_WEIGHT = 10.0
_GRAFT_SHARE = 0.25


class _Batch(NamedTuple):
    images: Tensor  # [batch, size, size, 3]
    is_polyp: Tensor  # [batch]
    cells: Tensor  # [batch, side, side], 1 on a polyp


class _Examples:
    def __init__(self, network: FsadNet, recipe: FsadRecipe, frames: Sequence[Frame]) -> None:
        self._recipe = recipe
        self._grafts = network.locates
        self._side = network.encoder.backbone.sides[-1]
        with_polyp = [frame for frame in frames if frame.has_polyp]
        if recipe.polyp_frames:
            chosen = np.random.default_rng(0).permutation(len(with_polyp))[: recipe.polyp_frames]
            with_polyp = [with_polyp[index] for index in chosen]
        self._normals = Pool([f for f in frames if f.has_polyp is False], "polyp-free frames")
        # A source that has both kinds cannot be told by its camera, so it is drawn from more often.
        sources = {frame.source for frame in self._normals.frames}
        paired = [frame for frame in with_polyp if frame.source in sources]
        everything = Pool(with_polyp, "polyp frames")
        self._polyps = [everything, everything, Pool(paired or with_polyp, "polyp frames")]

    def normal_batch(self, rng: Generator) -> Tensor:
        scenes = [self._scene(self._normals.draw(rng), rng) for _ in range(self._recipe.batch_size)]
        return torch.from_numpy(np.stack([scene.image for scene in scenes]))

    def mixed_batch(self, rng: Generator) -> _Batch:
        pools = [
            self._polyps[rng.integers(len(self._polyps))] if index % 2 else self._normals
            for index in range(self._recipe.batch_size)
        ]
        images, is_polyp, cells = zip(*(self._example(pool, rng) for pool in pools), strict=True)
        return _Batch(
            images=torch.from_numpy(np.stack(images)),
            is_polyp=torch.tensor(is_polyp),
            cells=torch.from_numpy(np.stack(cells)).float(),
        )

    def _example(self, pool: Pool, rng: Generator) -> tuple[Array, bool, Array]:
        frame = pool.draw(rng)
        donor = None
        if self._grafts and frame.is_boxed and rng.random() < _GRAFT_SHARE:
            donor = frame
            frame = self._normals.draw(rng)
        scene = self._scene(frame, rng, donor)
        if frame.is_boxed:
            return scene.image, len(scene.xyxy) > 0, _polyp_cells(scene, self._side)
        return scene.image, bool(frame.has_polyp), np.full((self._side, self._side), _UNKNOWN)

    def _scene(self, frame: Frame, rng: Generator, donor: Frame | None = None) -> Scene:
        zoom = (0.9, 1.4) if frame.is_boxed else (0.85, 1.05)  # never crop an unboxed polyp away
        scene = reframe(load_scene(frame), self._recipe.size, self._recipe.size, zoom, rng)
        if donor:
            scene = graft(scene, load_scene(donor), rng)
        return another_scope(scene, rng)


def fsad_tasks(network: FsadNet, recipe: FsadRecipe, frames: Sequence[Frame]) -> Iterator[Task]:
    """Deep InfoMax if the recipe asks for it, then the score. Fit each before taking the next."""
    examples = _Examples(network, recipe, frames)

    def loss(batch: _Batch) -> Tensor:
        if recipe.infomax_steps:  # which has trained the encoder, so it is frozen now
            with torch.no_grad():
                embedding, local = network.encoder.eval()(batch.images)
        else:
            embedding, local = network.encoder(batch.images)
        total = deviation_loss(network.score(embedding)[:, 0].float(), batch.is_polyp)
        known = batch.cells != _UNKNOWN
        if network.locates and known.any():
            # Boxes teach one channel where the polyp is, which no camera can give away.
            logits = local[:, 0].float()[known]
            where = F.binary_cross_entropy_with_logits(logits, batch.cells[known])
            total = total + _CELL_WEIGHT * where
        return total

    if recipe.infomax_steps:
        infomax = DeepInfoMax(network.encoder)
        schedule = recipe.replace(steps=recipe.infomax_steps)
        yield Task("infomax", infomax, schedule, examples.normal_batch, infomax)
    yield Task("fsad_net", network, recipe, examples.mixed_batch, loss)


def _polyp_cells(scene: Scene, side: int) -> Array:
    """1 for each cell of the encoder's map that the middle half of a box touches."""
    cells = np.zeros((side, side))
    for box in scene.xyxy * side / len(scene.image):
        inset = (box[2:] - box[:2]) / 4
        left, top = np.floor(box[:2] + inset).astype(int)
        right, bottom = np.ceil(box[2:] - inset).astype(int)
        cells[top:bottom, left:right] = 1
    return cells
