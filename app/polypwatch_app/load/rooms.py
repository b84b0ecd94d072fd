"""A real `Room` behind a simulated camera, whose clock waits for nothing."""

import itertools
import math
import struct
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from tritonclient.utils import InferenceServerException

from polypwatch import TLS, BadInputError, Outcome, Room
from polypwatch.contract import PIPELINE
from polypwatch.live.room import MAX_IN_FLIGHT
from polypwatch.transport import Connection, to_inputs, translate
from polypwatch.wire import blank_request
from polypwatch_app.load.footage import Footage
from polypwatch_app.load.scenarios import Scenario

_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples spread evenly, however many rooms there are
_GREEDY_RATE = 4
_GREEDY_IN_FLIGHT = 16


class Sample(NamedTuple):
    """The outcome of one frame. The fields are the columns of `samples.csv`."""

    room: int
    captured_s: float
    """When it was due, on the monotonic clock."""
    fate: str
    """An `Outcome`'s kind, or `rejected` for a bad frame that the server called bad."""
    latency_ms: float
    lag_ms: float
    """How late the generator itself was with this frame."""
    status: str


@dataclass(frozen=True)
class Load:
    """What all the rooms of a run share."""

    server: str
    tls: TLS | None
    footage: Footage
    scenario: Scenario
    fps: float


class SimulatedRoom:
    """Room `number` of a load. It hands a `Sample` of each frame to `record`."""

    def __init__(self, load: Load, number: int, record: Callable[[Sample], object]) -> None:
        self.captured = 0
        self._load = load
        self._number = number
        self._record = record
        self._is_greedy = load.scenario.greedy and number == 0
        self._interval_s = 1 / (load.fps * (_GREEDY_RATE if self._is_greedy else 1))
        self._lags_s: dict[float, float] = {}

    def play(self, stop: threading.Event) -> None:
        """Capture until `stop`, then wait for the frames that are on their way."""
        scenario = self._load.scenario
        phase = self._number * _GOLDEN % 1
        # Cameras tick on one grid of intervals, each shifted by its phase unless they are in step.
        joins_s = time.monotonic() + self._number * scenario.join_every_s
        first_tick = math.ceil(joins_s / self._interval_s) + 1 + (0 if scenario.in_phase else phase)
        with self._open_room() as room, ThreadPoolExecutor(1) as aside:
            room.is_ready()  # connect before the first frame
            for index in itertools.count():
                due_s = (first_tick + index) * self._interval_s
                if stop.wait(max(0, due_s - time.monotonic())):
                    break
                self.captured += 1
                self._lags_s[due_s] = time.monotonic() - due_s
                bad_so_far = int(index * scenario.bad_share)
                if int((index + 1) * scenario.bad_share) > bad_so_far:
                    aside.submit(self._send_bad_frame, due_s, bad_so_far)
                else:
                    room.submit(self._load.footage.frame(index, due_s, phase), due_s)

    def _open_room(self) -> Room:
        return Room(
            self._load.server,
            tls=self._load.tls,
            max_in_flight=_GREEDY_IN_FLIGHT if self._is_greedy else MAX_IN_FLIGHT,
            back_off=not self._is_greedy,
            on_outcome=self._on_outcome,
        )

    def _on_outcome(self, outcome: Outcome) -> None:
        self._sample(
            outcome.captured_s, outcome.kind, outcome.result.status if outcome.result else ""
        )

    def _sample(self, captured_s: float, kind: str, status: str = "") -> None:
        latency_ms = 1000 * (time.monotonic() - captured_s)
        lag_ms = 1000 * self._lags_s.pop(captured_s)
        self._record(Sample(self._number, captured_s, kind, latency_ms, lag_ms, str(status)))

    def _send_bad_frame(self, captured_s: float, turn: int) -> None:
        """Past the client, which would refuse it before the server saw it."""
        load = self._load
        image = np.array([[_bad_image(turn)]], dtype=object)
        kind = "failed"
        with Connection(load.server, load.tls) as connection:
            try:
                connection.infer(PIPELINE, to_inputs({"IMAGE": image}), client_timeout=10)
            except InferenceServerException as error:
                if isinstance(translate(error, load.server, load.tls), BadInputError):
                    kind = "rejected"
        self._sample(captured_s, kind)


def _bad_image(turn: int) -> bytes:
    """In turn: empty, cut short, and with a header that claims 3.6 gigapixels."""
    jpeg = blank_request().jpeg
    size_at = jpeg.index(b"\xff\xc0") + 5
    huge = jpeg[:size_at] + struct.pack(">HH", 60_000, 60_000) + jpeg[size_at + 4 :]
    return (b"", jpeg[:100], huge)[turn % 3]
