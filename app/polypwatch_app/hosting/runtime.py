"""Choose how the embedded server runs the networks, and give it a repository to match."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from polypwatch.errors import ServerError
from polypwatch_export.cache import ensure_repository
from polypwatch_serving.triton.installation import check_platform
from polypwatch_serving.weights.format import DEFAULT_WEIGHTS
from polypwatch_serving.weights.repository import Target

Runtime = Literal["auto", "cpu", "cuda", "pytorch"]
_ENGINES = {"cpu": "OpenVINO", "cuda": "ONNX Runtime", "pytorch": "PyTorch"}

logger = logging.getLogger(__name__)


@contextmanager
def serving_repository(weights: Path | None, runtime: Runtime = "auto") -> Iterator[Path]:
    """A repository that serves `weights`, or the default ones, for as long as the block."""
    check_platform()
    weights = weights or DEFAULT_WEIGHTS
    target: Target = "gpu" if runtime != "cpu" and has_gpu() else "cpu"
    has_cuda = target == "gpu" and _onnxruntime_has_cuda()
    if runtime == "auto" and target == "cpu":
        runtime = "cpu"
    elif runtime == "auto":
        runtime = "cuda" if has_cuda else "pytorch"
    elif runtime == "cuda" and not has_cuda:
        raise ServerError("--runtime cuda needs a GPU, and onnxruntime-gpu in place of onnxruntime")

    logger.info("Starting Triton, with %s on the %s", _ENGINES[runtime], target.upper())
    if runtime != "pytorch":
        yield ensure_repository(weights, target)
        return
    from polypwatch_export.repository import export_for_torch

    with tempfile.TemporaryDirectory(prefix="polypwatch-torch-") as folder:
        export_for_torch(weights, Path(folder), target)
        yield Path(folder)


def has_gpu() -> bool:
    if not any(Path(device).exists() for device in ("/dev/nvidiactl", "/dev/dxg")):
        return False  # without the seconds that importing torch takes
    import torch

    return torch.cuda.is_available()


def _onnxruntime_has_cuda() -> bool:
    import onnxruntime

    return "CUDAExecutionProvider" in onnxruntime.get_available_providers()
