"""Deep InfoMax (eqs. 2 to 4): learn the encoder from normal frames alone."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from polypwatch_training.fsad_net.network import EMBEDDING, Encoder

# The paper prints 0.1 for the local term and 1 for the prior, but says that it follows Hjelm et
# al., who have them this way round.
GLOBAL_WEIGHT = 0.5
LOCAL_WEIGHT = 1.0
PRIOR_WEIGHT = 0.1


def jensen_shannon_loss(joint: Tensor, marginal: Tensor) -> Tensor:
    """Minus a lower bound on mutual information; a stable stand-in for eq. 3."""
    return F.softplus(-joint.float()).mean() + F.softplus(marginal.float()).mean()


class DeepInfoMax(nn.Module):
    """An encoder with its global, local and prior discriminators."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder
        self.summarise = nn.Sequential(
            *(nn.Conv2d(encoder.local_channels, 128, 3, padding=1), nn.ReLU()),
            *(nn.Conv2d(128, 64, 3, padding=1), nn.ReLU()),
            *(nn.Conv2d(64, 32, 3, padding=1), nn.AdaptiveAvgPool2d(4), nn.Flatten()),
        )
        self.global_discriminator = nn.Sequential(
            nn.Linear(32 * 16 + EMBEDDING, 512), nn.ReLU(), nn.Linear(512, 1)
        )
        self.local_discriminator = nn.Sequential(
            *(nn.Conv2d(encoder.local_channels + EMBEDDING, 512, 1), nn.ReLU()),
            *(nn.Conv2d(512, 512, 1), nn.ReLU()),
            nn.Conv2d(512, 1, 1),
        )
        self.prior_discriminator = nn.Sequential(
            nn.Linear(EMBEDDING, 1000),
            nn.ReLU(),
            nn.Linear(1000, 200),
            nn.ReLU(),
            nn.Linear(200, 1),
        )

    def forward(self, images: Tensor) -> Tensor:
        """The loss of eq. 2, for uint8 BGR `[batch, size, size, 3]`."""
        embedding, local = self.encoder(images)
        # Each discriminator tells an image with its own embedding (the joint distribution) from
        # the same image with another's (the product of the marginals).
        others = embedding.roll(1, dims=0)
        summary = self.summarise(local)

        def score_globally(paired: Tensor) -> Any:
            return self.global_discriminator(torch.cat([summary, paired], dim=1))

        def score_locally(paired: Tensor) -> Any:
            at_every_cell = paired[..., None, None].expand(-1, -1, *local.shape[2:])
            return self.local_discriminator(torch.cat([local, at_every_cell], dim=1))

        global_loss = jensen_shannon_loss(score_globally(embedding), score_globally(others))
        local_loss = jensen_shannon_loss(score_locally(embedding), score_locally(others))

        # Eq. 4 is a game. The same values with the gradient reversed let one step play both sides.
        reversed_gradient = 2 * embedding.detach() - embedding
        prior_loss = jensen_shannon_loss(
            self.prior_discriminator(torch.randn_like(embedding)),
            self.prior_discriminator(reversed_gradient),
        )
        return GLOBAL_WEIGHT * global_loss + LOCAL_WEIGHT * local_loss + PRIOR_WEIGHT * prior_loss
