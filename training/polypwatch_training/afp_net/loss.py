"""AFP-Net's multitask loss."""

from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import generalized_box_iou_loss

from polypwatch_training.afp_net.assignment import Grid, Targets, decode
from polypwatch_training.afp_net.network import Prediction
from polypwatch_training.data.augment import NO_LABEL
from polypwatch_training.recipe import DetectorRecipe

FOCAL_ALPHA = 0.25  # for positives, so negatives get alpha_t = 0.75
FOCAL_GAMMA = 2.0
LOCALISATION_BETA = 0.45
HARD_NEGATIVES_PER_POSITIVE = 3  # as in SSD


def detection_loss(
    prediction: Prediction, targets: Targets, grid: Grid, recipe: DetectorRecipe
) -> Tensor:
    """Eq. 5 plus eq. 8, over a batch of targets."""
    logits, offsets, class_logits = prediction
    positive = targets.positive
    count = max(1, int(positive.sum()))

    penalty = targets.penalty[positive] if recipe.gaussian_penalty else 1
    total: Tensor = (penalty * F.softplus(-logits[positive])).sum()
    negatives = logits[targets.negative]
    if recipe.negatives == "focal":  # eq. 7
        focus = (1 - FOCAL_ALPHA) * negatives.sigmoid() ** FOCAL_GAMMA
        total = total + (focus * F.softplus(negatives)).sum()
    else:
        hardest = negatives.topk(min(HARD_NEGATIVES_PER_POSITIVE * count, len(negatives))).values
        total = total + F.softplus(hardest).sum()

    error = F.smooth_l1_loss(offsets[positive], targets.offsets[positive], reduction="sum")
    total = total + LOCALISATION_BETA * error
    if recipe.giou_weight:  # not in the paper, which scores only a box's centre
        boxes = decode(offsets, grid)[positive], decode(targets.offsets, grid)[positive]
        total = total + recipe.giou_weight * generalized_box_iou_loss(*boxes, reduction="sum")
    if recipe.one_stage:
        total = total + F.cross_entropy(
            class_logits[positive], targets.labels[positive], ignore_index=NO_LABEL, reduction="sum"
        )
    return total / count


def confident_box_loss(prediction: Prediction, targets: Targets, grid: Grid) -> Tensor:
    """The mean GIoU loss of all points on a polyp, each weighted by its own score.

    The paper teaches ignored points nothing, yet they score high and often win the suppression.
    """
    near = ~targets.negative
    weights = prediction.logits[near].detach().sigmoid()
    boxes = decode(prediction.offsets, grid)[near], decode(targets.offsets, grid)[near]
    loss: Tensor = (weights * generalized_box_iou_loss(*boxes)).sum() / weights.sum().clamp(min=1)
    return loss
