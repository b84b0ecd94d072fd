"""Run a network in PyTorch: in FP32 on a CPU, and in FP16 with CUDA graphs on a GPU."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from polypwatch.contract import Array, Tensors
from polypwatch_export.precision import to_half
from polypwatch_serving.cascade.signatures import Signature
from polypwatch_training.store import run_network


class _Captured(NamedTuple):
    graph: torch.cuda.CUDAGraph
    views: Tensor
    outputs: tuple[Tensor, ...]


class TorchNetwork:
    """Networks this small are bound by kernel launches, which a graph replays as one.

    A graph has a fixed shape, so there is one for each power of two, and batches are padded.
    """

    def __init__(self, network: nn.Module, signature: Signature, gpu: int | None = None) -> None:
        self._signature = signature
        self._gpu = gpu
        self._graphs: dict[int, _Captured] = {}
        self._network = network
        if gpu is not None:
            self._network = to_half(network).cuda(gpu)

    def __call__(self, views: Array) -> Tensors:
        if self._gpu is None:
            return run_network(self._network, self._signature, views)
        count = len(views)
        size = 1 << (count - 1).bit_length()
        with torch.cuda.device(self._gpu):
            if size not in self._graphs:
                self._graphs[size] = self._capture(size)
            graph, static_views, outputs = self._graphs[size]
            static_views[:count].copy_(torch.from_numpy(views))
            graph.replay()
            named = zip(self._signature.outputs, outputs, strict=True)
            return {tensor.name: values[:count].cpu().numpy() for tensor, values in named}

    def _capture(self, size: int) -> _Captured:
        views = torch.zeros(size, *self._signature.inputs[0].dims, dtype=torch.uint8, device="cuda")
        side_stream = torch.cuda.Stream()
        side_stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side_stream):  # lazy allocations must happen before the capture
            for _ in range(3):
                self._network(views)
        torch.cuda.current_stream().wait_stream(side_stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            outputs = self._network(views)
        return _Captured(graph, views, outputs)
