"""What the detector is trained on."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from polypwatch.picture.screen import find_picture
from polypwatch.wire import SENT_SIDE
from polypwatch_serving.cascade.suppression import suppress
from polypwatch_serving.cascade.views import frame_view
from polypwatch_serving.files.stills import read_image
from polypwatch_training.afp_net.assignment import Grid, Targets, assign
from polypwatch_training.afp_net.loss import confident_box_loss, detection_loss
from polypwatch_training.afp_net.network import AfpNet
from polypwatch_training.afp_net.refinement import Refinement
from polypwatch_training.afp_net.scenes import Scenes
from polypwatch_training.data.augment import Scene, another_scope, similar_scope
from polypwatch_training.data.manifest import Box, Frame
from polypwatch_training.data.outlines import fill
from polypwatch_training.fitting import Task
from polypwatch_training.recipe import DetectorRecipe

TURNED_SHARE = 0.4
CONFIDENT_BOX_WEIGHT = 2.0
_LIKELY_SCORE = 0.6
_SURE_SCORE = 0.95
MakeScene = Callable[[Generator], Scene]
Restyle = Callable[[Scene, Generator], Scene]


def batch_targets(scenes: Sequence[Scene], grid: Grid, recipe: DetectorRecipe) -> Targets:
    """The scenes' targets, stacked to `[batch, points, ...]`."""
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
    """Fit each round before taking the next, since earlier rounds label frames for later ones."""
    given = [frame for frame in frames if frame.is_boxed]
    yield _task("afp_net", network, recipe, Scenes(given, classes, recipe.size).plain)
    if not recipe.second_round_steps:
        return

    # Hard scenes, also from the frames that only the first round has boxed.
    boxed = [*given, *box_frames(network, frames, recipe.size)]
    scenes = Scenes(boxed, classes, recipe.size)
    second = recipe.replace(steps=recipe.second_round_steps)
    yield _task("afp_net_second_round", network, second, scenes.harder)

    # Flat lesions, and boxes for the ignored points.
    third = second.replace(steps=second.steps * 3 // 2, learning_rate=0.7 * second.learning_rate)
    yield _task(
        "afp_net_third_round", network, third, scenes.with_flat_lesions, CONFIDENT_BOX_WEIGHT
    )

    # Turned frames, and outlines.
    fourth = second.replace(
        batch_size=2 * second.batch_size, learning_rate=0.4 * second.learning_rate
    )
    turned = Scenes(boxed, classes, recipe.size, TURNED_SHARE)
    yield _refining_task(
        "afp_net_fourth_round", network, fourth, turned.with_flat_lesions, another_scope
    )

    # Real frames alone, like those that it will serve.
    fifth = fourth.replace(
        steps=math.ceil(0.75 * fourth.steps), learning_rate=0.3 * second.learning_rate
    )
    scenes = Scenes([*given, *box_frames(network, frames, recipe.size)], classes, recipe.size)
    yield _refining_task("afp_net_fifth_round", network, fifth, scenes.natural, similar_scope)


@torch.no_grad()
def box_frames(network: AfpNet, frames: Sequence[Frame], size: int) -> Iterator[Frame]:
    """Model-label the polyp frames that lack boxes: the likeliest box, and any sure ones."""
    for frame in (frame for frame in frames if frame.has_polyp and not frame.is_boxed):
        image = read_image(frame.file)
        picture = find_picture(image)
        if picture is None:
            continue
        view = torch.from_numpy(frame_view(picture.cut(image, SENT_SIDE), size))
        xyxy, scores = (out[0].numpy() for out in network.eval()(view[None])[:2])
        found = suppress(xyxy.clip(0, 1), scores, xyxy[:, :0], _LIKELY_SCORE)
        kept = found.xyxy[: max(1, (found.scores >= _SURE_SCORE).sum())]
        placed = kept * np.tile(picture.rect[2:], 2) + np.tile(picture.rect[:2], 2)
        if len(placed):
            yield frame.replace(boxes=tuple(Box(xyxy=box) for box in placed.tolist()))


def _draw_batch(
    network: AfpNet, recipe: DetectorRecipe, make_scene: MakeScene, restyle: Restyle, rng: Generator
) -> tuple[list[Scene], Tensor, Targets]:
    scenes = [restyle(make_scene(rng), rng) for _ in range(recipe.batch_size)]
    images = torch.from_numpy(np.stack([scene.image for scene in scenes]))
    return scenes, images, batch_targets(scenes, network.grid, recipe)


def _task(
    name: str,
    network: AfpNet,
    recipe: DetectorRecipe,
    make_scene: MakeScene,
    confident_box_weight: float = 0,
) -> Task:
    def make_batch(rng: Generator) -> tuple[Tensor, Targets]:
        return _draw_batch(network, recipe, make_scene, another_scope, rng)[1:]

    def loss(batch: tuple[Tensor, Targets]) -> Tensor:
        images, targets = batch
        prediction = network.predict(images)
        papers = detection_loss(prediction, targets, network.own_grid, recipe)
        boxes = confident_box_loss(prediction, targets, network.own_grid)
        return papers + confident_box_weight * boxes

    return Task(name, network, recipe, make_batch, loss)


def _refining_task(
    name: str, network: AfpNet, recipe: DetectorRecipe, make_scene: MakeScene, restyle: Restyle
) -> Task:
    refinement = Refinement(network, recipe.channels)

    def make_batch(rng: Generator) -> tuple[Tensor, Targets, Tensor]:
        scenes, images, targets = _draw_batch(network, recipe, make_scene, restyle, rng)
        masks = np.stack([fill(scene.outlines, recipe.size) for scene in scenes])
        return images, targets, torch.from_numpy(masks)[:, None] / 255

    def loss(batch: tuple[Tensor, Targets, Tensor]) -> Tensor:
        images, targets, masks = batch
        prediction, refining = refinement.forward(images, targets, masks)
        papers = detection_loss(prediction, targets, network.own_grid, recipe)
        boxes = confident_box_loss(prediction, targets, network.own_grid)
        return papers + CONFIDENT_BOX_WEIGHT * boxes + refining

    return Task(name, refinement, recipe, make_batch, loss)
