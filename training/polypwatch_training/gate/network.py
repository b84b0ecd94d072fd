"""The gate of Tian et al. (eq. 1), with a second output for views outside the body."""

from typing import Any

import torch
from torch import Tensor, nn

from polypwatch_training.backbones import Backbone
from polypwatch_training.recipe import GateRecipe

SOILED = 0
OUTSIDE = 1
_NEVER = -20.0  # a logit


class Gate(nn.Module):
    """Two binary classifiers on the mean of one backbone's features."""

    def __init__(self, recipe: GateRecipe) -> None:
        super().__init__()
        self.backbone = Backbone(recipe)
        self.linear = nn.Linear(self.backbone.channels[-1], 2)
        self.linear.register_load_state_dict_pre_hook(_add_missing_output)

    def logits(self, images: Tensor) -> Tensor:
        """`[batch, 2]`, with the columns `SOILED` and `OUTSIDE`."""
        features = self.backbone(images)[-1].mean(dim=(2, 3))
        logits: Tensor = self.linear(features)
        return logits.float()

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The probabilities of feces or water, and of a view outside the body: `[batch, 1]`."""
        probabilities = self.logits(images).sigmoid()
        return probabilities[:, SOILED : SOILED + 1], probabilities[:, OUTSIDE : OUTSIDE + 1]

    @torch.no_grad()
    def never_say_outside(self) -> None:
        """For a gate that has seen no such frame, whose output for them would be chance."""
        self.linear.weight[OUTSIDE] = 0
        self.linear.bias[OUTSIDE] = _NEVER


def _add_missing_output(_: nn.Module, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
    """Migrate the gate of format 1, which has the first output alone."""
    weight = state.get(prefix + "weight")
    if weight is not None and len(weight) == 1:
        state[prefix + "weight"] = torch.cat([weight, torch.zeros_like(weight)])
        state[prefix + "bias"] = torch.cat([state[prefix + "bias"], torch.tensor([_NEVER])])
