"""The state that a room's screen shows: bad news at once, and good news once it has lasted."""

import math
from typing import Generic, Literal, NamedTuple, TypeVar

from polypwatch import State, View
from polypwatch_app.reports.timeline import view_kind

ShownState = State | Literal["starting", "frozen", "paused", "no_picture"]
Value = TypeVar("Value")

_FROM_WORST = (State.UNAVAILABLE, State.DEGRADED, State.LIVE)
_STARTING_S = 2.0  # how long the first good answer is waited for
_HOLD_S = 2.0
_HOLD_AFTER_RELAPSE_S = 10.0
_RELAPSE_S = 20.0
_LASTING_S = 0.5


class Condition(NamedTuple):
    state: ShownState
    detail: str | None = None
    """The error behind the state."""
    view: str | None = None
    """The kind of view, while there is assistance."""


class Steadier:
    """Turns a room's views, which on a slow server change with each answer, into a calm state."""

    def __init__(self, now_s: float) -> None:
        self._starting_until_s = now_s + _STARTING_S
        self._held_until_s = dict.fromkeys(_FROM_WORST, -math.inf)
        self._hold_s = _HOLD_S
        self._improved_s = -math.inf
        self._level = State.LIVE
        self._error: str | None = None
        self._lacks_picture = _Lasting(False)
        self._view_kind: _Lasting[str | None] = _Lasting(None)

    def update(self, view: View, now_s: float) -> Condition:
        lacks_picture = self._lacks_picture.update(view.state == State.NO_SIGNAL, now_s)
        if view.state == State.LIVE or lacks_picture:
            self._starting_until_s = -math.inf
        if now_s < self._starting_until_s:
            return Condition("starting")

        self._update_level(view.state, now_s)
        if view.state == self._level or lacks_picture:
            self._error = view.error or self._error
        if self._level == State.UNAVAILABLE:
            return Condition(self._level, self._error)
        if lacks_picture:
            return Condition("no_picture", self._error)
        kind = self._view_kind.update(view_kind(view.result) if view.result else None, now_s)
        return Condition("frozen" if view.frozen else self._level, view=kind)

    def _update_level(self, state: State, now_s: float) -> None:
        """The level is the worst state that is still held. One that returns soon is held longer."""
        if state in _FROM_WORST:
            if _is_worse(state, than=self._level):
                is_relapse = now_s - self._improved_s < _RELAPSE_S
                self._hold_s = _HOLD_AFTER_RELAPSE_S if is_relapse else _HOLD_S
            self._held_until_s[state] = now_s + self._hold_s
        held = (each for each in _FROM_WORST if now_s < self._held_until_s[each])
        level = next(held, State.LIVE)
        if _is_worse(self._level, than=level):
            self._improved_s = now_s
        if level != self._level:
            self._error = None
        self._level = level


def _is_worse(state: State, than: State) -> bool:
    return _FROM_WORST.index(state) < _FROM_WORST.index(than)


class _Lasting(Generic[Value]):
    """Takes on a new value once the old one has not been seen for a moment."""

    def __init__(self, first: Value) -> None:
        self._value = first
        self._doubted_since_s: float | None = None

    def update(self, value: Value, now_s: float) -> Value:
        if value == self._value:
            self._doubted_since_s = None
        elif self._doubted_since_s is None:
            self._doubted_since_s = now_s
        elif now_s - self._doubted_since_s >= _LASTING_S:
            self._value = value
            self._doubted_since_s = None
        return self._value
