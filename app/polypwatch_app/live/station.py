"""One room of the suite: its source, its assistance, and its procedure."""

import re
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import cv2

from polypwatch import TLS, PolypWatchError, Room, State, Track
from polypwatch.contract import Array
from polypwatch.imaging import bound
from polypwatch.screen import Screen
from polypwatch_app.live.sources import live_frames
from polypwatch_app.live.suite import RoomSpec
from polypwatch_app.overlay import draw_markers
from polypwatch_app.procedure import Procedure
from polypwatch_app.report import write_report

_RETRY_S = 0.5
_SIGNAL_S = 0.9
_RATE_WINDOW_S = 2.0
_RECENT_FRAMES = 16  # the report shows the frame that was analysed, which is by then an old one


class _Shown(NamedTuple):
    frame: Array
    tracks: tuple[Track, ...]


class Station:
    """Each has a thread of its own, so a broken source disturbs no other."""

    def __init__(self, spec: RoomSpec, room: Room, reports: Path) -> None:
        self.spec, self._room, self._reports = spec, room, reports
        self.frames = 0
        self.report: Path | None = None
        self._shown: _Shown | None = None
        self._screen, self._showing = Screen(spec.picture), threading.Lock()
        self._arrivals: deque[float] = deque(maxlen=500)
        self._recent: deque[tuple[float, Array]] = deque(maxlen=_RECENT_FRAMES)
        self._paused, self._alerts = False, 0
        self._source_error: str | None = None
        self._procedure: Procedure | None = None
        self._started = (0.0, datetime.now())
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def pause(self, paused: bool) -> None:
        """The video goes on, and nothing is sent."""
        self._paused = paused

    def start_procedure(self) -> None:
        with self._lock:
            if self._procedure is None:
                self._started = start_s, moment = time.monotonic(), datetime.now().astimezone()
                self._room.reset()
                self._procedure = Procedure(
                    self.spec.name, start_s, moment.isoformat(" ", "seconds")
                )

    def end_procedure(self, note: str | None = None) -> None:
        """If the report cannot be written, the procedure goes on and nothing is lost."""
        with self._lock:
            if self._procedure is not None:
                name = re.sub(r"\W+", "-", self.spec.name)[:50]
                stem = self._reports / f"{self._started[1]:%Y-%m-%d_%H-%M-%S_%f}_{name}"
                self.report = write_report(self._procedure.summary(time.monotonic(), note), stem)
                self._procedure = None

    def status(self) -> dict[str, Any]:
        view, now, arrivals = self._room.view(), time.monotonic(), list(self._arrivals)
        has_signal = bool(arrivals) and now - arrivals[-1] < _SIGNAL_S
        state = State.NO_SIGNAL if not has_signal else "paused" if self._paused else view.state
        assisted = state in (State.LIVE, State.DEGRADED)
        procedure = self._procedure
        return {
            "name": self.spec.name,
            "state": state,
            "paused": self._paused,
            "detail": view.error if has_signal else self._source_error,
            "video_fps": sum(now - at < _RATE_WINDOW_S for at in arrivals) / _RATE_WINDOW_S,
            "analysed_fps": view.analysed_fps if assisted else 0,
            "delay_ms": view.delay_ms if assisted else None,
            "gate": view.result.gate if assisted and view.result else None,
            "tracks": [asdict(track) for track in view.tracks if assisted],
            "alerts": self._alerts,
            "counts": asdict(self._room.counts),
            "procedure": procedure
            and {"elapsed_s": now - self._started[0], "polyps": procedure.polyps},
            "report": self.report and self.report.name,
        }

    def jpeg(self, longest_side: int) -> bytes | None:
        """The newest frame with its markers, cropped to the picture."""
        if (shown := self._shown) is None:
            return None
        with self._showing:
            picture = self._screen.look(shown.frame).picture
        if picture is None:
            return None
        frame = shown.frame.copy()
        draw_markers(frame, shown.tracks, within=picture)
        return cv2.imencode(".jpg", bound(picture.crop(frame), longest_side))[1].tobytes()

    def close(self) -> None:
        self._stop.set()
        try:
            self.end_procedure("PolypWatch was stopped before the procedure was ended")
        finally:
            self._thread.join()

    def _run(self) -> None:
        while not self._stop.is_set():
            try:
                for frame in live_frames(self.spec, self._stop):
                    if self._stop.is_set():
                        return
                    self._take(frame)
                if self.spec.is_file:
                    continue
                self._source_error = "the source has ended"
            except (PolypWatchError, OSError) as error:
                self._source_error = str(error)
            self._stop.wait(_RETRY_S)

    def _take(self, frame: Array) -> None:
        self._recent.append((time.monotonic(), frame))
        view = None if self._paused else self._room.submit(frame)
        tracks = view.tracks if view else ()
        with self._lock:
            now = time.monotonic()
            if self._procedure is not None:
                seen_s = max((track.last_seen_s for track in tracks), default=now)
                _, answered = min(self._recent, key=lambda recent: abs(recent[0] - seen_s))
                self._procedure.add(answered, now, view.result if view else None, tracks)
        self._alerts += len(view.alerts) if view else 0
        self._shown, self._source_error = _Shown(frame, tracks), None
        self._arrivals.append(now)
        self.frames += 1


@contextmanager
def open_stations(
    rooms: Sequence[RoomSpec], server: str, tls: TLS | None, hold_off_ms: float, reports: Path
) -> Iterator[list[Station]]:
    with ExitStack() as stack:
        stations = []
        for spec in rooms:
            room = Room(server, tls=tls, picture=spec.picture, hold_off_ms=hold_off_ms)
            station = Station(spec, stack.enter_context(room), reports)
            stations.append(stack.enter_context(closing(station)))
        yield stations
