"""Build TensorRT engines on the machine that will serve them, with its own `trtexec`.

An engine loads only on the TensorRT version and the kind of GPU that built it.
"""

import hashlib
import logging
import os
import re
import shutil
import subprocess
from pathlib import Path

from polypwatch.contract import Tensor
from polypwatch_export.configs import write_configs
from polypwatch_export.parity import ExportError
from polypwatch_serving.cascade.signatures import signatures
from polypwatch_serving.files.whole import writing
from polypwatch_serving.weights.repository import MAX_BATCH, RepositoryMetadata, graph_file

PROFILE = {"min": 1, "opt": 8, "max": MAX_BATCH["gpu"]}
"""The batch sizes that an engine is built for."""
_BUILD_TIMEOUT_S = 1200

logger = logging.getLogger(__name__)


def build_repository(source: Path, cache: Path, out: Path) -> None:
    """Copy a GPU repository to `out`, with an engine in place of each graph."""
    metadata = RepositoryMetadata.load(source)
    info = metadata.weights
    shutil.copytree(source, out, ignore=shutil.ignore_patterns("*.onnx"))
    for name in info.sizes:
        (view,) = signatures(info)[name].inputs
        engine = cached_engine(graph_file(source, name), view, cache)
        shutil.copyfile(engine, graph_file(out, name).with_suffix(".plan"))
    write_configs(out, info, "gpu", "tensorrt")
    metadata.seal(out)


def cached_engine(graph: Path, view: Tensor, cache: Path) -> Path:
    """The engine for this graph, TensorRT and GPU. It is built if `cache` has none."""
    search_path = os.pathsep.join([os.environ.get("PATH", ""), "/usr/src/tensorrt/bin"])
    trtexec = shutil.which("trtexec", path=search_path)
    if trtexec is None:
        raise ExportError("trtexec is not installed")
    options = ["--stronglyTyped", "--skipInference"]  # the precision is the graph's own
    for bound, batch in PROFILE.items():
        shape = "x".join(map(str, (batch, *view.dims)))
        options.append(f"--{bound}Shapes={view.name}:{shape}")

    version = re.search(r"\[TensorRT v[^]]+]( \[b\d+])?", _run(trtexec, "--help"))
    if version is None:
        raise ExportError("trtexec does not tell its version")
    gpu = _run("nvidia-smi", "--query-gpu=name,compute_cap", "--format=csv,noheader")
    key = hashlib.sha256(graph.read_bytes() + repr([version[0], gpu, options]).encode())
    network = graph.parents[1].name
    engine = cache / f"{network}-{key.hexdigest()[:16]}.plan"
    if not engine.exists():
        logger.info("Building %s, which takes minutes and happens once", engine.name)
        with writing(engine) as draft:
            _run(trtexec, f"--onnx={graph}", f"--saveEngine={draft}", *options)
    return engine


def _run(*command: str) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=_BUILD_TIMEOUT_S)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ExportError(str(error)) from error
    if done.returncode:
        raise ExportError(f"{command[0]} failed: {(done.stderr or done.stdout).strip()[-500:]}")
    return done.stdout
