"""A live room: frames in at camera rate, markers out, and never a wait."""

import math
import threading
import time
from collections import Counter, deque
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Self

from polypwatch.client import DEFAULT_SERVER, Client
from polypwatch.congestion import Congestion
from polypwatch.contract import Array
from polypwatch.errors import BadInputError, OverloadedError, PolypWatchError
from polypwatch.picture import Rect
from polypwatch.results import Result
from polypwatch.screen import Look, Screen
from polypwatch.tracking import HOLD_OFF_MS, STALE_MS, Track, Tracker
from polypwatch.transport import TLS
from polypwatch.wire import check_frame, check_picture

_SILENCE_S = 0.9  # without a frame there is no signal, and without an answer no assistance
_SLOW_S = 0.25
_CONGESTED_SHARE = 0.24  # of `stale_ms`: the 120 ms budget. Less skips frames that would be on time
_TIMEOUT_S = 4.0
_BACKOFF_S = (0.05, 0.8)
_RATE_WINDOW_S = 2.0
_SLOWEST_CAMERA_S = 0.05
MAX_IN_FLIGHT = 2


class State(StrEnum):
    LIVE = "live"
    DEGRADED = "degraded"
    UNAVAILABLE = "unavailable"
    NO_SIGNAL = "no_signal"


@dataclass(frozen=True)
class View:
    """What to show now."""

    state: State
    tracks: tuple[Track, ...]
    alerts: tuple[Track, ...]
    """The tracks that `submit` returns for the first time."""
    result: Result | None
    """The newest answer, unless it is stale."""
    analysed_fps: float
    delay_ms: float | None
    """From capture to answer, for `result`."""
    error: str | None
    """Why the last frame failed, until one is answered."""


@dataclass(frozen=True)
class FrameCounts:
    """The fate of every frame: all the others add up to `submitted`."""

    submitted: int = 0
    pending: int = 0
    analysed: int = 0
    skipped: int = 0
    """Replaced by a newer frame before it was sent."""
    late: int = 0
    """Answered too late, or after a newer frame."""
    refused: int = 0
    """By an overloaded server."""
    failed: int = 0


class _Capture(NamedTuple):
    frame: Array
    time_s: float


