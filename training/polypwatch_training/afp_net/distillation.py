"""A small detector imitates a large one: its scores, its boxes and its features."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import generalized_box_iou_loss

from polypwatch_training.afp_net.assignment import Grid, decode
from polypwatch_training.afp_net.network import AfpNet, Prediction

SCORE_WEIGHT = 2.0
BOX_WEIGHT = 2.0
FEATURE_WEIGHT = 8.0


class Lesson(nn.Module):
    """Gives the student's prediction, and its loss against the teacher's on the same images."""

    def __init__(self, student: AfpNet, teacher: AfpNet) -> None:
        super().__init__()
        self.student, self.teacher = student, teacher.requires_grad_(False)
        self.project = nn.Conv2d(student.backbone.channels[-1], teacher.backbone.channels[-1], 1)

    def train(self, mode: bool = True) -> "Lesson":
        super().train(mode)
        self.teacher.eval()
        return self

    def forward(self, images: Tensor) -> tuple[Prediction, Tensor]:
        ours, theirs = self.student.backbone(images), self.teacher.backbone(images)
        prediction, taught = self.student.head(ours), self.teacher.head(theirs)
        return prediction, (
            SCORE_WEIGHT * score_loss(prediction, taught)
            + BOX_WEIGHT * box_loss(prediction, taught, self.student.own_grid)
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
    errors = generalized_box_iou_loss(
        decode(prediction.offsets, grid), decode(taught.offsets, grid)
    )
    loss: Tensor = (weights * errors).sum() / weights.sum().clamp(min=1)
    return loss
