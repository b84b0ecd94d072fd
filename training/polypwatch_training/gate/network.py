"""Eq. 1 of Tian et al.: a binary classifier of feces and water."""

from torch import Tensor, nn

from polypwatch_training.backbones import Backbone
from polypwatch_training.recipe import GateRecipe


class Gate(nn.Module):
    def __init__(self, recipe: GateRecipe) -> None:
        super().__init__()
        self.backbone = Backbone(recipe)
        self.linear = nn.Linear(self.backbone.channels[-1], 1)

    def logits(self, images: Tensor) -> Tensor:
        logits: Tensor = self.linear(self.backbone(images)[-1].mean(dim=(2, 3)))
        return logits.float()

    def forward(self, images: Tensor) -> tuple[Tensor]:
        """The probability that the view is obscured: `[batch, 1]`."""
        return (self.logits(images).sigmoid(),)
