"""AFP-Net's multitask loss. Points are masked, not picked: picking makes a GPU's caller wait."""

import torch
from torch import Tensor
from torch.nn import functional as F

from polypwatch_training.afp_net.assignment import Grid, Targets, decode
from polypwatch_training.afp_net.network import Prediction
from polypwatch_training.data.augment import NO_LABEL
from polypwatch_training.recipe import DetectorRecipe

FOCAL_ALPHA = 0.25  # for positives, so negatives get alpha_t = 0.75
FOCAL_GAMMA = 2.0
LOCALISATION_BETA = 0.45
HARD_NEGATIVES_PER_POSITIVE = 3  # as in SSD
CONFIDENT_BOX_WEIGHT = 2.0
_LEAST_AREA = 1e-7


def detection_loss(
    prediction: Prediction, targets: Targets, grid: Grid, recipe: DetectorRecipe
) -> Tensor:
    """Eq. 5 plus eq. 8, over a batch of targets."""
    logits, offsets, class_logits = prediction
    count = targets.positive.sum().clamp(min=1)

    negatives = F.softplus(logits) * targets.negative
    if recipe.negatives == "focal":  # eq. 7
        negatives = (1 - FOCAL_ALPHA) * logits.sigmoid() ** FOCAL_GAMMA * negatives
    else:
        ranked = negatives.flatten().sort(descending=True).values
        ranks = torch.arange(len(ranked), device=ranked.device)
        negatives = ranked * (ranks < HARD_NEGATIVES_PER_POSITIVE * count)

    positives = (targets.penalty if recipe.gaussian_penalty else 1) * F.softplus(-logits)
    error = F.smooth_l1_loss(offsets, targets.offsets, reduction="none").sum(dim=-1)
    positives = positives + LOCALISATION_BETA * error
    if recipe.giou_weight:  # not in the paper, which scores only a box's centre
        boxes = decode(offsets, grid), decode(targets.offsets, grid)
        positives = positives + recipe.giou_weight * giou_loss(*boxes)
    if recipe.one_stage:
        positives = positives + F.cross_entropy(
            class_logits.movedim(-1, 1), targets.labels, ignore_index=NO_LABEL, reduction="none"
        )
    total: Tensor = (positives * targets.positive).sum() + negatives.sum()
    return total / count


def confident_box_loss(prediction: Prediction, targets: Targets, grid: Grid) -> Tensor:
    """The mean GIoU loss of all points on a polyp, each weighted by its own score.

    The paper teaches ignored points nothing, yet they score high and often win the suppression.
    """
    weights = prediction.logits.detach().sigmoid() * ~targets.negative
    errors = giou_loss(decode(prediction.offsets, grid), decode(targets.offsets, grid))
    return (weights * errors).sum() / weights.sum().clamp(min=1)


def giou_loss(first: Tensor, second: Tensor) -> Tensor:
    """One less the generalised IoU (Rezatofighi et al., 2019) of each pair of boxes."""

    def area(start: Tensor, stop: Tensor) -> Tensor:
        width, height = (stop - start).clamp(min=0).unbind(-1)
        return width * height

    lower, upper = torch.minimum(first, second), torch.maximum(first, second)
    shared, hull = area(upper[..., :2], lower[..., 2:]), area(lower[..., :2], upper[..., 2:])
    union = area(*first.chunk(2, -1)) + area(*second.chunk(2, -1)) - shared
    return 1 - shared / (union + _LEAST_AREA) + (hull - union) / (hull + _LEAST_AREA)
