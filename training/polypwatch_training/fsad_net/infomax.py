"""Deep InfoMax (eqs. 2 to 4): learn the encoder from normal frames alone."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from polypwatch_training.fsad_net.network import EMBEDDING, Encoder, Encoding

# The paper prints 0.1 for the local term and 1 for the prior, but says that it follows Hjelm et
# al., who have them this way round.
GLOBAL_WEIGHT, LOCAL_WEIGHT, PRIOR_WEIGHT = 0.5, 1.0, 0.1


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
        self.judge_whole = nn.Sequential(
            nn.Linear(32 * 16 + EMBEDDING, 512), nn.ReLU(), nn.Linear(512, 1)
        )
        self.judge_part = nn.Sequential(
            *(nn.Conv2d(encoder.local_channels + EMBEDDING, 512, 1), nn.ReLU()),
            *(nn.Conv2d(512, 512, 1), nn.ReLU()),
            nn.Conv2d(512, 1, 1),
        )
        self.judge_prior = nn.Sequential(
            nn.Linear(EMBEDDING, 1000),
            nn.ReLU(),
            nn.Linear(1000, 200),
            nn.ReLU(),
            nn.Linear(200, 1),
        )

    def terms(self, encoding: Encoding) -> tuple[Tensor, Tensor, Tensor]:
        """The global, local and prior losses."""
        own, local = encoding
        other = own.roll(1, dims=0)  # another image's embedding: the product of the marginals
        summary = self.summarise(local)
        whole = (self.judge_whole(torch.cat([summary, e], dim=1)) for e in (own, other))
        spread = (e[..., None, None].expand(-1, -1, *local.shape[2:]) for e in (own, other))
        part = (self.judge_part(torch.cat([local, e], dim=1)) for e in spread)
        # Eq. 4 is a game. The same values with the gradient reversed let one step play both sides.
        opposed = 2 * own.detach() - own
        prior = (self.judge_prior(e) for e in (torch.randn_like(own), opposed))
        return jensen_shannon_loss(*whole), jensen_shannon_loss(*part), jensen_shannon_loss(*prior)

    def forward(self, images: Tensor) -> Tensor:
        whole, part, prior = self.terms(self.encoder(images))
        return GLOBAL_WEIGHT * whole + LOCAL_WEIGHT * part + PRIOR_WEIGHT * prior
