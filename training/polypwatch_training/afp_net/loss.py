"""AFP-Net's multitask loss."""

from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import generalized_box_iou_loss

from polypwatch_training.afp_net.assignment import Grid, Targets, decode
from polypwatch_training.afp_net.network import Prediction
from polypwatch_training.recipe import DetectorRecipe
from polypwatch_training.scenes.scene import NO_LABEL

FOCAL_ALPHA = 0.25  # for positives, so negatives get alpha_t = 0.75
FOCAL_GAMMA = 2.0
LOCALISATION_BETA = 0.45
HARD_NEGATIVES_PER_POSITIVE = 3  # as in SSD


def detection_loss(
    prediction: Prediction, targets: Targets, grid: Grid, recipe: DetectorRecipe
) -> Tensor:
    """Eq. 5 plus eq. 8, for each positive point."""
    logits, offsets, class_logits = prediction
    positive = targets.positive
    positives = max(1, int(positive.sum()))

    # Classification: cross-entropy, of which softplus is the stable form.
    penalty = targets.penalty[positive] if recipe.gaussian_penalty else 1
    total: Tensor = (penalty * F.softplus(-logits[positive])).sum()
    negative_logits = logits[targets.negative]
    if recipe.negatives == "focal":  # eq. 7
        focus = (1 - FOCAL_ALPHA) * negative_logits.sigmoid() ** FOCAL_GAMMA
        total = total + (focus * F.softplus(negative_logits)).sum()
    else:  # online hard example mining
        count = min(HARD_NEGATIVES_PER_POSITIVE * positives, len(negative_logits))
        total = total + F.softplus(negative_logits.topk(count).values).sum()

    # Localisation.
    error = F.smooth_l1_loss(offsets[positive], targets.offsets[positive], reduction="sum")
    total = total + LOCALISATION_BETA * error
    if recipe.giou_weight:  # not in the paper, which scores only a box's centre
        total = total + recipe.giou_weight * _giou_losses(prediction, targets, grid, positive).sum()

    if recipe.one_stage:
        total = total + F.cross_entropy(
            class_logits[positive], targets.labels[positive], ignore_index=NO_LABEL, reduction="sum"
        )
    return total / positives


def confident_box_loss(prediction: Prediction, targets: Targets, grid: Grid) -> Tensor:
    """The mean GIoU loss of all points on a polyp, each weighted by its own score.

    The paper teaches ignored points nothing, yet they score high and often win the suppression.
    """
    on_polyp = ~targets.negative
    weights = prediction.logits[on_polyp].detach().sigmoid()
    losses = _giou_losses(prediction, targets, grid, on_polyp)
    return (weights * losses).sum() / weights.sum().clamp(min=1)


def _giou_losses(prediction: Prediction, targets: Targets, grid: Grid, chosen: Tensor) -> Tensor:
    """One for each point that is `chosen`, a mask of `[batch, points]`."""
    predicted = decode(prediction.offsets, grid)[chosen]
    true = decode(targets.offsets, grid)[chosen]
    losses: Tensor = generalized_box_iou_loss(predicted, true)
    return losses
