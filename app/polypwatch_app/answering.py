"""Have frames analysed with several in flight, and take the answers in order."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Generic, TypeVar

from polypwatch import Client, OverloadedError, Result
from polypwatch.contract import Array
from polypwatch.screen import Look

IN_FLIGHT = 4
_PATIENCE_S = (0.1, 0.2, 0.5, 1, 2, 4, 8, 16)
Tag = TypeVar("Tag")


@dataclass(frozen=True)
class Question(Generic[Tag]):
    tag: Tag
    image: Array
    look: Look
    force_detect: bool


def answers(
    client: Client, questions: Iterable[Question[Tag]]
) -> Iterator[tuple[Question[Tag], Result]]:
    """A question is drawn only when there is room for it, so memory stays flat."""
    pending: deque[tuple[Question[Tag], Future[Result]]] = deque()
    with ThreadPoolExecutor(IN_FLIGHT) as pool:
        for question in questions:
            pending.append((question, pool.submit(_ask, client, question)))
            if len(pending) == IN_FLIGHT:
                oldest, answer = pending.popleft()
                yield oldest, answer.result()
        for oldest, answer in pending:
            yield oldest, answer.result()


def _ask(client: Client, question: Question[Tag]) -> Result:
    """A file can wait where a live room cannot, so overload is tried again."""
    pauses = iter(_PATIENCE_S)
    while True:
        try:
            return client.analyze(
                question.image, picture=question.look.picture, force_detect=question.force_detect
            )
        except OverloadedError:
            if (pause_s := next(pauses, None)) is None:
                raise
            time.sleep(pause_s)
