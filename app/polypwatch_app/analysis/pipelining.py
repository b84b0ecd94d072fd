"""Keep the server busy: read ahead, have several frames in flight, and write behind.

Each step holds only a few frames, so memory stays flat.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from polypwatch import BadInputError, OverloadedError, PolypWatchError
from polypwatch_serving.progress import console

IN_FLIGHT = 4
PATIENCE_S = 180.0  # a watchdog needs up to 35 s to notice a hung server, and then starts it again
_QUEUED = 3
_FIRST_PAUSE_S = 0.1
_LONGEST_PAUSE_S = 2.0

Item = TypeVar("Item")
Response = TypeVar("Response")


def read_ahead(items: Iterable[Item]) -> Generator[Item, None, None]:
    """The same items, drawn by another thread. Close it before closing their source."""
    rest = iter(items)
    with ThreadPoolExecutor(1) as reader:
        pending = deque(reader.submit(next, rest) for _ in range(_QUEUED))
        while not isinstance(pending[0].exception(), StopIteration):
            pending.append(reader.submit(next, rest))
            yield pending.popleft().result()


@contextmanager
def write_behind(write: Callable[[Item], object]) -> Iterator[Callable[[Item], None]]:
    """Yield a function that has `write` called in another thread, and raises its errors later."""
    pending: deque[Future[object]] = deque()

    def hand_over(item: Item) -> None:
        pending.append(writer.submit(write, item))
        if len(pending) > _QUEUED:
            pending.popleft().result()

    with ThreadPoolExecutor(1) as writer:
        yield hand_over
        for written in pending:
            written.result()


def pipelined(
    call: Callable[[Item], Response], items: Iterable[Item]
) -> Generator[Response, None, None]:
    """Like `map`, with several calls to the server at once. Each outlasts a restart of it."""
    pending: deque[Future[Response]] = deque()
    retries = _Retries()
    with ThreadPoolExecutor(IN_FLIGHT) as pool:
        try:
            for item in items:
                pending.append(pool.submit(retries.call, call, item))
                if len(pending) == IN_FLIGHT:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            retries.abandoned.set()


def in_turn(call: Callable[[], Response], abandoned: threading.Event | None = None) -> Response:
    """Call until the server has time. Bulk work goes last, so that may take any time."""
    abandoned = abandoned or threading.Event()
    while True:
        try:
            return call()
        except OverloadedError:
            if abandoned.wait(_FIRST_PAUSE_S):
                raise


class _Retries:
    """A file can wait for a server that is restarting, where a live room cannot."""

    def __init__(self) -> None:
        self.abandoned = threading.Event()
        self._told_s = -PATIENCE_S

    def call(self, call: Callable[[Item], Response], item: Item) -> Response:
        deadline_s = None
        pause_s = _FIRST_PAUSE_S
        while True:
            try:
                return in_turn(lambda: call(item), self.abandoned)
            except BadInputError:
                raise
            except PolypWatchError as error:
                self._tell(error)
                deadline_s = deadline_s or time.monotonic() + PATIENCE_S
                if time.monotonic() > deadline_s or self.abandoned.wait(pause_s):
                    raise
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)

    def _tell(self, error: PolypWatchError) -> None:
        """Once for each outage."""
        now_s = time.monotonic()
        is_new = now_s - self._told_s >= PATIENCE_S
        if is_new and not self.abandoned.is_set():
            self._told_s = now_s
            console.print(f"warning: {error}; trying again for {PATIENCE_S:.0f} s")
