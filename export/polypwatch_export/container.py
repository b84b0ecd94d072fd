"""The container's entry point, and its health probe. Neither needs torch.

On NVIDIA's image it runs that image's Triton. Anywhere else it runs the embedded one.
"""

import argparse
import signal
import sys
import tempfile
from pathlib import Path

from polypwatch import TLS, PolypWatchError
from polypwatch_export.engines import build_repository, compare_with_onnx
from polypwatch_serving.endpoints import Endpoints
from polypwatch_serving.progress import console
from polypwatch_serving.repository import Stamp
from polypwatch_serving.watchdog import probe, serve_forever


def fastest_repository(exported: Path, engines: Path, scratch: Path) -> Path:
    """TensorRT's, if its engines can be built and agree with ONNX. Otherwise `exported`."""
    if Stamp.load(exported).target == "cpu":
        console.print("Using the CPU")
        return exported
    try:
        build_repository(exported, engines, scratch / "tensorrt")
        compare_with_onnx(scratch / "tensorrt", exported)
    except (PolypWatchError, OSError) as error:
        console.print(f"Using ONNX Runtime on CUDA, because TensorRT failed: {error}")
        return exported
    console.print("Using TensorRT: its engines agree with the ONNX graphs")
    return scratch / "tensorrt"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["serve", "probe"])
    parser.add_argument("--repository", type=Path, default="/models/current")
    parser.add_argument("--engines", type=Path, default="/engines")
    parser.add_argument("--tls", type=Path, default="/tls")
    parser.add_argument("--host", default="0.0.0.0")
    parser.add_argument("--grpc-port", type=int, default=8001)
    parser.add_argument("--metrics-port", type=int, default=8002)
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        endpoints = Endpoints(
            args.grpc_port, 0, args.metrics_port, args.host, TLS.from_folder(args.tls)
        )
        if args.action == "probe":
            sys.exit(probe(endpoints.address, endpoints.tls, args.repository))
        with tempfile.TemporaryDirectory() as scratch:
            serve_forever(
                fastest_repository(args.repository, args.engines, Path(scratch)), endpoints
            )
    except PolypWatchError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
