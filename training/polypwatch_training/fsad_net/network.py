"""FSAD-Net: an encoder, and a score inference network trained with the deviation loss."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from polypwatch_training.backbones import Backbone
from polypwatch_training.recipe import FsadRecipe

EMBEDDING = 64
MARGIN = 6.0  # a, in eq. 5
_CELL_SHARE = 0.1


class Encoding(NamedTuple):
    embedding: Tensor  # [batch, EMBEDDING]
    local: Tensor  # [batch, channels, side, side]


class Encoder(nn.Module):
    """The paper's own encoder flattens its last map. A pretrained backbone's is pooled."""

    def __init__(self, recipe: FsadRecipe) -> None:
        super().__init__()
        self.backbone = Backbone(recipe)
        channels = self.backbone.channels[-1]
        side = self.backbone.sides[-1]
        self.pools = recipe.backbone != "conv4"
        self.project: nn.Module
        if self.pools:
            self.local_channels = EMBEDDING
            self.project = nn.Sequential(
                nn.Conv2d(channels, 128, 1), nn.ReLU(), nn.Conv2d(128, EMBEDDING, 3, padding=1)
            )
        else:
            self.local_channels = self.backbone.channels[0]
            self.project = nn.Sequential(nn.Flatten(), nn.Linear(channels * side**2, EMBEDDING))

    def forward(self, images: Tensor) -> Encoding:
        maps = self.backbone(images)
        projected = self.project(maps[-1])
        if self.pools:  # by the maximum, since a polyp may fill a single cell
            return Encoding(projected.amax(dim=(2, 3)), projected)
        return Encoding(projected, maps[0])


class FsadNet(nn.Module):
    """Scores how unlike a normal frame each frame is."""

    def __init__(self, recipe: FsadRecipe) -> None:
        super().__init__()
        self.encoder = Encoder(recipe)
        self.locates = self.encoder.pools and not recipe.infomax_steps
        """Whether boxes teach the embedding's first channel where the polyp is."""
        self.score = nn.Sequential(
            *(nn.Linear(EMBEDDING, 1000), nn.ReLU()),
            *(nn.Linear(1000, 200), nn.ReLU()),
            *(nn.Linear(200, 20), nn.ReLU()),
            nn.Linear(20, 1),
        )

    def forward(self, images: Tensor) -> tuple[Tensor]:
        """The anomaly score: `[batch, 1]`."""
        embedding = self.encoder(images).embedding
        deviation = self.score(embedding)
        # The loss pins normal frames and faint polyps alike to 0, just where the threshold lies.
        # The likeliest cell's logit still ranks them.
        return (deviation + _CELL_SHARE * embedding[:, :1] if self.locates else deviation,)


def deviation_loss(scores: Tensor, is_polyp: Tensor) -> Tensor:
    """Eq. 5. The prior has mean 0 and deviation 1, so a score is its own deviation."""
    return torch.where(is_polyp, (MARGIN - scores).clamp(min=0), scores.abs()).mean()
