"""The blocking and the asyncio client."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Self

import tritonclient.grpc.aio as triton_aio
from tritonclient.utils import InferenceServerException

from polypwatch.contract import PIPELINE, Priority
from polypwatch.errors import BadInputError, DeadlineError
from polypwatch.frames import Frame, PixelFormat
from polypwatch.picture.region import Rect
from polypwatch.results import Result
from polypwatch.transport import (
    TLS,
    Connection,
    channel_arguments,
    from_outputs,
    to_inputs,
    translate,
)
from polypwatch.wire import Request, prepare

DEFAULT_SERVER = "localhost:8001"
DEFAULT_TIMEOUT_S = 10.0
# Triton 2.51 can crash when a call is cancelled just as it arrives. So a caller may stop waiting
# sooner than this, but its call stays open.
_SHORTEST_CALL_S = 1.0


class Client:
    """Analyses frames on a PolypWatch server. Several threads may share one client.

    Args:
        server: `HOST:PORT`.
        timeout_s: How long to wait for each answer.
        tls: The files for TLS, if the server needs it.
        priority: Whose frames go first on a busy server.

    Example:
        >>> with Client("localhost:8001") as client:
        ...     result = client.analyze(cv2.imread("frame.jpg"))
    """

    def __init__(
        self,
        server: str = DEFAULT_SERVER,
        *,
        timeout_s: float = DEFAULT_TIMEOUT_S,
        tls: TLS | None = None,
        priority: Priority = Priority.NORMAL,
    ) -> None:
        self._server = server
        self._timeout_s = timeout_s
        self._tls = tls
        self._priority = priority
        self._is_closed = False
        self._triton = Connection(server, tls)
        self._open_calls = ThreadPoolExecutor(256)

    def analyze(
        self,
        frame: Frame,
        *,
        picture: Rect | None = None,
        force_detect: bool = False,
        pixel_format: PixelFormat = "bgr",
    ) -> Result:
        """Find and diagnose the polyps in one frame. Only the endoscope's picture is sent.

        Args:
            frame: An array of pixels, or the bytes of a JPEG or PNG.
            picture: Where the endoscope's picture is, in place of the search for it.
            force_detect: Run the detector even if a gate objects, except outside the body.
            pixel_format: The order of an array's channels. OpenCV gives BGR.

        Raises:
            PolypWatchError: Its subclass tells whether to try again.
        """
        return self.send(prepare(frame, picture, force_detect, pixel_format))

    def send(self, request: Request) -> Result:
        """The half of `analyze` that waits for the server. It is internal to PolypWatch."""
        _check_open(self._is_closed)
        call = (self._triton, request, self._timeout_s, self._priority)
        with _translated(self._server, self._tls):
            if self._timeout_s < _SHORTEST_CALL_S:
                response = self._open_calls.submit(_infer, *call).result(self._timeout_s)
            else:
                response = _infer(*call)
        return request.result(from_outputs(response))

    def is_ready(self) -> bool:
        """Whether the server can be reached and has the pipeline loaded."""
        _check_open(self._is_closed)
        try:
            return bool(self._triton.is_model_ready(PIPELINE, client_timeout=self._timeout_s))
        except InferenceServerException:
            return False

    def close(self) -> None:
        """Wait for open calls, and disconnect."""
        self._is_closed = True
        self._open_calls.shutdown(cancel_futures=True)
        self._triton.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient:
    """`Client` for asyncio. Make it inside the event loop that will use it.

    Args:
        server: `HOST:PORT`.
        timeout_s: How long to wait for each answer.
        tls: The files for TLS, if the server needs it.
        priority: Whose frames go first on a busy server.

    Example:
        >>> async with AsyncClient("localhost:8001") as client:
        ...     results = await asyncio.gather(*map(client.analyze, frames))
    """

    def __init__(
        self,
        server: str = DEFAULT_SERVER,
        *,
        timeout_s: float = DEFAULT_TIMEOUT_S,
        tls: TLS | None = None,
        priority: Priority = Priority.NORMAL,
    ) -> None:
        self._server = server
        self._timeout_s = timeout_s
        self._tls = tls
        self._priority = priority
        self._is_closed = False
        self._triton = triton_aio.InferenceServerClient(**channel_arguments(server, tls))
        self._open_calls: set[asyncio.Task[Any]] = set()

    async def analyze(
        self,
        frame: Frame,
        *,
        picture: Rect | None = None,
        force_detect: bool = False,
        pixel_format: PixelFormat = "bgr",
    ) -> Result:
        """As `Client.analyze`. The frame is encoded off the event loop."""
        request = await asyncio.to_thread(prepare, frame, picture, force_detect, pixel_format)
        _check_open(self._is_closed)
        call = asyncio.create_task(_infer(self._triton, request, self._timeout_s, self._priority))
        self._open_calls.add(call)
        call.add_done_callback(self._forget)
        await asyncio.wait([call], timeout=self._timeout_s)  # which never cancels it
        with _translated(self._server, self._tls):
            if not call.done():
                raise TimeoutError
            response = call.result()
        return request.result(from_outputs(response))

    async def is_ready(self) -> bool:
        """Whether the server can be reached and has the pipeline loaded."""
        _check_open(self._is_closed)
        try:
            return bool(await self._triton.is_model_ready(PIPELINE, client_timeout=self._timeout_s))
        except InferenceServerException:
            return False

    async def close(self) -> None:
        """Wait a moment for open calls, and disconnect."""
        self._is_closed = True
        if self._open_calls:
            await asyncio.wait(self._open_calls, timeout=_SHORTEST_CALL_S)
        await self._triton.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _forget(self, call: asyncio.Task[Any]) -> None:
        self._open_calls.remove(call)
        if not call.cancelled():
            call.exception()  # or asyncio logs the failure of a call that nobody waits for


def _check_open(is_closed: bool) -> None:
    if is_closed:
        raise BadInputError("this client is closed")


def _infer(triton: Any, request: Request, timeout_s: float, priority: Priority) -> Any:
    """The response from a blocking connection, or a coroutine for it from an asyncio one."""
    deadline_s = max(timeout_s, _SHORTEST_CALL_S)
    inputs = to_inputs(request.tensors())
    return triton.infer(PIPELINE, inputs, client_timeout=deadline_s, priority=int(priority))


@contextmanager
def _translated(server: str, tls: TLS | None) -> Iterator[None]:
    try:
        yield
    except InferenceServerException as error:
        raise translate(error, server, tls) from error
    except TimeoutError:
        raise DeadlineError(f"{server} did not answer in time") from None
