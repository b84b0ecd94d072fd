"""What could be seen at each moment of a procedure."""

from typing import Literal, NamedTuple

from polypwatch import Result, Status
from polypwatch.results import CLEAR_OBSTRUCTION, CLEAR_SHARPNESS

ViewKind = Literal[
    "clear", "blurry", "obscured", "frozen", "outside", "no_picture", "no_assistance"
]
ANALYSED_KINDS = ("clear", "blurry", "obscured")
_LONGEST_FRAME_S = 1.05  # a frame tells nothing of what came after this


class Change(NamedTuple):
    time_s: float
    kind: ViewKind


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
        self._changes = [Change(0.0, "no_assistance")]
        self._last_s = 0.0

    def add(self, time_s: float, kind: ViewKind) -> None:
        """From `time_s` on, the view is of this kind."""
        time_s = max(time_s, self._last_s)
        self._changes += self._silence_until(time_s)
        if kind != self._changes[-1].kind:
            self._changes.append(Change(time_s, kind))
        self._last_s = time_s

    def freeze(self, since_s: float, time_s: float) -> None:
        """A freeze is known only some time after it began, so that time is taken back."""
        while self._changes[-1].time_s >= since_s and self._changes[-1].kind in ANALYSED_KINDS:
            self._changes.pop()
        if self._changes[-1].kind != "frozen":
            self._changes.append(Change(max(since_s, self._changes[-1].time_s), "frozen"))
        self.add(time_s, "frozen")

    def changes(self, end_s: float) -> list[Change]:
        return self._changes + self._silence_until(end_s)

    def _silence_until(self, time_s: float) -> list[Change]:
        silent_from_s = self._last_s + _LONGEST_FRAME_S
        if time_s <= silent_from_s or self._changes[-1].kind == "no_assistance":
            return []
        return [Change(silent_from_s, "no_assistance")]
