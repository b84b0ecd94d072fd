"""Progress on standard error: a bar on a terminal, an occasional line in a log."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import TypeVar

from rich import progress
from rich.console import Console

Item = TypeVar("Item")
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_LOG_INTERVAL_S = 30


class ProgressBar:
    def __init__(self, name: str, total: int | None, done: int = 0) -> None:
        self._name = name
        self._total = total
        self._done = done
        self._logged_at = time.monotonic()
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(elapsed_when_finished=True),
            progress.TextColumn("{task.fields[note]}", markup=False),
            console=console,
        )
        self._task = self._bar.add_task(name, total=total, completed=done, note="")
        self._bar.start()

    def advance(self, note: str = "") -> None:
        self._done += 1
        self._bar.update(self._task, completed=self._done, note=note)
        if not console.is_terminal and time.monotonic() - self._logged_at > _LOG_INTERVAL_S:
            self._logged_at = time.monotonic()
            console.print(f"{self._name} {self._done}/{self._total or '?'} {note}")

    def close(self) -> None:
        self._bar.stop()


def track(items: Sequence[Item], name: str) -> Iterator[Item]:
    """Yield the items under a progress bar."""
    with closing(ProgressBar(name, len(items))) as bar:
        for item in items:
            yield item
            bar.advance()
