"""Choose how the embedded server runs the networks, and give it a repository to match."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from polypwatch.errors import ServerError
from polypwatch_export.configs import write_configs
from polypwatch_export.freshness import ensure_repository
from polypwatch_serving.installation import check_platform
from polypwatch_serving.progress import console
from polypwatch_serving.repository import Stamp, Target, head_file
from polypwatch_serving.weights import DEFAULT_WEIGHTS, WeightsInfo, model_version, tensor_file

Runtime = Literal["auto", "cpu", "cuda", "pytorch"]
WEIGHTS_FOLDER = "1/weights"  # inside each network's folder, on the PyTorch route


@contextmanager
def serving_repository(weights: Path | None, runtime: Runtime = "auto") -> Iterator[Path]:
    check_platform()
    weights, gpu = weights or DEFAULT_WEIGHTS, runtime != "cpu" and has_gpu()
    if runtime == "auto":
        runtime = "cpu" if not gpu else "cuda" if _onnxruntime_has_cuda() else "pytorch"
    if runtime == "cuda" and not (gpu and _onnxruntime_has_cuda()):
        raise ServerError("--runtime cuda needs a GPU, and onnxruntime-gpu in place of onnxruntime")
    engine = {"cpu": "OpenVINO", "cuda": "ONNX Runtime", "pytorch": "PyTorch"}[runtime]
    console.print(f"Starting Triton, with {engine} on the {'GPU' if gpu else 'CPU'}")
    if runtime == "pytorch":
        with tempfile.TemporaryDirectory(prefix="polypwatch-torch-") as folder:
            write_torch_repository(weights, Path(folder), "gpu" if gpu else "cpu")
            yield Path(folder)
    else:
        yield ensure_repository(weights, "gpu" if gpu else "cpu")


def has_gpu() -> bool:
    if not any(Path(device).exists() for device in ("/dev/nvidiactl", "/dev/dxg")):
        return False  # without the seconds that importing torch takes
    import torch

    return torch.cuda.is_available()


def _onnxruntime_has_cuda() -> bool:
    import onnxruntime

    return "CUDAExecutionProvider" in onnxruntime.get_available_providers()


def write_torch_repository(weights: Path, repository: Path, target: Target) -> None:
    """The same ensemble, with PyTorch behind the four networks and no ONNX."""
    from polypwatch_training.store import load_network

    info, version = WeightsInfo.load(weights), model_version(weights)
    write_configs(repository, info, target, "polypwatch_torch")
    for name in info.sizes:
        load_network(weights, name)  # download and fail here, where the cause can be read
        folder = repository / name / WEIGHTS_FOLDER
        folder.mkdir(parents=True)
        info.save(folder)
        shutil.copyfile(tensor_file(weights, name), tensor_file(folder, name))
    if not info.one_stage:
        shutil.copyfile(tensor_file(weights, "classifier"), head_file(repository))
    Stamp(target=target, model_version=version, exporter="", files={}, weights=info).save(
        repository
    )
