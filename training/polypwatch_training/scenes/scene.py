"""Images with their polyps. A polyp is a region of pixels, so its box stays tight in any warp."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

NO_LABEL = -1
_SMALLEST_POLYP = 3  # px


class Scenes(NamedTuple):
    """A batch. Each scene has the same number of slots for polyps, and most are empty."""

    images: Tensor
    """`[batch, 3, side, side]`."""
    regions: Tensor
    """uint8 `[batch, 1, side, side]`: 0 for no polyp, and otherwise its slot plus 1."""
    labels: Tensor
    """`[batch, slots]`: each polyp's class index, or `NO_LABEL`."""

    def boxes(self) -> tuple[Tensor, Tensor]:
        """Each slot's box `[batch, slots, 4]` in shares of the side, and whether it is in view."""
        side = self.regions.shape[-1]
        numbers = torch.arange(1, self.labels.shape[1] + 1, device=self.regions.device)
        inside = self.regions == numbers[:, None, None].byte()  # [batch, slots, side, side]
        # Whether each column, and each row, touches the polyp: [batch, slots, 2, side].
        touches = torch.stack([inside.any(dim=2), inside.any(dim=3)], dim=2).byte()
        low = touches.argmax(dim=3)
        high = side - touches.flip(3).argmax(dim=3)
        in_view = (touches.sum(dim=3) >= _SMALLEST_POLYP).all(dim=2)
        return torch.cat([low, high], dim=2) / side, in_view

    def cover(self, side: int) -> Tensor:
        """The share of each cell of a coarser grid that polyps cover: `[batch, 1, side, side]`."""
        return F.adaptive_avg_pool2d((self.regions > 0).float(), side)

    def first(self, count: int) -> "Scenes":
        return Scenes(*(part[:count] for part in self))


def join(batches: Sequence[Scenes]) -> Scenes:
    slots = max(batch.labels.shape[1] for batch in batches)
    labels = [F.pad(b.labels, (0, slots - b.labels.shape[1]), value=NO_LABEL) for b in batches]
    return Scenes(
        torch.cat([batch.images for batch in batches]),
        torch.cat([batch.regions for batch in batches]),
        torch.cat(labels),
    )


def as_views(images: Tensor) -> Tensor:
    """As the networks take them: `[batch, side, side, 3]`."""
    return images.permute(0, 2, 3, 1)
