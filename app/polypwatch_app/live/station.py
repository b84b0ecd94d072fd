"""One room of the suite: its source, its assistance, and its procedure."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import cv2

from polypwatch import PolypWatchError, Room, State, Track, View
from polypwatch.contract import Array
from polypwatch.picture.screen import Screen
from polypwatch_app.live.recorder import Recorder
from polypwatch_app.live.sources import live_frames
from polypwatch_app.live.suite import RoomSpec
from polypwatch_app.media.overlay import draw_markers
from polypwatch_app.reports.timeline import view_kind

_RETRY_S = 0.5
_SIGNAL_S = 0.9
_RATE_WINDOW_S = 2.0

logger = logging.getLogger(__name__)


class _Shown(NamedTuple):
    frame: Array
    tracks: tuple[Track, ...]


class Station:
    """Each has a thread of its own, so a broken source disturbs no other."""

    def __init__(self, spec: RoomSpec, room: Room, recorder: Recorder) -> None:
        self.spec = spec
        self.recorder = recorder
        self.frames = 0
        """How many the source has given."""
        self._room = room
        self._is_paused = False
        self._alerts = 0
        self._shown: _Shown | None = None
        self._screen = Screen(spec.picture)
        self._screen_lock = threading.Lock()
        self._arrivals_s: deque[float] = deque(maxlen=500)
        self._source_error: str | None = None
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def pause(self, is_paused: bool) -> None:
        """The video goes on, and nothing is sent."""
        self._is_paused = is_paused

    def start_procedure(self) -> None:
        if not self.recorder.is_recording:
            self._room.reset()
            self.recorder.start()

    def status(self) -> dict[str, Any]:
        """What the page shows beside the video."""
        view = self._room.view()
        now_s = time.monotonic()
        ages_s = [now_s - arrival_s for arrival_s in list(self._arrivals_s)]
        has_signal = bool(ages_s) and ages_s[-1] < _SIGNAL_S
        state = self._state(view) if has_signal else State.NO_SIGNAL
        is_assisted = state in (State.LIVE, State.DEGRADED, "frozen")
        report = self.recorder.last_report
        return {
            "name": self.spec.name,
            "state": state,
            "paused": self._is_paused,
            "detail": self.recorder.problem or (view.error if has_signal else self._source_error),
            "video_fps": sum(age_s < _RATE_WINDOW_S for age_s in ages_s) / _RATE_WINDOW_S,
            "analysed_fps": view.analysed_fps if is_assisted else 0,
            "delay_ms": view.delay_ms if is_assisted else None,
            "view": view_kind(view.result) if is_assisted and view.result else None,
            "tracks": [
                {"id": track.id, "label": track.label, "confidence": track.confidence}
                for track in (view.tracks if is_assisted else ())
            ],
            "alerts": self._alerts,
            "counts": asdict(self._room.counts),
            "procedure": self.recorder.status(),
            "report": report.name if report else None,
        }

    def jpeg(self, longest_side: int) -> bytes | None:
        """The newest frame's picture with its markers, and nothing else of the screen."""
        shown = self._shown
        if shown is None:
            return None
        with self._screen_lock:
            picture = self._screen.look(shown.frame).picture
        if picture is None:
            return None
        image = picture.cut(shown.frame, longest_side)
        draw_markers(image, shown.tracks, shows=picture.rect)
        return cv2.imencode(".jpg", image)[1].tobytes()

    def close(self) -> None:
        self._stop.set()
        self._thread.join()

    def _state(self, view: View) -> str:
        if self._is_paused:
            return "paused"
        if view.state == State.NO_SIGNAL and view.error:
            return "no_picture"
        return "frozen" if view.frozen else view.state

    def _run(self) -> None:
        while not self._stop.is_set():
            try:
                for frame in live_frames(self.spec, self._stop):
                    if self._stop.is_set():
                        return
                    self._take(frame)
                if self.spec.is_file:
                    continue  # replay it
                self._note_source("the source has ended")
            except (PolypWatchError, OSError) as error:
                self._note_source(str(error))
            self._stop.wait(_RETRY_S)

    def _take(self, frame: Array) -> None:
        if self._is_paused:
            self.recorder.pause()
            self._shown = _Shown(frame, ())
        else:
            view = self._room.submit(frame)
            self._alerts += len(view.alerts)
            self._shown = _Shown(frame, view.tracks)
        self._note_source(None)
        self._arrivals_s.append(time.monotonic())
        self.frames += 1

    def _note_source(self, error: str | None) -> None:
        if error and error != self._source_error:
            logger.warning("%s: %s", self.spec.name, error)
        elif self._source_error and not error:
            logger.info("%s: the source is back", self.spec.name)
        self._source_error = error


@contextmanager
def open_stations(
    rooms: Sequence[RoomSpec], open_room: Callable[..., Room], reports: Path
) -> Iterator[list[Station]]:
    """`open_room` is `Room`, with the arguments that all rooms share."""
    # The recorders close first, so that reports are written before anything could hang.
    with ExitStack() as running, ExitStack() as recorders:
        stations = []
        for spec in rooms:
            recorder = recorders.enter_context(closing(Recorder(spec.name, reports)))
            room = running.enter_context(open_room(picture=spec.picture, on_outcome=recorder.add))
            stations.append(running.enter_context(closing(Station(spec, room, recorder))))
        yield stations
