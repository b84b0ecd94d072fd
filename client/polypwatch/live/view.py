"""What a room tells its caller."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from polypwatch.live.loop import Answer
from polypwatch.live.tracker import Track
from polypwatch.results import Result

OutcomeKind = Literal["analysed", "skipped", "late", "refused", "failed"]


class State(StrEnum):
    """How far a room's markers can be relied on.

    Example:
        >>> if room.view().state == State.UNAVAILABLE:
        ...     print("assistance is off")
    """

    LIVE = "live"
    DEGRADED = "degraded"
    """Answers are slow, stale or refused."""
    UNAVAILABLE = "unavailable"
    """No usable answer comes, and there are no markers."""
    NO_SIGNAL = "no_signal"
    """No frame comes, or the screen shows no picture."""


@dataclass(frozen=True)
class View:
    """What to show now.

    Example:
        >>> view = room.submit(frame)
        >>> for track in view.alerts:
        ...     print("new polyp", track.id)
    """

    state: State
    tracks: tuple[Track, ...]
    """The markers."""
    alerts: tuple[Track, ...]
    """The tracks that `submit` returns for the first time."""
    result: Result | None
    """The newest answer, unless it is stale."""
    analysed_fps: float
    delay_ms: float | None
    """From capture to answer, for `result`."""
    error: str | None
    """Why the last frame failed or had no picture, until one is analysed."""
    frozen: bool = False
    """The picture has stood still for half a second, so the markers tell nothing of the present."""


@dataclass(frozen=True)
class FrameCounts:
    """How many frames came to each outcome. All the others add up to `submitted`.

    Example:
        >>> print(f"{room.counts.analysed} of {room.counts.submitted} frames were analysed")
    """

    submitted: int = 0
    pending: int = 0
    """Waiting to be sent, or in flight."""
    analysed: int = 0
    skipped: int = 0
    """Replaced by a newer frame before it was sent."""
    late: int = 0
    """Answered too late, or after a newer frame."""
    refused: int = 0
    """By an overloaded server."""
    failed: int = 0


@dataclass(frozen=True)
class Outcome:
    """What became of one frame. `Recording.analyze` returns one, and a room's `on_outcome` gets it.

    Example:
        >>> def note(outcome: Outcome) -> None:
        ...     print(outcome.kind, time.monotonic() - outcome.captured_s)
        >>> room = Room("gpu.example:8001", on_outcome=note)
    """

    kind: OutcomeKind
    """The field of `FrameCounts` that counts it."""
    captured_s: float
    """On `time.monotonic` in a room, and as it was given to a recording."""
    tracks: tuple[Track, ...] = ()
    """The markers for this very frame, if it was analysed."""
    answer: Answer | None = field(default=None, repr=False)
    """For PolypWatch's own reports. Its form may change."""

    @property
    def result(self) -> Result | None:
        """The server's answer, for a frame that was analysed or late."""
        return self.answer.result if self.answer else None
