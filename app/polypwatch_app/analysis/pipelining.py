"""Have frames analysed with several in flight, and take the answers in order."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from polypwatch import OverloadedError

IN_FLIGHT = 4
_RETRY_PAUSES_S = (0.1, 0.2, 0.5, 1, 2, 4, 8, 16)
Item = TypeVar("Item")
Response = TypeVar("Response")


def pipelined(call: Callable[[Item], Response], items: Iterable[Item]) -> Iterator[Response]:
    """Like `map`. An item is drawn only when there is room for it, so memory stays flat."""
    pending: deque[Future[Response]] = deque()
    with ThreadPoolExecutor(IN_FLIGHT) as pool:
        for item in items:
            pending.append(pool.submit(_patiently, call, item))
            if len(pending) == IN_FLIGHT:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _patiently(call: Callable[[Item], Response], item: Item) -> Response:
    """A file can wait where a live room cannot, so overload is tried again."""
    for pause_s in _RETRY_PAUSES_S:
        try:
            return call(item)
        except OverloadedError:
            time.sleep(pause_s)
    return call(item)
