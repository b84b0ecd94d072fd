"""The last two rounds' own losses: each polyp's outline, and each frame's highest scores."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from polypwatch_training.afp_net.assignment import Targets
from polypwatch_training.afp_net.network import AfpNet, Prediction

MASK_WEIGHT = 2.0
PEAK_WEIGHT = 0.5
_DICE_WEIGHT = 0.25
_MASKED_LEVELS = 2
_ON_POLYP = 0.25  # of a point's cell
_NEVER = -30.0  # a logit


class Refinement(nn.Module):
    """The detector, and a layer that segments its finest levels. That layer is never stored."""

    def __init__(self, network: AfpNet, channels: int) -> None:
        super().__init__()
        self.network = network
        self.segment = nn.Conv2d(channels, 1, 3, padding=1)
        nn.init.zeros_(self.segment.weight)
        self.segment.bias = nn.Parameter(torch.tensor([-2.0]))

    def forward(self, images: Tensor, targets: Targets, masks: Tensor) -> tuple[Prediction, Tensor]:
        """The prediction and the added loss. `masks` is `[batch, 1, size, size]`, from 0 to 1."""
        maps = self.network.head.levels(self.network.backbone(images))
        prediction = self.network.head.predict(maps)
        # The share of each point's cell that a polyp covers.
        covers = [F.adaptive_avg_pool2d(masks, level.shape[-1]) for level in maps]
        outlining = [
            mask_loss(self.segment(level).float(), cover)
            for level, cover in zip(maps[:_MASKED_LEVELS], covers, strict=False)
        ]
        on_polyp = torch.cat([cover.flatten(1) for cover in covers], dim=1) > _ON_POLYP
        peaks = peak_loss(prediction.logits, targets.positive, targets.negative & ~on_polyp)
        return prediction, MASK_WEIGHT * torch.stack(outlining).mean() + PEAK_WEIGHT * peaks


def mask_loss(logits: Tensor, cover: Tensor) -> Tensor:
    """Cross-entropy, and Dice's loss, in which a small polyp counts as much as a large one."""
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
