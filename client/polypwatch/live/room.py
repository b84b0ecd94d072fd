"""A live room: frames in at camera rate, markers out, and never a wait."""

import logging
import math
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from typing import NamedTuple, Self

from polypwatch.client import DEFAULT_SERVER, Client
from polypwatch.contract import Array, Priority
from polypwatch.errors import BadInputError, OverloadedError, PolypWatchError
from polypwatch.frames import Frame, PixelFormat, to_bgr
from polypwatch.live.congestion import Congestion
from polypwatch.live.loop import Answer, FrameLoop
from polypwatch.live.tracker import HOLD_OFF_MS, STALE_MS
from polypwatch.live.view import FrameCounts, Outcome, State, View
from polypwatch.picture.region import Rect, check_picture
from polypwatch.transport import TLS

MAX_IN_FLIGHT = 2

_SILENCE_S = 0.9  # without a frame there is no signal, and without an answer no assistance
_SLOW_S = 0.25
_CONGESTED_SHARE = 0.24  # of `stale_ms`: the 120 ms budget. Less skips frames that would be on time
_TIMEOUT_S = 4.0
_FIRST_BACKOFF_S = 0.05
_LONGEST_BACKOFF_S = 0.8
_RATE_WINDOW_S = 2.0
_SLOWEST_CAMERA_S = 0.05

logger = logging.getLogger(__name__)


class _Waiting(NamedTuple):
    frame: Array
    captured_s: float


