"""A backbone and a small head that judge one box from its surroundings."""

from torch import Tensor, nn

from polypwatch_training.backbones import Backbone
from polypwatch_training.recipe import VerifierRecipe

_USUAL_SHIFT = 0.2  # of the box


class Verifier(nn.Module):
    def __init__(self, recipe: VerifierRecipe) -> None:
        super().__init__()
        self.backbone = Backbone(recipe)
        last = nn.Linear(32 * self.backbone.sides[-1] ** 2, 5)
        nn.init.zeros_(last.weight)
        # Not pooled: a polyp beside the box must not vouch for it.
        self.head = nn.Sequential(
            nn.Conv2d(self.backbone.channels[-1], 64, 1),
            nn.BatchNorm2d(64),
            nn.ReLU(),
            nn.Conv2d(64, 32, 3, padding=1),
            nn.BatchNorm2d(32),
            nn.ReLU(),
            nn.Flatten(),
            nn.Dropout(0.1),
            last,
        )

    def predict(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The logit that the box holds a polyp, and how far that polyp's edges are from the box's.

        Only training uses the edges.
        """
        values = self.head(self.backbone(images)[-1]).float()
        return values[:, :1], _USUAL_SHIFT * values[:, 1:]

    def forward(self, images: Tensor) -> tuple[Tensor]:
        return (self.predict(images)[0],)
