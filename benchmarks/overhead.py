"""What a frame costs the server outside the networks, which is what limits a server with a GPU.

    python -m benchmarks.overhead [VIDEO]

The real ensemble is served, but each network only repeats its true answer for one frame. That
frame has a polyp: the first of VIDEO, or a synthetic one. It is served again with a detector that
finds nothing.
"""

import os
import re
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import psutil
from onnx import helper, numpy_helper

from benchmarks.caller import Callers
from polypwatch.contract import Array, Tensors
from polypwatch.wire import prepare
from polypwatch_app.media.demo_clip import CLEAN_UNTIL_S, clip_frame
from polypwatch_app.media.reading import read_frames
from polypwatch_export.cache import ensure_repository
from polypwatch_serving.cascade.local import open_repository, run_pipeline
from polypwatch_serving.triton.server import TritonServer
from polypwatch_serving.weights.format import DEFAULT_WEIGHTS, NETWORKS, NetworkName
from polypwatch_serving.weights.repository import RepositoryMetadata, graph_file

SECONDS = 5
IN_FLIGHT = 2 * (os.cpu_count() or 1)
STAND_INS = "constant networks"


def true_answers(repository: Path, request: Tensors) -> dict[NetworkName, Tensors]:
    """What each network says of the frame, or of its first polyp."""
    stages = open_repository(repository)
    run = stages.run
    answers = {}

    def recording(name: NetworkName, views: Array) -> Tensors:
        answers[name] = run(name, views[:1])
        return run(name, views)

    stages.run = recording
    if not run_pipeline(stages, request)["COUNT"].any():
        raise SystemExit("the detector finds no polyp in that frame")
    return answers


def make_constant(graph: Path, answer: Tensors) -> None:
    """Replace a graph by one with the same tensors, which gives `answer` for every row."""
    model = onnx.load(graph)
    view = model.graph.input[0].name
    nodes = [helper.make_node("Shape", [view], ["rows"], end=1)]
    constants = []
    for name, values in answer.items():
        constants.append(numpy_helper.from_array(values, f"{name}.row"))
        constants.append(numpy_helper.from_array(np.array(values.shape[1:]), f"{name}.dims"))
        nodes.append(
            helper.make_node("Concat", ["rows", f"{name}.dims"], [f"{name}.shape"], axis=0)
        )
        nodes.append(helper.make_node("Expand", [f"{name}.row", f"{name}.shape"], [name]))
    stand_in = helper.make_graph(
        nodes, "constant", model.graph.input, model.graph.output, constants
    )
    model.graph.CopyFrom(stand_in)
    onnx.save(model, graph)


def cpu_seconds(server: psutil.Process) -> Counter[str]:
    """Of Triton and of each Python stage, so far."""
    seconds: Counter[str] = Counter()
    for process in server.children(recursive=True):
        # A Python model's process is told its instance's name, such as detect_0_1.
        instance = re.search(r" (\w+)_\d+_\d+( |$)", " ".join(process.cmdline()))
        name = instance[1] if instance else "Triton"
        name = STAND_INS if name in NETWORKS else name
        seconds[name] += sum(process.cpu_times()[:2])
    return seconds


def measure(address: str, pid: int, request: Tensors, callers: Callers) -> dict[str, float]:
    """Frames a second, and milliseconds of CPU for each frame."""
    callers.rate(address, [request], IN_FLIGHT, seconds=1)
    before = cpu_seconds(psutil.Process(pid))
    rate = callers.rate(address, [request], IN_FLIGHT, SECONDS)
    spent = cpu_seconds(psutil.Process(pid)) - before
    costs_ms = {name: 1000 * seconds / (rate * SECONDS) for name, seconds in sorted(spent.items())}
    outside_ms = sum(costs_ms.values()) - costs_ms[STAND_INS]
    return {"frames a second": rate, **costs_ms, "outside the networks": outside_ms}


def main() -> None:
    video = Path(sys.argv[1]) if sys.argv[1:] else None
    frame = next(read_frames(video)) if video else clip_frame(CLEAN_UNTIL_S + 1)
    request = prepare(frame, force_detect=True).tensors()
    exported = ensure_repository(DEFAULT_WEIGHTS)
    answers = true_answers(exported, request)
    nothing = answers["afp_net"] | {"POINT_SCORES": 0 * answers["afp_net"]["POINT_SCORES"]}
    print(
        f"A JPEG of {len(request['IMAGE'].item()) / 1000:.0f} kB. Times are ms of CPU for a frame."
    )

    for title, detector in (("With a polyp", answers["afp_net"]), ("Polyp-free", nothing)):
        with tempfile.TemporaryDirectory() as scratch, Callers() as callers:
            repository = shutil.copytree(exported, Path(scratch, "models"))
            for name, answer in (answers | {"afp_net": detector}).items():
                make_constant(graph_file(repository, name), answer)
            RepositoryMetadata.load(repository).seal(repository)
            with TritonServer(repository) as server:
                assert server.process
                figures = measure(server.address, server.process.pid, request, callers)
        print(f"{title}:", ", ".join(f"{name} {value:.2f}" for name, value in figures.items()))


if __name__ == "__main__":
    main()
