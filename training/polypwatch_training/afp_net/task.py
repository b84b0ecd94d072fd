"""What the detector is trained on."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from polypwatch.picture import find_picture
from polypwatch_serving.stills import read_image
from polypwatch_serving.suppression import suppress
from polypwatch_serving.views import frame_view
from polypwatch_training.afp_net.assignment import Grid, Targets, assign
from polypwatch_training.afp_net.grafting import graft
from polypwatch_training.afp_net.loss import confident_box_loss, detection_loss
from polypwatch_training.afp_net.network import AfpNet
from polypwatch_training.afp_net.spreading import spread
from polypwatch_training.data.augment import Scene, another_scope, load_scene, mosaic, reframe
from polypwatch_training.data.manifest import Box, Frame
from polypwatch_training.data.sampling import Pool
from polypwatch_training.fitting import Task
from polypwatch_training.recipe import DetectorRecipe

NEGATIVE_SHARE = 0.27
MOSAIC_SHARE = 0.15
CLOSE_UP_SHARE = 0.1
GRAFT_SHARE = 0.3
SPREAD_SHARE = 0.12
CONFIDENT_BOX_WEIGHT = 2.0
_LIKELY, _SURE = 0.6, 0.95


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


def detector_tasks(
    network: AfpNet, recipe: DetectorRecipe, frames: Sequence[Frame], classes: Sequence[str]
) -> Iterator[Task]:
    """Fit each round before taking the next, since the first labels frames for the others."""
    boxed = [frame for frame in frames if frame.is_boxed]
    yield _task("afp_net", network, recipe, _Scenes(boxed, classes, recipe.size).plain)
    if not recipe.second_round_steps:
        return
    scenes = _Scenes([*boxed, *box_frames(network, frames, recipe.size)], classes, recipe.size)
    second = recipe.replace(steps=recipe.second_round_steps)
    yield _task("afp_net_second_round", network, second, scenes.harder)
    third = second.replace(steps=second.steps * 3 // 2, learning_rate=0.7 * second.learning_rate)
    yield _task(
        "afp_net_third_round", network, third, scenes.with_flat_lesions, CONFIDENT_BOX_WEIGHT
    )


@torch.no_grad()
def box_frames(network: AfpNet, frames: Sequence[Frame], size: int) -> Iterator[Frame]:
    """Model-label the polyp frames that lack boxes: the likeliest box, and any sure ones."""
    for frame in (frame for frame in frames if frame.has_polyp and not frame.is_boxed):
        image = read_image(frame.file)
        if not (picture := find_picture(image)):
            continue
        view = torch.from_numpy(frame_view(picture.crop(image), size))
        xyxy, scores = (out[0].numpy() for out in network.eval()(view[None])[:2])
        found = suppress(xyxy.clip(0, 1), scores, xyxy[:, :0], _LIKELY)
        kept = found.xyxy[: max(1, (found.scores >= _SURE).sum())]
        placed = kept * np.tile(picture[2:], 2) + np.tile(picture[:2], 2)
        if len(placed):
            yield frame.replace(boxes=tuple(Box(xyxy=box) for box in placed.tolist()))


class _Scenes:
    def __init__(self, frames: Sequence[Frame], classes: Sequence[str], size: int) -> None:
        self.polyps = Pool([frame for frame in frames if frame.boxes], "frames with a boxed polyp")
        self.normals = Pool([frame for frame in frames if not frame.boxes], "polyp-free frames")
        self.classes, self.size = classes, size

    def draw(self, rng: Generator, negative_share: float = NEGATIVE_SHARE) -> Scene:
        pool = self.normals if rng.random() < negative_share else self.polyps
        return load_scene(pool.draw(rng), self.classes)

    def plain(self, rng: Generator) -> Scene:
        if rng.random() < MOSAIC_SHARE:
            return mosaic([self.draw(rng) for _ in range(4)], self.size, rng)
        return reframe(self.draw(rng), self.size, self.size, (0.85, 1.5), rng)

    def harder(self, rng: Generator) -> Scene:
        """Also close-ups, and grafts."""
        (rng,) = rng.spawn(1)  # or the first round's frames would come again, in its order
        if (chance := rng.random()) < CLOSE_UP_SHARE:
            return reframe(self.draw(rng), self.size, self.size, (1.5, 2.4), rng)
        if chance > CLOSE_UP_SHARE + GRAFT_SHARE:
            return self.plain(rng)
        scene = reframe(self.draw(rng, 0.7), self.size, self.size, (0.95, 1.4), rng)
        for negative_share in (0, 0, 1):
            scene = graft(scene, self.draw(rng, negative_share), rng)
        return scene

    def with_flat_lesions(self, rng: Generator) -> Scene:
        (rng,) = rng.spawn(1)
        if (chance := rng.random()) > SPREAD_SHARE:
            return self.harder(rng) if chance > (1 + SPREAD_SHARE) / 2 else self.plain(rng)
        return spread(reframe(self.draw(rng, 0.9), self.size, self.size, (0.95, 1.4), rng), rng)


def _task(
    name: str,
    network: AfpNet,
    recipe: DetectorRecipe,
    make_scene: Callable[[Generator], Scene],
    confident_box_weight: float = 0,
) -> Task:
    def make_batch(rng: Generator) -> tuple[Tensor, Targets]:
        scenes = [another_scope(make_scene(rng), rng) for _ in range(recipe.batch_size)]
        images = torch.from_numpy(np.stack([scene.image for scene in scenes]))
        return images, batch_targets(scenes, network.grid, recipe)

    def loss(batch: tuple[Tensor, Targets]) -> Tensor:
        images, targets = batch
        judged = network.predict(images), targets, network.own_grid
        return detection_loss(*judged, recipe) + confident_box_weight * confident_box_loss(*judged)

    return Task(name, network, recipe, make_batch, loss)
