"""The network: a feature pyramid, a context enhancement module and two heads."""

import math
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from polypwatch_serving.cascade.signatures import MAX_CANDIDATES
from polypwatch_training.afp_net.assignment import STRIDES_PER_BOX, Grid, decode, make_grid
from polypwatch_training.backbones import Backbone
from polypwatch_training.recipe import DetectorRecipe

_PRIOR = 0.01  # every point starts out as background


class Prediction(NamedTuple):
    logits: Tensor  # [batch, points]
    offsets: Tensor  # [batch, points, 4], as in eq. 4
    class_logits: Tensor  # [batch, points, classes]; no classes unless it is one-stage


def _block(layer: nn.Conv2d | nn.ConvTranspose2d) -> nn.Module:
    return nn.Sequential(layer, nn.BatchNorm2d(layer.out_channels), nn.ReLU())


def _upsample(channels: int, side: int, to_side: int) -> nn.ConvTranspose2d:
    kernel = to_side - 2 * side + 4  # 4 doubles the side, and other sizes reach an odd one
    return nn.ConvTranspose2d(channels, channels, kernel, stride=2, padding=1)


class Pyramid(nn.Module):
    """`levels` maps of equal width from the backbone's, enriched from the top down (eq. 1)."""

    def __init__(self, channels: list[int], sides: list[int], recipe: DetectorRecipe) -> None:
        super().__init__()
        width = recipe.channels
        self.sides = list(sides)
        self.lateral = nn.ModuleList(_block(nn.Conv2d(count, width, 1)) for count in channels)
        self.finer = None
        if len(sides) == 1:  # a transformer has one coarse map, and small polyps need a finer one
            self.finer = _block(nn.ConvTranspose2d(channels[0], width, 2, stride=2))
            self.sides.insert(0, 2 * sides[0])
        self.coarser = nn.ModuleList()
        while len(self.sides) < recipe.levels:  # SSD's extra layers: ..., 5, 3, 1
            padding = 0 if self.sides[-1] == 3 else 1
            self.coarser.append(_block(nn.Conv2d(width, width, 3, stride=2, padding=padding)))
            self.sides.append((self.sides[-1] + 2 * padding - 1) // 2)
        self.top_down = nn.ModuleList(
            nn.Sequential(nn.Conv2d(width, width, 1), _upsample(width, upper, lower))
            for lower, upper in (pairwise(self.sides) if recipe.fpn else ())
        )

    def forward(self, features: list[Tensor]) -> list[Tensor]:
        maps = [lateral(x) for lateral, x in zip(self.lateral, features, strict=True)]
        if self.finer is not None:
            maps.insert(0, self.finer(features[0]))
        for layer in self.coarser:
            maps.append(layer(maps[-1]))
        for level in reversed(range(len(self.top_down))):
            maps[level] = maps[level] + self.top_down[level](maps[level + 1])
        return maps


class ContextEnhancement(nn.Module):
    """Fig. 2: a third of the channels each goes through one, two and three dilated layers."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.widths = [(channels + branch) // 3 for branch in range(3)]
        self.branches = nn.ModuleList(
            nn.Sequential(*(_relu_conv(width, dilation=2) for _ in range(depth)))
            for depth, width in enumerate(self.widths, start=1)
        )

    def forward(self, features: Tensor) -> Tensor:
        chunks = torch.split(features, self.widths, dim=1)
        return torch.cat([branch(x) for branch, x in zip(self.branches, chunks, strict=True)], 1)


def _relu_conv(channels: int, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv2d(channels, channels, 3, padding=dilation, dilation=dilation)
    nn.init.kaiming_normal_(convolution.weight, nonlinearity="relu")
    return nn.Sequential(convolution, nn.ReLU())


def _subnet(channels: int, biases: list[float]) -> nn.Module:
    last = nn.Conv2d(channels, len(biases), 3, padding=1)
    nn.init.normal_(last.weight, std=0.003)
    last.bias = nn.Parameter(torch.tensor(biases))
    return nn.Sequential(_relu_conv(channels), last)


class Head(nn.Module):
    """All that follows the backbone. The levels share the context module and both subnets."""

    def __init__(self, backbone: Backbone, recipe: DetectorRecipe, classes: int) -> None:
        super().__init__()
        self.pyramid = Pyramid(backbone.channels, backbone.sides, recipe)
        self.context = ContextEnhancement(recipe.channels) if recipe.cem else nn.Identity()
        background = math.log(_PRIOR / (1 - _PRIOR))
        usual_size = math.log(STRIDES_PER_BOX)
        self.classify = _subnet(recipe.channels, biases=[background] + [0] * classes)
        self.localise = _subnet(recipe.channels, biases=[0, 0, usual_size, usual_size])

    def forward(self, features: list[Tensor]) -> Prediction:
        return self.predict(self.levels(features))

    def levels(self, features: list[Tensor]) -> list[Tensor]:
        """The pyramid's maps with their context, finest first."""
        return [self.context(level) for level in self.pyramid(features)]

    def predict(self, maps: list[Tensor]) -> Prediction:
        """Run the two prediction heads over the levels, each `[batch, channels, side, side]`."""

        def at_every_point(subnet: nn.Module) -> Tensor:
            outputs = torch.cat([subnet(level).flatten(2) for level in maps], dim=2)
            return outputs.transpose(1, 2).float()  # [batch, points, outputs]

        logits = at_every_point(self.classify)
        return Prediction(logits[..., 0], at_every_point(self.localise), logits[..., 1:])


class AfpNet(nn.Module):
    """The anchor-free polyp detector of Wang et al."""

    def __init__(self, recipe: DetectorRecipe, classes: int) -> None:
        super().__init__()
        self.one_stage = recipe.one_stage
        self.backbone = Backbone(recipe)
        self.head = Head(self.backbone, recipe, classes if recipe.one_stage else 0)
        # As buffers, the grid's tensors move with the network.
        for name, tensor in make_grid(self.head.pyramid.sides)._asdict().items():
            self.register_buffer(name, tensor, persistent=False)

    @property
    def grid(self) -> Grid:
        return Grid(*(getattr(self, name) for name in Grid._fields))

    def predict(self, images: Tensor) -> Prediction:
        prediction: Prediction = self.head(self.backbone(images))
        return prediction

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        """From uint8 BGR `[batch, size, size, 3]`.

        Returns:
            For the best points, by falling score: boxes `[batch, candidates, 4]` in shares of the
            image, and scores `[batch, candidates]`. A one-stage detector adds class probabilities
            `[batch, candidates, classes]`.
        """
        logits, offsets, class_logits = self.predict(images)
        best_logits, best = logits.topk(min(MAX_CANDIDATES, logits.shape[1]))

        def of_best(values: Tensor) -> Tensor:
            return values.gather(1, best[..., None].expand(-1, -1, values.shape[2]))

        found = of_best(decode(offsets, self.grid)), best_logits.sigmoid()
        return (*found, of_best(class_logits).softmax(dim=2)) if self.one_stage else found
