"""What the detector is trained on, and its whole loss."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from polypwatch_training.afp_net.assignment import assign
from polypwatch_training.afp_net.auxiliary import outline_loss, peak_loss
from polypwatch_training.afp_net.loss import confident_box_loss, detection_loss
from polypwatch_training.afp_net.network import AfpNet, Prediction
from polypwatch_training.afp_net.teaching import Teacher
from polypwatch_training.fitting import Task
from polypwatch_training.recipe import DetectorRecipe
from polypwatch_training.scenes.frames import Batch, SceneMaker, TrainingSet
from polypwatch_training.scenes.randomness import Randomness
from polypwatch_training.scenes.scene import as_views

NORMAL_SHARE = 0.38
UNBOXED_SHARE = 0.05
_OUTLINED_LEVELS = 2  # the finest
_ON_POLYP = 0.25  # of a point's cell


class DetectorLoss(nn.Module):
    """The detector, with the layers that only its training needs. Those are never stored."""

    def __init__(self, network: AfpNet, recipe: DetectorRecipe, teacher: AfpNet | None) -> None:
        super().__init__()
        self.network = network
        self.recipe = recipe
        self.teacher = Teacher(teacher, network) if teacher else None
        self.segment = nn.Conv2d(recipe.channels, 1, 3, padding=1)
        nn.init.zeros_(self.segment.weight)
        self.segment.bias = nn.Parameter(torch.tensor([-2.0]))

    def forward(self, batch: Batch) -> Tensor:
        recipe = self.recipe
        grid = self.network.grid
        views = as_views(batch.scenes.images)
        features = self.network.backbone(views)
        levels = self.network.head.levels(features)
        prediction = self.network.head.predict(levels)

        # The paper's loss, on the scenes whose boxes are known.
        scenes = batch.scenes.first(batch.boxed)
        boxed = Prediction(*(part[: batch.boxed] for part in prediction))
        targets = assign(grid, *scenes.boxes(), scenes.labels, recipe.cosine_projection)
        loss = detection_loss(boxed, targets, grid, recipe)
        loss = loss + recipe.confident_box_weight * confident_box_loss(boxed, targets, grid)

        covers = [scenes.cover(level.shape[-1]) for level in levels]
        for level, cover in zip(levels[:_OUTLINED_LEVELS], covers, strict=False):
            outlines = self.segment(level[: batch.boxed]).float()
            loss = loss + recipe.outline_weight * outline_loss(outlines, cover) / _OUTLINED_LEVELS

        # In a scene without boxes, any point may be the polyp's, and none is known to be wall.
        on_polyp = torch.cat([cover.flatten(1) for cover in covers], dim=1) > _ON_POLYP
        anywhere = torch.ones_like(prediction.logits[batch.boxed :], dtype=torch.bool)
        positive = torch.cat([targets.positive, anywhere])
        background = torch.cat([targets.negative & ~on_polyp, ~anywhere])
        loss = loss + recipe.peak_weight * peak_loss(prediction.logits, positive, background)

        if self.teacher and recipe.teacher:
            loss = loss + recipe.teacher.weight * self.teacher(views, features, prediction)
        return loss


def detector_tasks(network: AfpNet, recipe: DetectorRecipe, data: TrainingSet) -> Iterator[Task]:
    """The teacher if there is one, then the detector. Fit each before taking the next."""
    uses_unboxed = recipe.peak_weight > 0 or recipe.teacher is not None
    scenes = SceneMaker(data, recipe.size, NORMAL_SHARE, UNBOXED_SHARE * uses_unboxed)

    def make_batch(random: Randomness, progress: float) -> Batch:
        return scenes.batch(recipe.batch_size, recipe.phase_at(progress), random)

    teacher = None
    if recipe.teacher:
        teacher = AfpNet(recipe.as_teacher, len(data.classes))
        loss = DetectorLoss(teacher, recipe.as_teacher, teacher=None)
        yield Task("teacher", loss, recipe.as_teacher, make_batch, loss)
    loss = DetectorLoss(network, recipe, teacher)
    yield Task("afp_net", loss, recipe, make_batch, loss)
