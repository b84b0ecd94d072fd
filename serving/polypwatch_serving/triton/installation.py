"""Where a `tritonserver` binary is, and what it needs in order to run our Python models."""

import importlib.util
import os
import platform
import shutil
import sys
import sysconfig
from pathlib import Path
from typing import NamedTuple

import numpy as np

from polypwatch.errors import ServerError

CONTAINER_BINARY = Path("/opt/tritonserver/bin/tritonserver")
_CONTAINER_FLAGS = (
    # Or each network has a pool of threads that spins, and the four slow each other down.
    "--backend-config=onnxruntime,enable-global-threadpool=1",
    # Without a pool on the GPU, tensors between steps go to pinned memory. Otherwise each Python
    # stage would copy them itself, request by request, on a stream that waits for the networks.
    "--cuda-memory-pool-byte-size=0:0",
)
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # glibc would hand a frame's memory back to the system, and fault it in again for the next.
    # Triton also makes thousands of small allocations for a frame, which the thread caches serve.
    "GLIBC_TUNABLES": "glibc.malloc.mmap_threshold=8388608:glibc.malloc.trim_threshold=16777216"
    ":glibc.malloc.tcache_count=512",
}


class Installation(NamedTuple):
    command: list[str]
    environment: dict[str, str]


def model_source(module: str, class_name: str) -> str:
    """The text of a `model.py`, by which Triton's Python backend finds one of our classes."""
    # The stub ignores PYTHONPATH, so our copy of Triton's module sets the path. It comes first.
    return (
        "import triton_python_backend_utils  # noqa: F401\n\n"
        f"from {module} import {class_name}\n\n"
        f"TritonPythonModel = {class_name}\n"
    )


def in_container() -> bool:
    """Whether this is NVIDIA's image, whose Triton is current and may face a network."""
    return CONTAINER_BINARY.exists()


def check_platform() -> None:
    """Raise unless a Triton can run here."""
    if in_container():
        return
    libc, version = platform.libc_ver()
    if sys.platform != "linux" or libc != "glibc" or tuple(map(int, version.split("."))) < (2, 35):
        raise ServerError(
            f"the embedded Triton needs Linux with glibc 2.35 or later, and this is "
            f"{platform.system()} {libc} {version}. Run the container, and pass --server"
        )
    if sys.version_info >= (3, 13) or int(np.__version__.split(".")[0]) > 1:
        raise ServerError(
            f"the embedded Triton needs NumPy 1 and so Python 3.11 or 3.12, and this is NumPy "
            f"{np.__version__} on Python {platform.python_version()}"
        )
    _wheel()


def prepare(scratch: Path) -> Installation:
    """The container's own Triton, or else the wheel's, with its backends laid out in `scratch`."""
    check_platform()
    environment = os.environ | _ENVIRONMENT
    if in_container():
        return Installation([str(CONTAINER_BINARY), *_CONTAINER_FLAGS], environment)

    home = _wheel() / "tritonserver"
    backends = scratch / "backends"
    (backends / "python").mkdir(parents=True)
    for file in (
        home / "backends/python/libtriton_python.so",
        home / f"python_backend_stubs/{sysconfig.get_python_version()}/triton_python_backend_stub",
    ):
        shutil.copy(file, backends / "python")  # Triton refuses links
    utils = "python/triton_python_backend_utils.py"
    (backends / utils).write_bytes(
        f"import sys; sys.path[:0] = {list(filter(None, sys.path))!a}\n".encode()
        + (home / "backends" / utils).read_bytes()
    )
    # The wheel has no ONNX Runtime backend, so one that is written in Python takes its name.
    (backends / "onnxruntime").mkdir()
    (backends / "onnxruntime/model.py").write_text(model_source(f"{__package__}.adapter", "Onnx"))
    libraries = [
        str(_wheel().parent / "nvidia_pytriton.libs"),
        sysconfig.get_config_var("LIBDIR"),  # or the stub loads the system's libpython
        os.environ.get("LD_LIBRARY_PATH"),
    ]
    environment |= {
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, libraries)),
        "PYTHONHOME": sys.base_prefix,
        # The stub takes its standard library from the first python3 that it finds.
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
    }
    command = [str(home / "bin/tritonserver"), f"--backend-directory={backends}"]
    return Installation(command, environment)


def _wheel() -> Path:
    spec = importlib.util.find_spec("pytriton")
    if spec is None or spec.origin is None:
        raise ServerError("the embedded Triton is not installed: install polypwatch's extra [all]")
    return Path(spec.origin).parent