class Room:
    """Sends the newest frame whenever fewer than `max_in_flight` are on their way.

    While answers are slow it keeps only one in flight: more would lengthen the server's queue
    until every room's answers came too late to use.
    """

    _yields = True

    def __init__(
        self,
        server: str = DEFAULT_SERVER,
        *,
        tls: TLS | None = None,
        picture: Rect | None = None,
        hold_off_ms: float = HOLD_OFF_MS,
        stale_ms: float = STALE_MS,
        max_in_flight: int = MAX_IN_FLIGHT,
    ) -> None:
        if max_in_flight < 1:
            raise BadInputError("max_in_flight must be 1 or more")
        self._picture, self._timing, self._stale_s = (
            picture,
            (hold_off_ms, stale_ms),
            stale_ms / 1e3,
        )
        self._changed = threading.Condition()
        self._tracker, self._alerted = Tracker(*self._timing), 0
        self._client = Client(server, timeout_s=max(_TIMEOUT_S, self._stale_s), tls=tls)
        self._screen, self._looking = Screen(picture), threading.Lock()
        self._counts: Counter[str] = Counter()
        self._waiting: _Capture | None = None
        self._result: Result | None = None
        self._arrivals: deque[float] = deque(maxlen=1000)
        self._submitted_s = self._result_s = self._trouble_s = -math.inf
        self._delay_s = self._camera_step_s = 0.0
        self._congestion = Congestion(_CONGESTED_SHARE * self._stale_s)
        self._in_flight, self._is_congested = 0, False
        self._error: PolypWatchError | None = None
        self._closed = threading.Event()
        self._senders = [
            threading.Thread(target=self._send, daemon=True) for _ in range(max_in_flight)
        ]
        for sender in self._senders:
            sender.start()

    def submit(self, frame: Array) -> View:
        """Hand over a BGR frame that was just captured, and get its markers at once."""
        return self._submit(frame, time.monotonic())

    def _submit(self, frame: Array, time_s: float) -> View:
        check_frame(frame)
        if self._picture:
            check_picture(self._picture, frame)
        if self._closed.is_set():
            raise BadInputError("this room is closed")
        capture = _Capture(frame.copy(), time_s)  # cameras reuse their buffers
        with self._changed:
            self._counts["submitted"] += 1
            if self._waiting:
                self._settle(self._waiting.time_s, "skipped")
            self._camera_step_s = min(capture.time_s - self._submitted_s, _SLOWEST_CAMERA_S)
            self._waiting, self._submitted_s = capture, capture.time_s
            self._changed.notify()
            view = self.view()
            self._alerted = max([self._alerted, *(track.id for track in view.alerts)])
        return view

    def view(self) -> View:
        """What to show when there is no new frame."""
        with self._changed:
            now = time.monotonic()
            state = self._state(now)
            working = state in (State.LIVE, State.DEGRADED)
            tracks = self._tracker.tracks(now) if working else ()
            fresh = working and now - self._result_s <= self._stale_s
            recent = sum(now - arrival < _RATE_WINDOW_S for arrival in self._arrivals)
            return View(
                state=state,
                tracks=tracks,
                alerts=tuple(track for track in tracks if track.id > self._alerted),
                result=self._result if fresh else None,
                analysed_fps=recent / _RATE_WINDOW_S,
                delay_ms=1000 * self._delay_s if fresh else None,
                error=str(self._error) if self._error else None,
            )

    @property
    def counts(self) -> FrameCounts:
        with self._changed:
            pending = 2 * self._counts["submitted"] - self._counts.total()
            return FrameCounts(pending=pending, **self._counts)

    def reset(self) -> None:
        """Forget every polyp, for a new procedure."""
        with self._changed:
            self._tracker, self._alerted = Tracker(*self._timing), 0

    def close(self) -> None:
        with self._changed:
            self._closed.set()
            if self._waiting:
                self._settle(self._waiting.time_s, "skipped")
            self._waiting = None
            self._changed.notify_all()
        for sender in self._senders:
            sender.join()
        self._client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _state(self, now: float) -> State:
        if now - self._submitted_s > _SILENCE_S:
            return State.NO_SIGNAL
        broken = self._error is not None and not isinstance(self._error, OverloadedError)
        if (
            broken
            or self._result is None
            or now - self._arrivals[-1] > max(_SILENCE_S, self._stale_s)
        ):
            return State.UNAVAILABLE
        if self._result.picture is None:
            return State.NO_SIGNAL
        slow = self._delay_s > _SLOW_S or now - self._result_s > self._stale_s
        return State.DEGRADED if slow or now - self._trouble_s < _SILENCE_S else State.LIVE

    def _send(self) -> None:
        pause_s = 0.0
        while not self._closed.wait(pause_s) and (capture := self._take()):
            with self._looking:
                look = self._screen.look(capture.frame)
            with self._changed:
                force = self._tracker.force_detect(capture.time_s)
            try:
                result = self._client.analyze(
                    capture.frame, picture=look.picture, force_detect=force
                )
            except PolypWatchError as error:
                self._fail(error, capture)
                pause_s = min(max(2 * pause_s, _BACKOFF_S[0]), _BACKOFF_S[1])
            else:
                self._accept(result, capture, look)
                pause_s = 0.0

    def _take(self) -> _Capture | None:
        def may_send() -> bool:
            return bool(self._waiting) and not (self._is_congested and self._in_flight)

        with self._changed:
            while self._changed.wait_for(lambda: may_send() or self._closed.is_set()):
                # The next frame is worth a short wait, once it is nearer than the last.
                age_s, due_s = time.monotonic() - self._submitted_s, self._camera_step_s
                if self._closed.is_set() or not 0.5 * due_s < age_s < 1.25 * due_s:
                    break
                self._changed.wait(1.25 * due_s - age_s)
            capture, self._waiting = self._waiting, None
            self._in_flight += capture is not None
            return capture

    def _land(self, capture: _Capture) -> None:
        self._in_flight -= 1
        now = time.monotonic()
        self._congestion.answered(now - capture.time_s, now)
        self._is_congested = self._yields and self._congestion.holds(now)
        self._changed.notify_all()

    def _accept(self, result: Result, capture: _Capture, look: Look) -> None:
        with self._changed:
            self._land(capture)
            now = time.monotonic()
            self._error = None
            if too_old := now - capture.time_s > self._stale_s:
                self._trouble_s = now
            if too_old or capture.time_s <= self._result_s:
                self._settle(capture.time_s, "late", result)
                return
            self._settle(capture.time_s, "analysed", result)
            self._tracker.update(result, capture.time_s, look.frozen)
            self._result, self._result_s, self._delay_s = (
                result,
                capture.time_s,
                now - capture.time_s,
            )
            self._arrivals.append(now)

    def _fail(self, error: PolypWatchError, capture: _Capture) -> None:
        with self._changed:
            self._land(capture)
            self._settle(
                capture.time_s, "refused" if isinstance(error, OverloadedError) else "failed"
            )
            self._trouble_s = time.monotonic()
            if capture.time_s > self._result_s:  # or a newer frame has been answered since
                self._error = error

    def _settle(self, captured_s: float, fate: str, result: Result | None = None) -> None:
        """Every frame ends here, once. The load tests listen in."""
        self._counts[fate] += 1
