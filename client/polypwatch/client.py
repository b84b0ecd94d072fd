"""The blocking and the asyncio client."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import tritonclient.grpc.aio as triton_aio
from tritonclient.utils import InferenceServerException

from polypwatch.contract import PIPELINE, Array
from polypwatch.picture import Rect
from polypwatch.results import Result
from polypwatch.transport import (
    TLS,
    Connection,
    channel_arguments,
    from_outputs,
    to_inputs,
    translate,
)
from polypwatch.wire import prepare

DEFAULT_SERVER = "localhost:8001"
DEFAULT_TIMEOUT_S = 10.0


@contextmanager
def _translated(server: str, tls: TLS | None) -> Iterator[None]:
    try:
        yield
    except InferenceServerException as error:
        raise translate(error, server, tls) from error


class Client:
    """Analyses frames on a PolypWatch server. Several threads may share one client."""

    def __init__(
        self,
        server: str = DEFAULT_SERVER,
        *,
        timeout_s: float = DEFAULT_TIMEOUT_S,
        tls: TLS | None = None,
    ) -> None:
        self._server, self._timeout_s, self._tls = server, timeout_s, tls
        self._triton = Connection(server, tls)

    def analyze(
        self, frame: Array, *, picture: Rect | None = None, force_detect: bool = False
    ) -> Result:
        """Analyse a BGR frame, as OpenCV gives it.

        Only the endoscope's picture is sent. It is found in the frame unless `picture` says where
        it is. With `force_detect` no gate can stop the frame.
        """
        request = prepare(frame, picture, force_detect)
        with _translated(self._server, self._tls):
            answer = self._triton.infer(
                PIPELINE, to_inputs(request.tensors()), client_timeout=self._timeout_s
            )
        return request.result(from_outputs(answer))

    def is_ready(self) -> bool:
        """Whether the server can be reached and has the pipeline loaded."""
        try:
            return bool(self._triton.is_model_ready(PIPELINE, client_timeout=self._timeout_s))
        except InferenceServerException:
            return False

    def close(self) -> None:
        self._triton.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient:
    """`Client` for asyncio. Make it inside the event loop that will use it."""

    def __init__(
        self,
        server: str = DEFAULT_SERVER,
        *,
        timeout_s: float = DEFAULT_TIMEOUT_S,
        tls: TLS | None = None,
    ) -> None:
        self._server, self._timeout_s, self._tls = server, timeout_s, tls
        self._triton = triton_aio.InferenceServerClient(**channel_arguments(server, tls))

    async def analyze(
        self, frame: Array, *, picture: Rect | None = None, force_detect: bool = False
    ) -> Result:
        """As `Client.analyze`. The frame is encoded off the event loop."""
        request = await asyncio.to_thread(prepare, frame, picture, force_detect)
        with _translated(self._server, self._tls):
            answer = await self._triton.infer(
                PIPELINE, to_inputs(request.tensors()), client_timeout=self._timeout_s
            )
        return request.result(from_outputs(answer))

    async def is_ready(self) -> bool:
        """Whether the server can be reached and has the pipeline loaded."""
        try:
            return bool(await self._triton.is_model_ready(PIPELINE, client_timeout=self._timeout_s))
        except InferenceServerException:
            return False

    async def close(self) -> None:
        await self._triton.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
