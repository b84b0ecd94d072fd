"""The first blocks of DINOv2-S, with low-rank adapters (Hu et al., 2021).

Adapters tune the transformer while only their few numbers are ours to store, and they are merged
into the weights before export, so they cost nothing to serve.
"""

from pathlib import Path
from typing import Any, Self

import torch
from safetensors.torch import load_file
from timm.layers.pos_embed import resample_abs_pos_embed
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn
from torch.nn import functional as F

PATCH = 14
WIDTH = 384
RANK = 16


class Dinov2(nn.Module):
    """Gives one map: the normalised tokens of the middle and of the last block, side by side."""

    def __init__(self, size: int, blocks: int, weights: Path | None) -> None:
        super().__init__()
        self.side = size // PATCH
        vit: Any = VisionTransformer(
            size, PATCH, embed_dim=WIDTH, depth=blocks, num_heads=6, init_values=1.0,
            num_classes=0, final_norm=False,
        )  # fmt: skip
        if weights:
            vit.load_state_dict(_in_timm_names(load_file(weights), blocks, self.side))
        self.vit = vit
        self.taps = sorted({(blocks - 1) // 2, blocks - 1})

    def train(self, mode: bool = True) -> Self:
        """Fused attention trains faster at large inputs. Served graphs keep its steps apart."""
        for block in self.vit.blocks:
            block.attn.fused_attn = mode
        return super().train(mode)

    def add_adapters(self, frozen_blocks: int) -> None:
        self.requires_grad_(False)
        for block in self.vit.blocks[frozen_blocks:]:
            attention, mlp = block.attn, block.mlp
            attention.qkv, attention.proj = Adapted(attention.qkv), Adapted(attention.proj)
            mlp.fc1, mlp.fc2 = Adapted(mlp.fc1), Adapted(mlp.fc2)

    def forward(self, images: Tensor) -> list[Tensor]:
        patches = self.vit.patch_embed(images)
        first = self.vit.cls_token.expand(patches.shape[0], -1, -1)
        tokens = torch.cat([first, patches], dim=1) + self.vit.pos_embed
        tapped = []
        for index, block in enumerate(self.vit.blocks):
            tokens = block(tokens)
            if index in self.taps:
                tapped.append(F.layer_norm(tokens[:, 1:], (WIDTH,)))
        return [torch.cat(tapped, dim=2).unflatten(1, (self.side, self.side)).permute(0, 3, 1, 2)]


class Adapted(nn.Module):
    """A frozen linear layer plus a trained low-rank change."""

    def __init__(self, base: nn.Linear) -> None:
        super().__init__()
        self.base = base
        self.down = nn.Linear(base.in_features, RANK, bias=False)
        self.up = nn.Linear(RANK, base.out_features)
        nn.init.zeros_(self.up.weight)
        nn.init.zeros_(self.up.bias)

    def forward(self, tokens: Tensor) -> Any:
        return self.base(tokens) + self.up(self.down(tokens))


@torch.no_grad()
def merge_adapters(module: nn.Module) -> None:
    for name, child in module.named_children():
        if isinstance(child, Adapted):
            child.base.weight.add_(child.up.weight @ child.down.weight)
            child.base.bias.add_(child.up.bias)
            setattr(module, name, child.base)
        else:
            merge_adapters(child)


def _in_timm_names(hub: dict[str, Tensor], blocks: int, side: int) -> dict[str, Tensor]:
    state = {
        "cls_token": hub["embeddings.cls_token"],
        "pos_embed": resample_abs_pos_embed(hub["embeddings.position_embeddings"], [side, side]),
    }
    for kind in ("weight", "bias"):
        state[f"patch_embed.proj.{kind}"] = hub[f"embeddings.patch_embeddings.projection.{kind}"]
    for index in range(blocks):
        ours, theirs = f"blocks.{index}", f"encoder.layer.{index}"
        for number in (1, 2):
            state[f"{ours}.ls{number}.gamma"] = hub[f"{theirs}.layer_scale{number}.lambda1"]
        for kind in ("weight", "bias"):
            state[f"{ours}.attn.qkv.{kind}"] = torch.cat(
                [hub[f"{theirs}.attention.attention.{x}.{kind}"] for x in ("query", "key", "value")]
            )
            state[f"{ours}.attn.proj.{kind}"] = hub[f"{theirs}.attention.output.dense.{kind}"]
            for layer in ("norm1", "norm2", "mlp.fc1", "mlp.fc2"):
                state[f"{ours}.{layer}.{kind}"] = hub[f"{theirs}.{layer}.{kind}"]
    return state
