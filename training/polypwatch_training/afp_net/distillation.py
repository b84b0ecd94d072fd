"""A small detector imitates a large one: its scores, its boxes and its features."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from polypwatch_training.afp_net.assignment import Grid, Targets, decode
from polypwatch_training.afp_net.loss import giou_loss
from polypwatch_training.afp_net.network import AfpNet, Prediction
from polypwatch_training.afp_net.refinement import Refinement
from polypwatch_training.recipe import DetectorRecipe

LABEL_WEIGHT = 1.0
SCORE_WEIGHT = 2.0
BOX_WEIGHT = 2.0
FEATURE_WEIGHT = 8.0


class Lesson(Refinement):
    """The student's loss against the labels, and against the teacher on the same images."""

    def __init__(self, student: AfpNet, recipe: DetectorRecipe, teacher: AfpNet) -> None:
        super().__init__(student, recipe)
        self.teacher = teacher.requires_grad_(False)
        self.project = nn.Conv2d(student.backbone.channels[-1], teacher.backbone.channels[-1], 1)

    def train(self, mode: bool = True) -> "Lesson":
        super().train(mode)
        self.teacher.eval()
        return self

    def forward(self, images: Tensor, targets: Targets, masks: Tensor) -> Tensor:
        theirs = self.teacher.backbone(images)
        taught = self.teacher.head(theirs)
        ours = self.network.backbone(images)
        prediction, labelled = self.judge(ours, targets, masks)
        return (
            LABEL_WEIGHT * labelled
            + SCORE_WEIGHT * score_loss(prediction, taught)
            + BOX_WEIGHT * box_loss(prediction, taught, self.network.own_grid)
            + FEATURE_WEIGHT * F.mse_loss(self.project(ours[-1]), theirs[-1])
        )


def score_loss(prediction: Prediction, taught: Prediction) -> Tensor:
    """The Kullback-Leibler divergence of all points, for each point that the teacher fires on."""
    scores = taught.logits.sigmoid()
    cross, own = (
        F.binary_cross_entropy_with_logits(logits, scores, reduction="sum")
        for logits in (prediction.logits, taught.logits)
    )
    return (cross - own) / torch.count_nonzero(scores > 0.5).clamp(min=len(scores))


def box_loss(prediction: Prediction, taught: Prediction, grid: Grid) -> Tensor:
    """The mean GIoU loss, which counts most where the teacher is surest."""
    weights = taught.logits.sigmoid() ** 4
    errors = giou_loss(decode(prediction.offsets, grid), decode(taught.offsets, grid))
    return (weights * errors).sum() / weights.sum().clamp(min=1)
