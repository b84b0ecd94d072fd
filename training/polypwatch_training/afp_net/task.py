"""What the detector is trained on."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from polypwatch.picture import find_picture
from polypwatch_serving.stills import read_image
from polypwatch_serving.suppression import suppress
from polypwatch_serving.views import frame_view
from polypwatch_training.afp_net.assignment import Grid, Targets, assign
from polypwatch_training.afp_net.distillation import Lesson
from polypwatch_training.afp_net.loss import confident_box_loss, detection_loss
from polypwatch_training.afp_net.network import AfpNet, Prediction
from polypwatch_training.afp_net.scenes import Scenes
from polypwatch_training.data.augment import Scene, another_scope
from polypwatch_training.data.manifest import Box, Frame
from polypwatch_training.dinov2 import merge_adapters
from polypwatch_training.fitting import Task
from polypwatch_training.recipe import DetectorRecipe, TeacherRecipe

TURNED_SHARE = 0.4
CONFIDENT_BOX_WEIGHT = 2.0
_LIKELY, _SURE = 0.6, 0.95
Batch = tuple[Tensor, Targets]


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
    if recipe.teacher:
        yield from _taught_tasks(network, recipe, recipe.teacher, frames, classes)
        return
    boxed = [frame for frame in frames if frame.is_boxed]
    yield _task("afp_net", network, recipe, Scenes(boxed, classes, recipe.size).plain)
    if not recipe.second_round_steps:
        return
    scenes = Scenes([*boxed, *box_frames(network, frames, recipe.size)], classes, recipe.size)
    second = recipe.replace(steps=recipe.second_round_steps)
    yield _task("afp_net_second_round", network, second, scenes.harder)
    third = second.replace(steps=second.steps * 3 // 2, learning_rate=0.7 * second.learning_rate)
    yield _task(
        "afp_net_third_round", network, third, scenes.with_flat_lesions, CONFIDENT_BOX_WEIGHT
    )


def _taught_tasks(
    student: AfpNet,
    recipe: DetectorRecipe,
    larger: TeacherRecipe,
    frames: Sequence[Frame],
    classes: Sequence[str],
) -> Iterator[Task]:
    def scenes(boxed: Sequence[Frame]) -> Callable[[Generator], Scene]:
        return Scenes(boxed, classes, recipe.size, TURNED_SHARE).with_flat_lesions

    boxed, its_recipe = [f for f in frames if f.is_boxed], recipe.replace(**dict(larger))
    teacher = AfpNet(its_recipe, len(classes))
    yield _task("afp_net_teacher", teacher, its_recipe, scenes(boxed), CONFIDENT_BOX_WEIGHT)
    merge_adapters(teacher)
    boxed += box_frames(teacher, frames, recipe.size)
    lesson = Lesson(student, teacher)

    def loss(batch: Batch) -> Tensor:
        images, targets = batch
        prediction, imitation = lesson.forward(images)
        return (
            _loss(prediction, targets, student.own_grid, recipe, CONFIDENT_BOX_WEIGHT) + imitation
        )

    yield Task(
        "afp_net", lesson, recipe, partial(_batch, scenes(boxed), student.grid, recipe), loss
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


def _task(
    name: str,
    network: AfpNet,
    recipe: DetectorRecipe,
    make_scene: Callable[[Generator], Scene],
    confident_box_weight: float = 0,
) -> Task:
    def loss(batch: Batch) -> Tensor:
        images, targets = batch
        prediction = network.predict(images)
        return _loss(prediction, targets, network.own_grid, recipe, confident_box_weight)

    return Task(name, network, recipe, partial(_batch, make_scene, network.grid, recipe), loss)


def _batch(
    make_scene: Callable[[Generator], Scene], grid: Grid, recipe: DetectorRecipe, rng: Generator
) -> Batch:
    scenes = [another_scope(make_scene(rng), rng) for _ in range(recipe.batch_size)]
    images = torch.from_numpy(np.stack([scene.image for scene in scenes]))
    return images, batch_targets(scenes, grid, recipe)


def _loss(
    prediction: Prediction, targets: Targets, grid: Grid, recipe: DetectorRecipe, box_weight: float
) -> Tensor:
    judged = prediction, targets, grid
    return detection_loss(*judged, recipe) + box_weight * confident_box_loss(*judged)
