"""Half precision for a GPU, with the sensitive operations left in FP32.

TensorRT 11 takes its precision from the graph, so the types are set here, before export. The
matrix products and convolutions, where the time goes, are FP16. Input normalisation, the
transformer's residual stream and layer norms, box decoding and the final scores stay FP32.
"""

import copy
from typing import Any

from timm.layers.attention import Attention
from timm.layers.mlp import Mlp
from torch import Tensor, nn

from polypwatch_training.afp_net.network import Head
from polypwatch_training.backbones import Backbone
from polypwatch_training.dinov2 import Dinov2


class _Half(nn.Module):
    """Runs a module in FP16, between FP32 inputs and outputs."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner.half()

    def forward(self, values: Tensor | list[Tensor], **options: Any) -> Any:
        halved = [x.half() for x in values] if isinstance(values, list) else values.half()
        out = self.inner(halved, **options)
        if isinstance(out, list):
            return [x.float() for x in out]
        return out.float() if isinstance(out, Tensor) else out  # the detector's head casts itself


def to_half(network: nn.Module) -> nn.Module:
    """A copy of `network` whose costly modules run in FP16."""
    network = copy.deepcopy(network)
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            convolutional = isinstance(parent, Backbone) and not isinstance(child, Dinov2)
            if convolutional or isinstance(child, Attention | Mlp | Head):
                setattr(parent, name, _Half(child))
    return network.eval()
