"""Run a guarded Triton: for as long as one command needs it, or until it is stopped."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from polypwatch_serving.triton.endpoints import Endpoints
from polypwatch_serving.triton.server import TritonServer
from polypwatch_serving.triton.watchdog import Watchdog
from polypwatch_serving.weights.repository import RepositoryMetadata

logger = logging.getLogger(__name__)


@contextmanager
def serve_briefly(repository: Path) -> Iterator[Endpoints]:
    """A server on free loopback ports, for as long as the block."""
    _warn_of_shortcomings(repository)
    with TritonServer(repository) as server, Watchdog(server):
        yield server.endpoints


def serve_forever(repository: Path, endpoints: Endpoints) -> None:
    """What `polypwatch serve` and the container both run."""
    _warn_of_shortcomings(repository)
    with TritonServer(repository, endpoints, on_log=_log_triton) as server:
        ports = server.endpoints
        logger.info(
            "Serving model %s on %s: gRPC %d%s, metrics %d",
            RepositoryMetadata.load(repository).model_version,
            ports.host,
            ports.grpc_port,
            " with mutual TLS" if ports.tls else f", HTTP {ports.http_port}",
            ports.metrics_port,
        )
        Watchdog(server).run()


def _warn_of_shortcomings(repository: Path) -> None:
    for shortcoming in RepositoryMetadata.load(repository).weights.shortcomings():
        logger.warning("With these weights, %s.", shortcoming)


def _log_triton(line: str) -> None:
    """Triton prints only warnings and errors here, and starts an error's line with E."""
    logger.log(logging.ERROR if line.startswith("E") else logging.WARNING, "Triton: %s", line)
