"""One room of the suite: its source, its assistance, and its procedure."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from polypwatch import BadInputError, PolypWatchError, Room, State
from polypwatch.contract import Array
from polypwatch.picture.region import check_picture
from polypwatch_app.live.recorder import Recorder
from polypwatch_app.live.sources import live_frames
from polypwatch_app.live.state import Condition, Steadier
from polypwatch_app.live.suite import RoomSpec
from polypwatch_app.live.summaries import summarise_track
from polypwatch_app.live.video import Video

_CLOSE_TIMEOUT_S = 3.0
_RETRY_S = 0.5
_SIGNAL_S = 0.9
_RATE_WINDOW_S = 2.0
_MONITOR_INTERVAL_S = 0.1

logger = logging.getLogger(__name__)


class Station:
    """Each has threads of its own, so a broken source disturbs no other.

    One takes the frames. The other follows the state, also while no frame comes.
    """

    def __init__(self, spec: RoomSpec, room: Room, recorder: Recorder) -> None:
        self.spec = spec
        self.recorder = recorder
        self.video = Video(spec.picture)
        self._room = room
        self._is_paused = False
        self._alerts = 0
        self._arrivals_s: deque[float] = deque(maxlen=500)
        self._source_error: str | None = None
        self._frame_error: str | None = None
        self._condition = Condition(State.NO_SIGNAL)
        self._steadier: Steadier | None = None
        self._state_lock = threading.Lock()
        self._procedure_lock = threading.Lock()
        self._stop = threading.Event()
        self._threads = [
            threading.Thread(target=work, daemon=True) for work in (self._run, self._monitor)
        ]
        for thread in self._threads:
            thread.start()

    def pause(self, is_paused: bool) -> None:
        """The video goes on, and nothing is sent."""
        self._is_paused = is_paused
        self._assess()

    def start_procedure(self, case: str | None) -> None:
        """Every procedure starts with assistance. One that is under way is left as it is."""
        with self._procedure_lock:
            if self.recorder.stem is None:
                self.pause(False)
                self._room.reset()
                self.recorder.start(case)

    def end_procedure(self, stem: Path) -> None:
        """It is named, so that a press which comes late cannot end the next one."""
        with self._procedure_lock:
            if self.recorder.stem == stem:
                self.recorder.end()
                self.pause(False)

    def status(self) -> dict[str, Any]:
        """What the page shows of the assistance."""
        condition = self._condition
        view = self._room.view()
        now_s = time.monotonic()
        recent = sum(now_s - arrival_s < _RATE_WINDOW_S for arrival_s in list(self._arrivals_s))
        is_sending = self._steadier is not None
        tracks = self.recorder.as_reviewed(view.tracks) if is_sending else ()
        return {
            "name": self.spec.name,
            "state": condition.state,
            "detail": condition.detail,
            "view": condition.view,
            "paused": self._is_paused,
            "tracks": [summarise_track(track) for track in tracks],
            "alerts": self._alerts,
            "video_fps": recent / _RATE_WINDOW_S,
            "analysed_fps": view.analysed_fps if is_sending else 0,
            "delay_ms": view.delay_ms if is_sending else None,
            "counts": asdict(self._room.counts),
        }

    def close(self) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join(_CLOSE_TIMEOUT_S)  # a stalled capture card ignores FFmpeg's timeout

    def _monitor(self) -> None:
        while not self._stop.wait(_MONITOR_INTERVAL_S):
            self._assess()

    def _assess(self) -> None:
        with self._state_lock:
            now_s = time.monotonic()
            obstacle = self._obstacle(now_s)
            if obstacle:
                self._steadier = None
                self._condition = obstacle
            else:
                self._steadier = self._steadier or Steadier(now_s)
                self._condition = self._steadier.update(self._room.view(), now_s)
            if self._is_paused:
                self.recorder.explain_silence("paused")
            else:
                self.recorder.explain_silence("no_signal" if obstacle else "no_answer")

    def _obstacle(self, now_s: float) -> Condition | None:
        """Why no frame is being sent, if none is."""
        if not self._arrivals_s or now_s - self._arrivals_s[-1] > _SIGNAL_S:
            return Condition(State.NO_SIGNAL, self._source_error)
        if self._frame_error:
            return Condition("no_picture", self._frame_error)
        return Condition("paused") if self._is_paused else None

    def _run(self) -> None:
        while not self._stop.is_set():
            try:
                for frame in live_frames(self.spec, self._stop):
                    if self._stop.is_set():
                        return
                    self._note_source(None)
                    self._take(frame)
                if self.spec.is_file:
                    continue  # replay it
                self._note_source("the source has ended")
            except (PolypWatchError, OSError) as error:
                self._note_source(str(error))
            self._stop.wait(_RETRY_S)

    def _take(self, frame: Array) -> None:
        try:
            self._assist(frame)
        except BadInputError as error:  # the source works, so it stays open
            if str(error) != self._frame_error:
                logger.warning("%s: %s", self.spec.name, error)
            self._frame_error = str(error)
            self.video.show(None)
        else:
            self._frame_error = None
        self._arrivals_s.append(time.monotonic())

    def _assist(self, frame: Array) -> None:
        if self.spec.picture:
            check_picture(self.spec.picture, frame)
        if self._is_paused:
            self.video.show(frame)
            return
        view = self._room.submit(frame)
        self._alerts += len(view.alerts)
        self.video.show(frame, self.recorder.as_reviewed(view.tracks))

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
