"""A backbone and two fully connected layers with concrete dropout (fig. 4b)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from polypwatch_training.backbones import Backbone
from polypwatch_training.recipe import ClassifierRecipe

_RELAXATION = 0.1  # the concrete distribution's temperature
_FIRST_RATE = 0.2
_LENGTH_SCALE = 1e-2
_NOISE_SAMPLES = 20


class ConcreteLinear(nn.Module):
    """A linear layer that learns the rate of dropout on its inputs (Gal, Hron and Kendall)."""

    def __init__(self, inputs: int, outputs: int, bayesian: bool) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs)
        first = torch.tensor([math.log(_FIRST_RATE / (1 - _FIRST_RATE))])
        self.rate_logit = nn.Parameter(first) if bayesian else None

    def forward(self, values: Tensor) -> Tensor:
        if self.rate_logit is not None:
            noise = torch.rand(values.shape, device=values.device).logit(eps=1e-7)
            dropped = torch.sigmoid((self.rate_logit + noise) / _RELAXATION)
            values = values * (1 - dropped) / (1 - self.rate_logit.sigmoid())
        outputs: Tensor = self.linear(values)
        return outputs

    def divergence(self) -> Tensor:
        """The KL term of eq. 12, up to a constant: a weight decay, less the masks' entropy."""
        if self.rate_logit is None:
            return self.linear.weight.new_zeros(())
        rate = self.rate_logit.sigmoid()
        entropy = F.binary_cross_entropy_with_logits(self.rate_logit, rate)
        weights = _LENGTH_SCALE**2 * self.linear.weight.square().sum() / (2 * (1 - rate[0]))
        return weights - self.linear.in_features * entropy


class BayesianHead(nn.Module):
    """Gives one sample of the logits, and their log variances: the aleatoric uncertainty."""

    def __init__(self, features: int, classes: int, recipe: ClassifierRecipe) -> None:
        super().__init__()
        self.bayesian = recipe.bayesian
        self.hidden = ConcreteLinear(features, recipe.hidden, recipe.bayesian)
        self.output = ConcreteLinear(recipe.hidden, 2 * classes, recipe.bayesian)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """From `[batch, features]` to two tensors of `[batch, classes]`."""
        logits, log_variances = self.output(self.hidden(features).relu()).float().chunk(2, dim=1)
        return logits, log_variances

    def loss(self, features: Tensor, labels: Tensor, training_size: int) -> Tensor:
        """Eq. 12, for each example."""
        logits, log_variances = self(features)
        if not self.bayesian:
            return F.cross_entropy(logits, labels)
        divergence = self.hidden.divergence() + self.output.divergence()
        return aleatoric_loss(logits, log_variances, labels) + divergence / training_size


def aleatoric_loss(logits: Tensor, log_variances: Tensor, labels: Tensor) -> Tensor:
    """Kendall and Gal's: the likelihood is averaged over Gaussian noise on the logits."""
    noise = torch.randn(_NOISE_SAMPLES, *logits.shape, device=logits.device)
    samples = (logits + noise * (log_variances / 2).exp()).log_softmax(dim=2)
    return F.nll_loss(samples.logsumexp(dim=0) - math.log(_NOISE_SAMPLES), labels)


class Classifier(nn.Module):
    """The polyp classifier of Tian et al., on crops."""

    def __init__(self, recipe: ClassifierRecipe, classes: int) -> None:
        super().__init__()
        self.backbone = Backbone(recipe)
        self.head = BayesianHead(self.backbone.channels[-1], classes, recipe)

    def forward(self, images: Tensor) -> tuple[Tensor]:
        """From uint8 BGR `[batch, size, size, 3]` to `[batch, features]`.

        An exported dropout does nothing, so the head is left out, and the server samples it.
        """
        return (self.backbone(images)[-1].mean(dim=(2, 3)),)
