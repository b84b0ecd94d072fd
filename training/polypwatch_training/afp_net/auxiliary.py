"""Losses that the paper does not have: each polyp's outline, and each frame's highest scores."""

from torch import Tensor
from torch.nn import functional as F

_DICE_WEIGHT = 0.25
_NEVER = -30.0  # a logit


def outline_loss(logits: Tensor, cover: Tensor) -> Tensor:
    """Cross-entropy, and Dice's loss, in which a small polyp counts as much as a large one.

    Both arguments are `[batch, 1, side, side]`. `cover` is the share of a cell that is polyp.
    """
    found = logits.sigmoid().flatten(1)
    truth = cover.flatten(1)
    dice = (2 * (found * truth).sum(dim=1) + 1) / ((found + truth).sum(dim=1) + 1)
    missed = ((1 - dice) * truth.any(dim=1)).mean()
    return F.binary_cross_entropy_with_logits(logits, cover) + _DICE_WEIGHT * missed


def peak_loss(logits: Tensor, positive: Tensor, background: Tensor) -> Tensor:
    """Cross-entropy of each frame's highest score on a polyp, and of its highest elsewhere.

    One point is enough for a false box, and the focal loss gives it little weight. All three
    arguments are `[batch, points]`.
    """
    best_true = logits.masked_fill(~positive, _NEVER).amax(dim=1)
    worst_false = logits.masked_fill(~background, _NEVER).amax(dim=1)
    return (F.softplus(-best_true) * positive.any(dim=1) + F.softplus(worst_false)).mean()
