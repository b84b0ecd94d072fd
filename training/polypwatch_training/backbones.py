"""Feature extractors. Each takes uint8 BGR `[batch, size, size, 3]` and normalises it itself."""

from itertools import pairwise
from typing import Any

import timm
import torch
from torch import Tensor, nn

from polypwatch_training.dinov2 import Dinov2
from polypwatch_training.hub import download
from polypwatch_training.recipe import NetworkRecipe


class Backbone(nn.Module):
    """Gives `[batch, channels, side, side]` maps, the finest first."""

    mean: Tensor
    std: Tensor

    def __init__(self, recipe: NetworkRecipe) -> None:
        super().__init__()
        self.frozen = recipe.tuning == "frozen"
        self.body = _body(recipe)
        if self.frozen:
            self.body.requires_grad_(False)
        imagenet = 255 * torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
        self.register_buffer("mean", imagenet[0, :, None, None], persistent=False)
        self.register_buffer("std", imagenet[1, :, None, None], persistent=False)
        with torch.no_grad():
            maps = self.eval()(torch.zeros(1, recipe.size, recipe.size, 3))
        self.channels: list[int] = [features.shape[1] for features in maps]
        self.sides: list[int] = [features.shape[2] for features in maps]
        self.train()

    def forward(self, images: Tensor) -> list[Tensor]:
        rgb = images.float().permute(0, 3, 1, 2).flip(1)  # planes first, which vectorises the rest
        return list(self.body((rgb - self.mean) / self.std))

    def train(self, mode: bool = True) -> "Backbone":
        return super().train(mode and not self.frozen)  # frozen batch statistics stay frozen


class Conv4(nn.Sequential):
    """FSAD-Net's own encoder: 4x4 convolutions of 64, 128, 256 and 512 filters, at stride 2."""

    def __init__(self) -> None:
        super().__init__()
        for before, after in pairwise((3, 64, 128, 256, 512)):
            convolution = nn.Conv2d(before, after, 4, 2, 1, bias=False)
            self.append(nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU()))

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = [images]
        for layer in self:
            maps.append(layer(maps[-1]))
        return maps[-2:]


def _body(recipe: NetworkRecipe) -> nn.Module:
    if recipe.backbone == "conv4":
        return Conv4()
    weights = download(recipe.pretrained) if recipe.pretrained else None
    if recipe.is_transformer:
        variant = recipe.backbone.removeprefix("dinov2-")
        transformer = Dinov2(recipe.size, recipe.blocks, weights, variant)
        if recipe.tuning == "lora":
            transformer.add_adapters(recipe.frozen_blocks)
        return transformer
    options: dict[str, Any] = {"pretrained_cfg_overlay": {"file": weights}} if weights else {}
    # Strides 8 and up. Of VGG16 that is conv4_3 and conv5_3, as in the paper.
    stages = (3, 4) if recipe.backbone == "vgg16" else (2, 3, 4)
    return timm.create_model(
        recipe.backbone, pretrained=bool(weights), features_only=True, out_indices=stages, **options
    )
