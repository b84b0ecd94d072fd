"""The first blocks of DINOv2, with low-rank adapters (Hu et al., 2021).

Adapters tune the transformer while only their few numbers are ours to store, and they are merged
into the weights before export, so they cost nothing to serve.
"""

import re
from pathlib import Path
from typing import Any, Self

import timm
import torch
from safetensors.torch import load_file
from timm.models.vision_transformer import checkpoint_filter_fn
from torch import Tensor, nn
from torch.nn import functional as F

PATCH = 14
RANK = 16
_TIMM_NAMES = {
    r"^embeddings\.": "",
    r"position_embeddings": "pos_embed",
    r"patch_embeddings\.projection": "patch_embed.proj",
    r"^encoder\.layer": "blocks",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
    r"attention\.attention": "attn",
    r"attention\.output\.dense": "attn.proj",
}


class Dinov2(nn.Module):
    """Gives one map: the normalised tokens of the middle and of the last block, side by side."""

    def __init__(
        self, size: int, blocks: int, weights: Path | None, variant: str = "small"
    ) -> None:
        super().__init__()
        self.side = size // PATCH
        vit: Any = timm.create_model(
            f"vit_{variant}_patch14_dinov2", img_size=size, depth=blocks, final_norm=False
        )
        self.vit = vit
        if weights:
            # timm fits the position embedding to our size. The blocks past ours are left out.
            state = checkpoint_filter_fn(_in_timm_names(load_file(weights)), vit)
            self.vit.load_state_dict({name: state[name] for name in self.vit.state_dict()})
        self.taps = sorted({(blocks - 1) // 2, blocks - 1})

    def train(self, mode: bool = True) -> Self:
        """Fused attention trains faster at large inputs. Served graphs keep its steps apart."""
        for block in self.vit.blocks:
            block.attn.fused_attn = mode
        return super().train(mode)

    def add_adapters(self, frozen_blocks: int) -> None:
        self.requires_grad_(False)
        for block in self.vit.blocks[frozen_blocks:]:
            block.attn.qkv = Adapted(block.attn.qkv)
            block.attn.proj = Adapted(block.attn.proj)
            block.mlp.fc1 = Adapted(block.mlp.fc1)
            block.mlp.fc2 = Adapted(block.mlp.fc2)

    def forward(self, images: Tensor) -> list[Tensor]:
        """From normalised RGB `[batch, 3, size, size]` to `[batch, channels, side, side]`."""
        patches = self.vit.patch_embed(images)
        class_token = self.vit.cls_token.expand(patches.shape[0], -1, -1)
        tokens = torch.cat([class_token, patches], dim=1) + self.vit.pos_embed
        tapped = []
        for index, block in enumerate(self.vit.blocks):
            tokens = block(tokens)
            if index in self.taps:
                tapped.append(F.layer_norm(tokens[:, 1:], tokens.shape[2:]))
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


def _in_timm_names(checkpoint: dict[str, Tensor]) -> dict[str, Tensor]:
    """Stored weights name Meta's checkpoint, which is in the layout of `transformers`."""
    state = {}
    for name, tensor in checkpoint.items():
        for pattern, replacement in _TIMM_NAMES.items():
            name = re.sub(pattern, replacement, name)
        state[name] = tensor
    for query in [name for name in state if ".query." in name]:
        parts = [state.pop(query.replace("query", part)) for part in ("query", "key", "value")]
        state[query.replace("query", "qkv")] = torch.cat(parts)
    return state
