"""Triton never restarts a dead Python model, and still calls itself live. So probe, and restart."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Self

from tritonclient.utils import InferenceServerException

from polypwatch import TLS, PolypWatchError
from polypwatch.contract import PIPELINE
from polypwatch.transport import Connection, to_inputs
from polypwatch.wire import blank_frame, prepare
from polypwatch_serving.endpoints import Endpoints
from polypwatch_serving.members import members, zeros
from polypwatch_serving.progress import console
from polypwatch_serving.repository import Stamp
from polypwatch_serving.server import TritonServer

INTERVAL_S = 5.0
TIMEOUT_S = 15.0
_PRIORITY = 1  # ahead of every room


def probe(
    address: str, tls: TLS | None, repository: Path, timeout_s: float = TIMEOUT_S
) -> str | None:
    """Make a real inference on every model. Returns what is wrong, if anything."""
    models = members(Stamp.load(repository).weights)
    requests = {PIPELINE: prepare(blank_frame()).tensors()}
    # A blank frame stops at the first gate, so the two that are called by BLS are asked directly.
    requests |= {n: zeros(models[n].inputs, 1) for n in ("afp_net", "classifier") if n in models}
    with Connection(address, tls) as client:
        for model, tensors in requests.items():
            try:
                client.infer(
                    model, to_inputs(tensors), priority=_PRIORITY, client_timeout=timeout_s
                )
            except InferenceServerException as error:
                return f"{model}: {error.message()}"
    return None


class Watchdog:
    """As a context manager, it guards a running server from a thread."""

    def __init__(
        self,
        server: TritonServer,
        report: Callable[[str], None] = console.print,
        interval_s: float = INTERVAL_S,
        timeout_s: float = TIMEOUT_S,
    ) -> None:
        self._server, self._report = server, report
        self._interval_s, self._timeout_s = interval_s, timeout_s
        self._stop = threading.Event()

    def run(self) -> None:
        """Until stopped. Raises if the server cannot be started again."""
        server = self._server
        while not self._stop.wait(self._interval_s):
            if self._problem() and (problem := self._problem()):
                self._report(f"watchdog: restarting Triton, because {problem}")
                server.stop()
                if not self._stop.is_set():
                    server.start()
                    self._report("watchdog: Triton is ready again")

    def _problem(self) -> str | None:
        server = self._server
        if self._stop.is_set():
            return None
        if not server.is_running:
            return "it has exited"
        return probe(server.address, server.endpoints.tls, server.repository, self._timeout_s)

    def _run_and_report(self) -> None:
        try:
            self.run()
        except PolypWatchError as error:
            self._report(f"watchdog: {error}")

    def __enter__(self) -> Self:
        self._thread = threading.Thread(target=self._run_and_report, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()


def serve_forever(repository: Path, endpoints: Endpoints) -> None:
    """What `polypwatch serve` and the container both run."""
    with TritonServer(repository, endpoints, on_log=console.print) as server:
        ports = server.endpoints
        console.print(
            f"Serving model {Stamp.load(repository).model_version} on {ports.host}: gRPC "
            f"{ports.grpc_port}{' with mutual TLS' if ports.tls else f', HTTP {ports.http_port}'}, "
            f"metrics {ports.metrics_port}"
        )
        Watchdog(server).run()
