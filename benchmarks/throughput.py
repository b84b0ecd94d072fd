"""The papers' pipeline and ours, side by side, on the same frames. On a GPU if there is one.

    python -m benchmarks.throughput [VIDEO] [--runtime pytorch]

Every frame goes through all four networks. It first checks the served answers: a GPU's against
PyTorch in FP32, and a CPU's against the networks alone. `experiments.precision` judges its int8.
"""

import argparse
import itertools
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

from benchmarks.caller import Callers
from benchmarks.common import REFERENCE, SECONDS, Measure, in_turns, polyp_requests, rate, serve
from polypwatch.contract import Array
from polypwatch.transport import Connection
from polypwatch_app.hosting.runtime import has_gpu, serving_repository
from polypwatch_app.hosting.tensorrt import run_served
from polypwatch_export.parity import FP16_TOLERANCE, check_parity
from polypwatch_export.torch_runtime import TorchNetwork
from polypwatch_serving.cascade.views import frame_view
from polypwatch_serving.files.decoding import decode
from polypwatch_serving.runtimes.networks import Network, open_graph
from polypwatch_serving.triton.server import TritonServer
from polypwatch_serving.weights.format import DEFAULT_WEIGHTS, NetworkName
from polypwatch_serving.weights.repository import MAX_BATCH, Target, graph_file
from polypwatch_training.recipe import Recipe, load_recipe
from polypwatch_training.store import build, load_network

GPU = 0 if has_gpu() else None
TARGET: Target = "cpu" if GPU is None else "gpu"
BATCH = MAX_BATCH[TARGET]
ALONE = "Our networks alone, in the serving runtime"


def eager(network: nn.Module) -> Network:
    device = "cpu" if GPU is None else "cuda"
    network.to(device).eval().requires_grad_(False)
    return lambda views: {"": network(torch.from_numpy(views).to(device))[0].cpu().numpy()}


def networks_alone(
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
    errors = []
    with Connection(server.address, None) as connection:
        for name, size in REFERENCE.info.sizes.items():
            expected = networks[name] if GPU is None else partial(REFERENCE.run, name)
            served = partial(run_served, connection, name)
            errors.append(check_parity(name, expected, served, size, FP16_TOLERANCE, (1, 3, BATCH)))
    print(f"Parity holds: the largest error is {max(errors):.1e}")


def in_serving_runtime(repository: Path, name: NetworkName) -> Network:
    graph = graph_file(repository, name)
    if graph.exists():
        return open_graph(graph, TARGET, GPU)
    return TorchNetwork(load_network(DEFAULT_WEIGHTS, name), REFERENCE.signatures[name], GPU)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", nargs="?", type=Path)
    parser.add_argument("--runtime", default="auto", choices=["auto", "cuda", "pytorch"])
    args = parser.parse_args()
    print("GPU:", "none" if GPU is None else torch.cuda.get_device_name(GPU))
    requests = polyp_requests(args.video)
    images = [decode(request["IMAGE"][0, 0]) for request in requests]
    ours = Recipe.model_validate(REFERENCE.info.recipe)
    paper = load_recipe("paper")
    paper = paper.replace(
        **{name: part.replace(pretrained="") for name, part in paper.networks.items()}
    )

    measures = {
        "The papers' networks, eager": networks_alone(
            {n: eager(build(n, paper, 5)) for n in paper.networks}, paper, images, 1
        ),
        "Our networks, eager": networks_alone(
            {n: eager(load_network(DEFAULT_WEIGHTS, n)) for n in ours.networks}, ours, images, 1
        ),
    }
    with serving_repository(None, args.runtime) as repository:
        fastest = {name: in_serving_runtime(repository, name) for name in ours.networks}
        with (
            serve(repository, lambda config: config.ClearField("dynamic_batching")) as unbatched,
            TritonServer(repository) as server,
            Callers() as callers,
        ):
            for each in (unbatched, server):
                check_answers(each, fastest)
            single, batched = (networks_alone(fastest, ours, images, batch) for batch in (1, BATCH))
            measures[ALONE] = max(single, batched, key=lambda measure: measure())
            for name, each in (("Served, without batching", unbatched), ("Served", server)):
                measures[name] = partial(callers.rate, each.address, requests, 2 * BATCH, SECONDS)
            rates = in_turns(measures)
    print("| | Frames a second | Times the papers' speed | Share of the networks' own speed |")
    papers = next(iter(rates.values()))
    alone = rates[ALONE]
    for name, value in rates.items():
        print(f"| {name} | {value:.1f} | {value / papers:.1f}x | {value / alone:.0%} |")


if __name__ == "__main__":
    main()
