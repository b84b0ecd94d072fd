"""Distillation: a trained, larger detector with the same points shows a pupil what it sees."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import generalized_box_iou_loss

from polypwatch_training.afp_net.assignment import decode
from polypwatch_training.afp_net.network import AfpNet, Prediction

_SURE_SCORE = 0.3
_MIN_SURE_POINTS = 16
_SCORE_WEIGHT = 4.0
_FEATURE_WEIGHT = 4.0


class Teacher(nn.Module):
    """The frozen teacher, and a layer that translates the pupil's features into the teacher's."""

    def __init__(self, teacher: AfpNet, pupil: AfpNet) -> None:
        super().__init__()
        self.teacher = teacher.requires_grad_(False)
        self.translate = nn.Conv2d(pupil.backbone.channels[0], teacher.backbone.channels[0], 1)

    def forward(self, views: Tensor, features: list[Tensor], prediction: Prediction) -> Tensor:
        """How far the pupil's features, scores and boxes for `views` are from the teacher's."""
        with torch.no_grad():
            wanted_features = self.teacher.eval().backbone(views)
            wanted: Prediction = self.teacher.head(wanted_features)
        wanted_scores = wanted.logits.sigmoid()
        is_sure = wanted_scores > _SURE_SCORE

        # The quality focal loss (Li et al., 2020), in which points that agree count for little.
        entropy = F.binary_cross_entropy_with_logits(
            prediction.logits, wanted_scores, reduction="none"
        )
        disagreement = (prediction.logits.sigmoid() - wanted_scores).square()
        score_loss = (entropy * disagreement).sum() / is_sure.sum().clamp(min=_MIN_SURE_POINTS)

        grid = self.teacher.grid
        box_losses: Tensor = generalized_box_iou_loss(
            decode(prediction.offsets, grid), decode(wanted.offsets, grid)
        )
        weights = wanted_scores * is_sure
        box_loss = (box_losses * weights).sum() / weights.sum().clamp(min=1)

        likeness = F.cosine_similarity(self.translate(features[0]).float(), wanted_features[0])
        return _SCORE_WEIGHT * score_loss + box_loss + _FEATURE_WEIGHT * (1 - likeness.mean())
