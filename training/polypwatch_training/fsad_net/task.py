"""What FSAD-Net is trained on: batches that are half polyps."""

from collections.abc import Iterator, Sequence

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

_UNKNOWN = -1.0
_CELL_WEIGHT = 10.0
_GRAFT_SHARE = 0.25
Batch = tuple[Tensor, Tensor, Tensor]


def fsad_tasks(network: FsadNet, recipe: FsadRecipe, frames: Sequence[Frame]) -> Iterator[Task]:
    """Deep InfoMax if the recipe asks for it, then the score. Fit each before taking the next."""
    with_polyp = [frame for frame in frames if frame.has_polyp]
    if recipe.polyp_frames:
        chosen = np.random.default_rng(0).permutation(len(with_polyp))[: recipe.polyp_frames]
        with_polyp = [with_polyp[index] for index in chosen]
    normals = Pool([frame for frame in frames if frame.has_polyp is False], "polyp-free frames")
    # A source that has both kinds cannot be told by its camera, so it is drawn from more often.
    sources = {frame.source for frame in normals.frames}
    paired = [frame for frame in with_polyp if frame.source in sources]
    polyps = [Pool(pool or with_polyp, "polyp frames") for pool in (with_polyp, with_polyp, paired)]
    side = network.encoder.backbone.sides[-1]

    def example(frame: Frame, rng: Generator, donor: Frame | None = None) -> Scene:
        zoom = (0.9, 1.4) if frame.is_boxed else (0.85, 1.05)  # never crop an unboxed polyp away
        scene = reframe(load_scene(frame), recipe.size, recipe.size, zoom, rng)
        return another_scope(graft(scene, load_scene(donor), rng) if donor else scene, rng)

    def make_normals(rng: Generator) -> Tensor:
        scenes = [example(normals.draw(rng), rng) for _ in range(recipe.batch_size)]
        return torch.from_numpy(np.stack([scene.image for scene in scenes]))

    def make_batch(rng: Generator) -> Batch:
        pools = [polyps[rng.integers(3)] if i % 2 else normals for i in range(recipe.batch_size)]
        images, labels, cells = [], [], []
        for pool in pools:
            frame, donor = pool.draw(rng), None
            if network.locates and frame.is_boxed and rng.random() < _GRAFT_SHARE:
                frame, donor = normals.draw(rng), frame
            scene = example(frame, rng, donor)
            images.append(scene.image)
            labels.append(len(scene.xyxy) > 0 if frame.is_boxed else bool(frame.has_polyp))
            cells.append(
                _polyp_cells(scene, side) if frame.is_boxed else np.full((side, side), _UNKNOWN)
            )
        return (
            torch.from_numpy(np.stack(images)),
            torch.tensor(labels),
            torch.tensor(np.stack(cells)).float(),
        )

    def loss(batch: Batch) -> Tensor:
        images, is_polyp, cells = batch
        if recipe.infomax_steps:
            with torch.no_grad():
                embedding = network.encoder.eval()(images).embedding
            return deviation_loss(network.score(embedding)[:, 0].float(), is_polyp)
        embedding, local = network.encoder(images)
        total = deviation_loss(network.score(embedding)[:, 0].float(), is_polyp)
        if network.locates and (known := cells != _UNKNOWN).any():
            # Boxes teach one channel where the polyp is, which no camera can give away.
            where = F.binary_cross_entropy_with_logits(local[:, 0].float()[known], cells[known])
            total = total + _CELL_WEIGHT * where
        return total

    if recipe.infomax_steps:
        infomax = DeepInfoMax(network.encoder)
        yield Task(
            "infomax", infomax, recipe.replace(steps=recipe.infomax_steps), make_normals, infomax
        )
    yield Task("fsad_net", network, recipe, make_batch, loss)


def _polyp_cells(scene: Scene, side: int) -> Array:
    """1 for each cell of the encoder's map that the middle half of a box touches."""
    cells = np.zeros((side, side))
    for box in scene.xyxy * side / len(scene.image):
        inset = (box[2:] - box[:2]) / 4
        (left, top), (right, bottom) = np.floor(box[:2] + inset), np.ceil(box[2:] - inset)
        cells[int(top) : int(bottom), int(left) : int(right)] = 1
    return cells
