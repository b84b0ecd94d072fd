"""Other runtimes and server settings on a CPU, each beside the one that serves.

python -m benchmarks.tuning [VIDEO]
"""

import sys
import tempfile
import timeit
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnxruntime
from onnxruntime.quantization import quantize_dynamic
from tritonclient.grpc.model_config_pb2 import ModelConfig

from benchmarks.common import REFERENCE, in_turns, polyp_requests, serve, served_rate
from polypwatch.contract import Array, Tensors
from polypwatch_export.freshness import ensure_repository
from polypwatch_serving.members import VIEWS
from polypwatch_serving.repository import graph_file
from polypwatch_serving.runtime import OnnxNetwork, OpenVinoNetwork
from polypwatch_serving.views import frame_view
from polypwatch_serving.weights import DEFAULT_WEIGHTS, NETWORKS

Run = Callable[[Array], Any]


def spinning(graph: Path) -> Run:
    session = onnxruntime.InferenceSession(graph)
    return lambda views: session.run(None, {VIEWS[graph.parts[-3]]: views})  # type: ignore[index]


def int8(graph: Path) -> Run:
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        quantize_dynamic(graph, file.name, ["MatMul"], per_channel=True, reduce_range=True)
        return OnnxNetwork(Path(file.name))


RUNTIMES: dict[str, Callable[[Path], Run]] = {
    "OpenVINO, as served": OpenVinoNetwork,
    "OpenVINO, one thread": partial(OpenVinoNetwork, threads=1),
    "OpenVINO, no int8": partial(OpenVinoNetwork, int8=False),
    "OpenVINO, FP32": partial(OpenVinoNetwork, bfloat16=False, int8=False),
    "ONNX Runtime": OnnxNetwork,
    "ONNX Runtime, int8": int8,
}


def threads(config: ModelConfig, count: int, instances: int = 1) -> None:
    if config.name in NETWORKS:
        config.parameters["intra_op_thread_count"].string_value = str(count)
        config.instance_group[0].count = instances


SETTINGS: dict[str, Callable[[ModelConfig], object]] = {
    "As served": lambda config: None,
    "One thread for each network": partial(threads, count=1),
    "One thread, and two instances": partial(threads, count=1, instances=2),
    "Batches wait 5 ms": lambda config: setattr(
        config.dynamic_batching, "max_queue_delay_microseconds", 5000
    ),
}


def race(work: Mapping[str, Callable[[], object]]) -> None:
    timers = {name: partial(timeit.timeit, each, number=1) for name, each in work.items()}
    for name, seconds in in_turns(timers, rounds=45).items():
        print(f"| {name} | {1000 * seconds:.2f} ms |", flush=True)


def compare_runtimes(repository: Path, image: Array) -> None:
    def all_four(load: Callable[[Path], Run]) -> Callable[[], object]:
        pairs = [
            (load(graph_file(repository, name)), frame_view(image, size)[None])
            for name, size in REFERENCE.info.sizes.items()
        ]
        return lambda: [network(views) for network, views in pairs]

    race({name: all_four(load) for name, load in RUNTIMES.items()})
    race({"ONNX Runtime, idle threads spin": all_four(spinning)})  # alone, or it slows the others
    detector, view = (
        int8(graph_file(repository, "afp_net")),
        frame_view(image, REFERENCE.info.sizes["afp_net"]),
    )
    alone, beside = (detector(np.stack(v))["POINT_SCORES"][0] for v in ([view], [view, ~view]))
    moved = abs(alone - beside).max()
    print(f"In ONNX Runtime's int8, a neighbour in the batch moves a score by {moved:.3f}")


def compare_settings(repository: Path, requests: Sequence[Tensors]) -> None:
    with ExitStack() as stack:
        servers = {
            name: stack.enter_context(serve(repository, change))
            for name, change in SETTINGS.items()
        }
        alone, busy = (
            in_turns({n: partial(served_rate, s, requests, callers) for n, s in servers.items()})
            for callers in (1, 8)
        )
    print("| Setting | A lone frame | Frames a second, from 8 callers |")
    for name in SETTINGS:
        print(f"| {name} | {1000 / alone[name]:.0f} ms | {busy[name]:.1f} |")


def main() -> None:
    repository = ensure_repository(DEFAULT_WEIGHTS)
    requests = polyp_requests(Path(sys.argv[1]) if sys.argv[1:] else None)
    decode = partial(cv2.imdecode, np.frombuffer(requests[0]["IMAGE"][0, 0], np.uint8))
    race(
        {
            "Decode": partial(decode, cv2.IMREAD_COLOR),
            "Decode at half size": partial(decode, cv2.IMREAD_REDUCED_COLOR_2),
        }
    )
    compare_runtimes(repository, np.asarray(decode(cv2.IMREAD_COLOR)))
    compare_settings(repository, requests)


if __name__ == "__main__":
    main()
