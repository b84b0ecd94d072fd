"""What could be seen at each moment of a procedure."""

from dataclasses import dataclass
from typing import Literal, Self, cast, get_args

from polypwatch import Result, Status
from polypwatch.results import CLEAR_OBSTRUCTION, CLEAR_SHARPNESS

Analysed = Literal["clear", "blurry", "obscured"]
Reason = Literal["frozen", "outside", "no_picture", "no_assistance"]
"""Why time is unanalysed."""
Cause = Literal["paused", "no_signal", "no_answer"]
"""Why there was no assistance, which only a live room can tell."""
ViewKind = Analysed | Reason | Cause

ANALYSED_KINDS: tuple[Analysed, ...] = get_args(Analysed)
REASONS: tuple[Reason, ...] = get_args(Reason)
CAUSES: tuple[Cause, ...] = get_args(Cause)
LONGEST_FRAME_S = 1.05  # a frame tells nothing of what came after this


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of time with one kind of view. Times are seconds from the procedure's start."""

    kind: Analysed | Literal["unanalysed"]
    start_s: float
    end_s: float
    reason: Reason | None = None
    cause: Cause | None = None

    @classmethod
    def of(cls, view: ViewKind, start_s: float, end_s: float) -> Self:
        if view in ANALYSED_KINDS:
            return cls(view, start_s, end_s)
        if view in CAUSES:
            return cls("unanalysed", start_s, end_s, "no_assistance", view)
        return cls("unanalysed", start_s, end_s, cast(Reason, view))

    @property
    def view(self) -> ViewKind:
        """The most exact name that is known for this time."""
        if self.kind != "unanalysed":
            return self.kind
        return self.cause or self.reason or "no_assistance"

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s

    @property
    def is_lead_in(self) -> bool:
        """Whether this is only the moment between the start and the first frame."""
        is_unanswered = self.view in ("no_assistance", "no_answer")
        return is_unanswered and self.start_s == 0 and self.end_s < LONGEST_FRAME_S


def view_kind(result: Result) -> ViewKind:
    if result.picture is None:
        return "no_picture"
    if result.outside:
        return "outside"
    if result.gate == Status.BLURRY or result.sharpness < CLEAR_SHARPNESS:
        return "blurry"
    if result.gate == Status.OBSCURED or result.obstruction > CLEAR_OBSTRUCTION:
        return "obscured"
    return "clear"


class Timeline:
    """Times are seconds from the start, and are given in order."""

    def __init__(self) -> None:
        self._ended: list[Span] = []
        self._view: ViewKind = "no_assistance"
        self._since_s = 0.0
        self._answered_s = 0.0
        self._unsent_s = 0.0
        """The last time at which no frame was being sent."""

    def add(self, time_s: float, view: ViewKind) -> None:
        """The frame of `time_s` was answered, and showed this."""
        if self._view == "paused" and time_s < self._since_s:
            return  # it was on its way when the pause began
        time_s = max(time_s, self._answered_s)
        self._notice_silence(time_s)
        self._change(time_s, view)
        self._answered_s = time_s

    def freeze(self, since_s: float, time_s: float) -> None:
        """A freeze is known only some time after it began, so that time is taken back."""
        while self._view in ANALYSED_KINDS and self._since_s >= since_s and self._ended:
            earlier = self._ended.pop()
            self._view = earlier.view
            self._since_s = earlier.start_s
        if self._view in ANALYSED_KINDS:
            self._change(since_s, "frozen")
        self.add(time_s, "frozen")

    def explain_silence(self, time_s: float, cause: Cause) -> None:
        """If answers have ceased by `time_s`, this is why. A pause ends them at once."""
        self._notice_silence(time_s)
        if cause != "no_answer":
            self._unsent_s = time_s
        if self._view == "no_assistance":
            self._view = cause
        elif cause == "paused" or (cause == "no_signal" and self._view in CAUSES):
            self._change(time_s, cause)
        elif self._view in CAUSES and time_s - self._unsent_s > LONGEST_FRAME_S:
            self._change(self._unsent_s, cause)  # the server has had time for its first answer

    def spans(self, end_s: float) -> list[Span]:
        """They follow one another from 0 to `end_s`."""
        silent_s = min(self._silent_from_s(), end_s)
        last = (
            Span.of(self._view, self._since_s, silent_s),
            Span.of("no_assistance", silent_s, end_s),
        )
        return self._ended + [span for span in last if span.duration_s > 0]

    def _silent_from_s(self) -> float:
        if self._view == "no_assistance" or self._view in CAUSES:
            return float("inf")  # that silence is on the timeline already
        return round(self._answered_s + LONGEST_FRAME_S, 3)

    def _notice_silence(self, time_s: float) -> None:
        if time_s > self._silent_from_s():
            self._change(self._silent_from_s(), "no_assistance")

    def _change(self, time_s: float, view: ViewKind) -> None:
        if view == self._view:
            return
        if time_s > self._since_s:
            self._ended.append(Span.of(self._view, self._since_s, time_s))
            self._since_s = time_s
        self._view = view
