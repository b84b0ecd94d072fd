"""The papers' pipeline and ours, side by side, on the same frames. On a GPU if there is one.

    python -m benchmarks.throughput [VIDEO] [--runtime pytorch]

Every frame goes through all four networks. It first checks the served answers: a GPU's against
PyTorch in FP32, and a CPU's against the bare networks. `experiments.precision` judges its int8.
"""

import argparse
import itertools
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

from benchmarks.common import REFERENCE, Measure, in_turns, polyp_requests, rate, serve, served_rate
from polypwatch.contract import Array, Tensors
from polypwatch.transport import Connection, from_outputs, to_inputs
from polypwatch_export.launch import has_gpu, serving_repository
from polypwatch_export.parity import FP16_TOLERANCE, check_parity
from polypwatch_export.torch_runtime import TorchNetwork
from polypwatch_serving.decoding import decode
from polypwatch_serving.members import VIEWS, members
from polypwatch_serving.repository import MAX_BATCH, Target, graph_file
from polypwatch_serving.runtime import Network, open_graph
from polypwatch_serving.server import TritonServer
from polypwatch_serving.views import frame_view
from polypwatch_serving.weights import DEFAULT_WEIGHTS, NetworkName
from polypwatch_training.recipe import Recipe, load_recipe
from polypwatch_training.store import build, load_network

GPU = 0 if has_gpu() else None
TARGET: Target = "cpu" if GPU is None else "gpu"
BATCH = MAX_BATCH[TARGET]
FLOOR = "Our networks, bare in the serving runtime"


def eager(network: nn.Module) -> Network:
    device = "cpu" if GPU is None else "cuda"
    network.to(device).eval().requires_grad_(False)
    return lambda views: {"": network(torch.from_numpy(views).to(device))[0].cpu().numpy()}


def bare(
    networks: dict[NetworkName, Network], recipe: Recipe, images: Sequence[Array], batch: int
) -> Measure:
    """Frames a second of the networks alone, with no decoding, resizing or suppression."""
    frames = list(itertools.islice(itertools.cycle(images), batch))
    views = {
        name: np.stack([frame_view(f, recipe.networks[name].size) for f in frames])
        for name in networks
    }
    return lambda: batch * rate(lambda _: [run(views[name]) for name, run in networks.items()])


def check_answers(server: TritonServer, networks: dict[NetworkName, Network]) -> None:
    with Connection(server.address, None) as client:

        def infer(name: NetworkName, views: Array) -> Tensors:
            inputs = to_inputs({VIEWS[name]: views})
            return from_outputs(client.infer(name, inputs, client_timeout=60))

        def error(name: NetworkName) -> float:
            expected = networks[name] if GPU is None else partial(REFERENCE.run, name)
            size, batches = REFERENCE.info.sizes[name], (1, 3, BATCH)
            return check_parity(name, expected, partial(infer, name), size, FP16_TOLERANCE, batches)

        print(f"Parity holds: the largest error is {max(map(error, REFERENCE.info.sizes)):.1e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", nargs="?", type=Path)
    parser.add_argument("--runtime", default="auto", choices=["auto", "cuda", "pytorch"])
    args = parser.parse_args()
    print("GPU:", "none" if GPU is None else torch.cuda.get_device_name(GPU))
    requests = polyp_requests(args.video)
    images = [decode(request["IMAGE"][0, 0]) for request in requests]
    ours, paper = Recipe.model_validate(REFERENCE.info.recipe), load_recipe("paper")
    paper = paper.replace(
        **{name: part.replace(pretrained="") for name, part in paper.networks.items()}
    )

    measures = {
        "The papers' networks, eager": bare(
            {n: eager(build(n, paper, 5)) for n in paper.networks}, paper, images, 1
        ),
        "Our networks, eager": bare(
            {n: eager(load_network(DEFAULT_WEIGHTS, n)) for n in ours.networks}, ours, images, 1
        ),
    }
    with serving_repository(None, args.runtime) as repository:
        fastest: dict[NetworkName, Network] = {
            name: open_graph(graph, TARGET, GPU)
            if (graph := graph_file(repository, name)).exists()
            else TorchNetwork(
                load_network(DEFAULT_WEIGHTS, name), members(REFERENCE.info)[name], GPU
            )
            for name in ours.networks
        }
        with (
            serve(repository, lambda config: config.ClearField("dynamic_batching")) as unbatched,
            TritonServer(repository) as server,
        ):
            for each in (unbatched, server):
                check_answers(each, fastest)
            single, batched = (bare(fastest, ours, images, batch) for batch in (1, BATCH))
            measures[FLOOR] = max(single, batched, key=lambda measure: measure())
            for name, each in (("Served, without batching", unbatched), ("Served", server)):
                measures[name] = partial(served_rate, each, requests, 2 * BATCH)
            rates = in_turns(measures)
    print("| | Frames a second | Against the papers | Against bare |")
    papers, floor = next(iter(rates.values())), rates[FLOOR]
    for name, value in rates.items():
        print(f"| {name} | {value:.1f} | {value / papers:.1f}x | {value / floor:.0%} |")


if __name__ == "__main__":
    main()
