"""The container's entry point, and its health probe. Neither needs torch.

On NVIDIA's image it runs that image's Triton. Anywhere else it runs the embedded one.
"""

import argparse
import signal
import sys
import tempfile
from pathlib import Path

from polypwatch import TLS, PolypWatchError
from polypwatch_app.hosting.serving import serve_forever
from polypwatch_app.hosting.tensorrt import fastest_repository
from polypwatch_app.logs import start_logging
from polypwatch_serving.triton.endpoints import Endpoints
from polypwatch_serving.triton.watchdog import probe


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
    start_logging()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        endpoints = Endpoints(
            grpc_port=args.grpc_port,
            metrics_port=args.metrics_port,
            host=args.host,
            tls=TLS.from_folder(args.tls),
        )
        if args.action == "probe":
            sys.exit(probe(endpoints.address, endpoints.tls, args.repository))
        with tempfile.TemporaryDirectory() as scratch:
            repository = fastest_repository(args.repository, args.engines, Path(scratch))
            serve_forever(repository, endpoints)
    except PolypWatchError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
