"""Build TensorRT engines on the machine that will serve them, with its own `trtexec`.

An engine loads only on the TensorRT version and the kind of GPU that built it.
"""

import hashlib
import os
import re
import shutil
import subprocess
from functools import partial
from pathlib import Path

from tritonclient.utils import InferenceServerException

from polypwatch.contract import Array, Tensor, Tensors
from polypwatch.transport import Connection, from_outputs, to_inputs
from polypwatch_export.configs import write_configs
from polypwatch_export.parity import FP16_TOLERANCE, ExportError, check_parity
from polypwatch_serving.members import VIEWS, members
from polypwatch_serving.progress import console
from polypwatch_serving.repository import MAX_BATCH, Stamp, graph_file
from polypwatch_serving.runtime import OnnxNetwork
from polypwatch_serving.server import TritonServer

PROFILE = {"min": 1, "opt": 8, "max": MAX_BATCH["gpu"]}
_BUILD_TIMEOUT_S = 1200


def build_repository(source: Path, cache: Path, out: Path) -> None:
    """Copy a GPU repository to `out`, with an engine in place of each graph."""
    info = Stamp.load(source).weights
    shutil.copytree(source, out, ignore=shutil.ignore_patterns("*.onnx"))
    for name in info.sizes:
        engine = cached_engine(graph_file(source, name), members(info)[name].inputs[0], cache)
        shutil.copyfile(engine, graph_file(out, name).with_suffix(".plan"))
    write_configs(out, info, "gpu", "tensorrt")


def cached_engine(graph: Path, view: Tensor, cache: Path) -> Path:
    search = os.pathsep.join([os.environ.get("PATH", ""), "/usr/src/tensorrt/bin"])
    if (trtexec := shutil.which("trtexec", path=search)) is None:
        raise ExportError("trtexec is not installed")
    options = [
        "--stronglyTyped",  # the precision is the graph's own
        "--skipInference",
        *(
            f"--{k}Shapes={view.name}:{'x'.join(map(str, (n, *view.dims)))}"
            for k, n in PROFILE.items()
        ),
    ]
    version = re.search(r"\[TensorRT v[^]]+]( \[b\d+])?", _run(trtexec, "--help"))
    if version is None:
        raise ExportError("trtexec does not tell its version")
    gpu = _run("nvidia-smi", "--query-gpu=name,compute_cap", "--format=csv,noheader")
    key = hashlib.sha256(graph.read_bytes() + repr([version[0], gpu, options]).encode())
    engine = cache / f"{graph.parents[1].name}-{key.hexdigest()[:16]}.plan"
    if not engine.exists():
        console.print(f"Building {engine.name}, which takes minutes and happens once")
        cache.mkdir(parents=True, exist_ok=True)
        draft = engine.with_suffix(f".{os.urandom(4).hex()}.part")
        try:
            _run(trtexec, f"--onnx={graph}", f"--saveEngine={draft}", *options)
            draft.rename(engine)
        finally:
            draft.unlink(missing_ok=True)
    return engine


def compare_with_onnx(candidate: Path, reference: Path) -> None:
    """Serve `candidate` on loopback, and hold each network to the graph in `reference`."""
    with (
        TritonServer(candidate) as server,
        Connection(server.address, None) as client,
    ):

        def served(name: str, view: str, views: Array) -> Tensors:
            try:
                return from_outputs(client.infer(name, to_inputs({view: views}), client_timeout=60))
            except InferenceServerException as error:
                raise ExportError(f"{name}: {error.message()}") from error

        stamp = Stamp.load(reference)
        for name, size in stamp.weights.sizes.items():
            graph, batches = (
                OnnxNetwork(graph_file(reference, name)),
                (1, 3, MAX_BATCH[stamp.target]),
            )
            check_parity(
                name, graph, partial(served, name, VIEWS[name]), size, FP16_TOLERANCE, batches
            )


def _run(*command: str) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=_BUILD_TIMEOUT_S)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ExportError(str(error)) from error
    if done.returncode:
        raise ExportError(f"{command[0]} failed: {(done.stderr or done.stdout).strip()[-500:]}")
    return done.stdout