class Room:
    """Assists one live camera: it sends the newest frame, and tracks the polyps in the answers.

    Args:
        server: `HOST:PORT`.
        tls: The files for TLS, if the server needs it.
        picture: Where the endoscope's picture is, in place of the search for it.
        hold_off_ms: How long a polyp must be seen before it gets a marker and an alert.
        stale_ms: The age at which an answer is dropped, and a marker goes.
        max_in_flight: How many frames may be on their way at once.
        back_off: Keep only one frame in flight while answers are slow. More would lengthen the
            server's queue until every room's answers came too late to use.
        on_outcome: Is called once for each submitted frame, when its outcome is known. The calls
            come one at a time from any thread, and hold up the room, so keep them short.

    Example:
        >>> with Room("gpu.example:8001") as room:
        ...     for frame in camera:
        ...         view = room.submit(frame)
        ...         show(frame, view.tracks, view.state)
    """

    def __init__(
        self,
        server: str = DEFAULT_SERVER,
        *,
        tls: TLS | None = None,
        picture: Rect | None = None,
        hold_off_ms: float = HOLD_OFF_MS,
        stale_ms: float = STALE_MS,
        max_in_flight: int = MAX_IN_FLIGHT,
        back_off: bool = True,
        on_outcome: Callable[[Outcome], object] | None = None,
    ) -> None:
        if max_in_flight < 1:
            raise BadInputError("max_in_flight must be 1 or more")
        self._picture = picture
        self._stale_s = stale_ms / 1000
        self._on_outcome = on_outcome
        timeout_s = max(_TIMEOUT_S, self._stale_s)
        self._client = Client(server, timeout_s=timeout_s, tls=tls, priority=Priority.LIVE)
        self._loop = FrameLoop(self._client, picture, hold_off_ms, stale_ms)

        # This lock guards all that follows, and its condition wakes the senders.
        self._changed = threading.Condition()

        # Frames on their way out.
        self._waiting: _Waiting | None = None
        self._submitted = 0
        self._submitted_s = -math.inf
        self._camera_interval_s = 0.0
        self._in_flight = 0
        self._congestion = Congestion(_CONGESTED_SHARE * self._stale_s if back_off else math.inf)
        self._is_congested = False

        # What came back.
        self._outcomes: Counter[str] = Counter()
        self._newest: Answer | None = None
        self._newest_captured_s = -math.inf
        self._delay_s = 0.0
        self._arrivals_s: deque[float] = deque(maxlen=1000)
        self._error: PolypWatchError | None = None
        self._trouble_s = -math.inf
        self._late_by_s: float | None = None
        """The delay of the last answer, if it was too late to use."""
        self._last_alerted_id = 0

        self._closed = threading.Event()
        self._senders = [
            threading.Thread(target=self._keep_sending, daemon=True) for _ in range(max_in_flight)
        ]
        for sender in self._senders:
            sender.start()

    def submit(
        self, frame: Frame, captured_s: float | None = None, *, pixel_format: PixelFormat = "bgr"
    ) -> View:
        """Hand over a frame, and get its markers at once.

        Args:
            frame: An array of pixels, or the bytes of a JPEG or PNG. A camera may reuse its buffer.
            captured_s: When it was captured, on `time.monotonic`. The default is now.
            pixel_format: The order of an array's channels. OpenCV gives BGR.
        """
        if captured_s is None:
            captured_s = time.monotonic()
        image = to_bgr(frame, pixel_format)
        if self._picture:
            check_picture(self._picture, image)
        if self._closed.is_set():
            raise BadInputError("this room is closed")
        waiting = _Waiting(image.copy() if image is frame else image, captured_s)
        with self._changed:
            self._skip_waiting()
            self._waiting = waiting
            self._submitted += 1
            self._camera_interval_s = min(captured_s - self._submitted_s, _SLOWEST_CAMERA_S)
            self._submitted_s = captured_s
            self._changed.notify()
            view = self.view()
            for track in view.alerts:
                self._last_alerted_id = max(self._last_alerted_id, track.id)
        return view

    def view(self) -> View:
        """What to show when there is no new frame."""
        with self._changed:
            now_s = time.monotonic()
            state = self._state(now_s)
            is_working = state in (State.LIVE, State.DEGRADED)
            tracks = self._loop.tracks(now_s) if is_working else ()
            is_fresh = is_working and now_s - self._newest_captured_s <= self._stale_s
            fresh = self._newest if is_fresh else None
            screen = self._newest.capture.screen if self._newest else None
            recent = sum(now_s - arrival_s < _RATE_WINDOW_S for arrival_s in self._arrivals_s)
            return View(
                state=state,
                tracks=tracks,
                alerts=tuple(track for track in tracks if track.id > self._last_alerted_id),
                result=fresh.result if fresh else None,
                analysed_fps=recent / _RATE_WINDOW_S,
                delay_ms=1000 * self._delay_s if fresh else None,
                error=self._problem(state),
                frozen=is_working and screen is not None and screen.frozen_since_s is not None,
            )

    @property
    def counts(self) -> FrameCounts:
        """What has become of the frames so far."""
        with self._changed:
            pending = self._submitted - self._outcomes.total()
            return FrameCounts(submitted=self._submitted, pending=pending, **self._outcomes)

    def is_ready(self) -> bool:
        """Connect now, and tell whether the server has the pipeline loaded."""
        return self._client.is_ready()

    def reset(self) -> None:
        """Forget every polyp, for a new procedure."""
        with self._changed:
            self._loop.forget_polyps()
            self._last_alerted_id = 0

    def close(self) -> None:
        """Wait for the frames in flight, and disconnect."""
        with self._changed:
            self._closed.set()
            self._skip_waiting()
            self._changed.notify_all()
        for sender in self._senders:
            sender.join()
        self._client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _state(self, now_s: float) -> State:
        if now_s - self._submitted_s > _SILENCE_S:
            return State.NO_SIGNAL
        is_broken = self._error is not None and not isinstance(self._error, OverloadedError)
        if is_broken or self._newest is None:
            return State.UNAVAILABLE
        if now_s - self._arrivals_s[-1] > max(_SILENCE_S, self._stale_s):
            return State.UNAVAILABLE
        if self._newest.result.picture is None:
            return State.NO_SIGNAL
        is_slow = self._delay_s > _SLOW_S or now_s - self._newest_captured_s > self._stale_s
        had_trouble = now_s - self._trouble_s < _SILENCE_S
        return State.DEGRADED if is_slow or had_trouble else State.LIVE

    def _problem(self, state: State) -> str | None:
        if self._error:
            return str(self._error)
        if state == State.UNAVAILABLE and self._late_by_s:
            return (
                f"answers come too late: the last took {1000 * self._late_by_s:.0f} ms, and the "
                f"limit is {1000 * self._stale_s:.0f} ms. The server or the network is overloaded"
            )
        if state == State.UNAVAILABLE and self._newest:
            return "the server has stopped answering"
        return self._newest.capture.screen.problem if self._newest else None

    def _keep_sending(self) -> None:
        """Each sender has one frame in flight at a time, and backs off while calls fail."""
        backoff_s = 0.0
        while not self._closed.wait(backoff_s):
            waiting = self._take_next()
            if waiting is None:
                return
            try:
                answer = self._loop.call(self._loop.capture(*waiting))
            except PolypWatchError as error:
                self._on_failure(error, waiting.captured_s)
                backoff_s = min(max(2 * backoff_s, _FIRST_BACKOFF_S), _LONGEST_BACKOFF_S)
            else:
                self._on_answer(answer)
                backoff_s = 0.0

    def _take_next(self) -> _Waiting | None:
        """Wait for a frame that may be sent. Returns None once the room is closed."""

        def may_go_on() -> bool:
            must_hold_back = self._is_congested and self._in_flight > 0
            return self._closed.is_set() or (self._waiting is not None and not must_hold_back)

        with self._changed:
            while self._changed.wait_for(may_go_on) and not self._closed.is_set():
                # A frame that has waited over half the camera's interval gives way to the next,
                # whose marker will be fresher. If that is overdue, the camera has stopped.
                age_s = time.monotonic() - self._submitted_s
                overdue_s = 1.25 * self._camera_interval_s
                if not 0.5 * self._camera_interval_s < age_s < overdue_s:
                    break
                self._changed.wait(overdue_s - age_s)
            taken = self._waiting
            self._waiting = None
            if taken is not None:
                self._in_flight += 1
            return taken

    def _on_answer(self, answer: Answer) -> None:
        captured_s = answer.capture.time_s
        with self._changed:
            now_s = self._end_flight(captured_s)
            self._error = None
            is_stale = now_s - captured_s > self._stale_s
            self._late_by_s = now_s - captured_s if is_stale else None
            if is_stale:
                self._trouble_s = now_s
            # The tracker takes answers in order, so one that was overtaken is of no use.
            if is_stale or captured_s <= self._newest_captured_s:
                self._report(Outcome("late", captured_s, answer=answer))
                return
            self._newest = answer
            self._newest_captured_s = captured_s
            self._delay_s = now_s - captured_s
            self._arrivals_s.append(now_s)
            self._report(Outcome("analysed", captured_s, self._loop.track(answer), answer))

    def _on_failure(self, error: PolypWatchError, captured_s: float) -> None:
        with self._changed:
            self._trouble_s = self._end_flight(captured_s)
            if captured_s > self._newest_captured_s:  # or a newer frame has been answered since
                self._error = error
            is_refusal = isinstance(error, OverloadedError)
            self._report(Outcome("refused" if is_refusal else "failed", captured_s))

    def _end_flight(self, captured_s: float) -> float:
        """Free a sender's place, and return the time."""
        now_s = time.monotonic()
        self._in_flight -= 1
        self._congestion.answered(now_s - captured_s, now_s)
        self._is_congested = self._congestion.holds(now_s)
        self._changed.notify_all()
        return now_s

    def _skip_waiting(self) -> None:
        if self._waiting is not None:
            self._report(Outcome("skipped", self._waiting.captured_s))
            self._waiting = None

    def _report(self, outcome: Outcome) -> None:
        """Every frame ends here, once."""
        self._outcomes[outcome.kind] += 1
        if self._on_outcome is None:
            return
        try:
            self._on_outcome(outcome)
        except Exception:  # a caller's mistake must not end the assistance
            logger.exception("on_outcome failed")
