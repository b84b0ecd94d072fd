"""The loop that every run of frames goes through: screen, force, call and track."""

import threading
from dataclasses import dataclass

import numpy as np

from polypwatch.client import Client
from polypwatch.contract import Array
from polypwatch.live.tracker import HOLD_OFF_MS, STALE_MS, Track, Tracker
from polypwatch.picture.region import Rect
from polypwatch.picture.screen import Screen, ScreenState
from polypwatch.results import Result
from polypwatch.wire import Request, encode


@dataclass(frozen=True, eq=False)
class Capture:
    """A frame whose picture has been found, and which is ready to be sent."""

    frame: Array
    time_s: float
    screen: ScreenState
    force_detect: bool


@dataclass(frozen=True, eq=False)
class Answer:
    """A capture, what was sent of it, and what the server said."""

    capture: Capture
    request: Request
    result: Result


class FrameLoop:
    """Takes the frames of one source through its three steps.

    `capture` and `track` must each see the frames in order. Any number of threads may `call`, so
    that several frames are in flight. `step` does all three for a caller with one.
    """

    def __init__(
        self,
        client: Client,
        picture: Rect | None = None,
        hold_off_ms: float = HOLD_OFF_MS,
        stale_ms: float = STALE_MS,
        always_force: bool = False,
    ) -> None:
        self._client = client
        self._always_force = always_force
        self._screen = Screen(picture)
        self._screen_lock = threading.Lock()
        self._tracker = Tracker(hold_off_ms, stale_ms)
        self._tracker_lock = threading.Lock()
        self._tracked_size: tuple[int, int] | None = None

    def capture(self, frame: Array, time_s: float) -> Capture:
        with self._screen_lock:
            screen = self._screen.look(frame, time_s)
        with self._tracker_lock:
            force_detect = self._always_force or self._tracker.force_detect(time_s)
        return Capture(frame, time_s, screen, force_detect)

    def call(self, capture: Capture) -> Answer:
        request = encode(capture.frame, capture.screen.picture, capture.force_detect)
        return Answer(capture, request, self._client.send(request))

    def track(self, answer: Answer) -> tuple[Track, ...]:
        """Returns the markers for the answered frame."""
        capture = answer.capture
        size = capture.frame.shape[1], capture.frame.shape[0]
        with self._tracker_lock:
            if self._tracked_size not in (None, size):
                self._tracker.rescale(np.divide(size, np.array(self._tracked_size)))
            self._tracked_size = size
            self._tracker.update(answer.result, capture.time_s, capture.screen)
            return self._tracker.tracks(capture.time_s)

    def step(self, frame: Array, time_s: float) -> tuple[Answer, tuple[Track, ...]]:
        answer = self.call(self.capture(frame, time_s))
        return answer, self.track(answer)

    def tracks(self, time_s: float) -> tuple[Track, ...]:
        """The markers for a frame that was captured after the last answered one."""
        with self._tracker_lock:
            return self._tracker.tracks(time_s)

    def forget_polyps(self) -> None:
        with self._tracker_lock:
            self._tracker = self._tracker.emptied()
