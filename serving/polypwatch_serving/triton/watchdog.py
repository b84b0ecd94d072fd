"""Triton never restarts a dead Python model, and still calls itself live. So probe, and restart."""

import logging
import threading
from pathlib import Path
from typing import Self

from tritonclient.utils import InferenceServerException

from polypwatch import TLS, PolypWatchError
from polypwatch.contract import PIPELINE, Priority
from polypwatch.transport import Connection, to_inputs
from polypwatch.wire import blank_request
from polypwatch_serving.cascade.signatures import signatures, zeros
from polypwatch_serving.triton.server import TritonServer
from polypwatch_serving.weights.repository import RepositoryMetadata

INTERVAL_S = 5.0
TIMEOUT_S = 15.0

logger = logging.getLogger(__name__)


def probe(
    address: str, tls: TLS | None, repository: Path, timeout_s: float = TIMEOUT_S
) -> str | None:
    """Make a real inference on every model. Returns what is wrong, if anything."""
    models = signatures(RepositoryMetadata.load(repository).weights)
    requests = {PIPELINE: blank_request().tensors()}
    # A blank frame stops at the first gate, so the two that are called by BLS are asked directly.
    for name in ("afp_net", "classifier"):
        if name in models:
            requests[name] = zeros(models[name].inputs, batch=1)
    with Connection(address, tls) as connection:
        for model, tensors in requests.items():
            try:
                inputs = to_inputs(tensors)
                connection.infer(
                    model, inputs, priority=int(Priority.PROBE), client_timeout=timeout_s
                )
            except InferenceServerException as error:
                return f"{model}: {error.message()}"
    return None


class Watchdog:
    """Restarts a server that fails two probes in a row. As a context manager, it has a thread."""

    def __init__(
        self, server: TritonServer, interval_s: float = INTERVAL_S, timeout_s: float = TIMEOUT_S
    ) -> None:
        self._server = server
        self._interval_s = interval_s
        self._timeout_s = timeout_s
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run_and_log, daemon=True)

    def run(self) -> None:
        """Guard the server until stopped. Raises if it cannot be started again."""
        while not self._stop.wait(self._interval_s):
            if self._problem() is None:
                continue
            problem = self._problem()
            if problem is None:
                continue
            logger.error("watchdog: restarting Triton, because %s", problem)
            self._server.stop()
            if not self._stop.is_set():
                self._server.start()
                logger.info("watchdog: Triton is ready again")

    def _problem(self) -> str | None:
        server = self._server
        if self._stop.is_set():
            return None
        if not server.is_running:
            return "it has exited"
        return probe(server.address, server.endpoints.tls, server.repository, self._timeout_s)

    def _run_and_log(self) -> None:
        try:
            self.run()
        except PolypWatchError as error:
            logger.error("watchdog: %s", error)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()
