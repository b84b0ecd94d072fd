"""One progress bar for a whole batch, with the time that is left."""

import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Self

from rich import progress

from polypwatch_app.analysis.inputs import Input
from polypwatch_app.media.reading import count_frames
from polypwatch_serving.progress import console

LOG_INTERVAL_S = 30.0
_USUAL_FRAME_BYTES = 40_000  # 8 Mbit/s at 25 frames a second


class BatchProgress:
    """A bar on a terminal, and an occasional line in a log. Work is counted in frames."""

    def __init__(self, inputs: Sequence[Input]) -> None:
        self._expected = {source: _expected_frames(source) for source in inputs}
        self._frames_to_come = sum(self._expected.values())
        """In the inputs after the present one."""
        self._frames_left = 0
        """In the present one."""
        self._frames_done = 0
        self._number = 0
        self._name = ""
        self._started_s = self._logged_s = time.monotonic()
        self._bar = progress.Progress(
            progress.BarColumn(),
            progress.TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
            disable=not console.is_terminal,
        )
        self._task = self._bar.add_task("", total=1)

    def begin(self, source: Input) -> None:
        """Go on to the next input, however far the last one got."""
        self._number += 1
        self._name = source.path.name
        self._frames_left = self._expected[source]
        self._frames_to_come -= self._frames_left

    def advance(self, note: str = "") -> None:
        """Count one frame."""
        now_s = time.monotonic()
        self._frames_done += 1
        self._frames_left = max(0, self._frames_left - 1)
        share = self._frames_done / (self._frames_done + self._frames_left + self._frames_to_come)
        left = timedelta(seconds=round((now_s - self._started_s) * (1 - share) / share))
        place = f"file {self._number} of {len(self._expected)}: {self._name}"
        text = ", ".join(filter(None, [f"{share:.0%}", f"{left} left", place, note]))
        self._bar.update(self._task, completed=share, description=text)
        if not console.is_terminal and now_s - self._logged_s >= LOG_INTERVAL_S:
            self._logged_s = now_s
            console.print(text)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if console.is_terminal:  # elsewhere, Rich would print an empty line
            self._bar.stop()


def _expected_frames(source: Input) -> int:
    """From the header or, for a stream that has none, from the size."""
    frames = source.pages or count_frames(source.path)
    if frames is None and source.path.is_file():
        return source.path.stat().st_size // _USUAL_FRAME_BYTES
    return frames or 0
