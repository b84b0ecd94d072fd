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

from polypwatch import TLS, BadInputError, Result, Room
from polypwatch.contract import PIPELINE
from polypwatch.room import MAX_IN_FLIGHT
from polypwatch.transport import Connection, to_inputs, translate
from polypwatch.wire import blank_frame, prepare
from polypwatch_app.load.footage import Footage
from polypwatch_app.load.scenarios import Scenario

_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples spread evenly, however many rooms there are
_GREEDY_RATE, _GREEDY_IN_FLIGHT = 4, 16


class Sample(NamedTuple):
    """The end of one frame."""

    room: int
    captured_s: float
    """When it was due, on the monotonic clock."""
    fate: str
    """A field of `FrameCounts`, or `rejected` for a bad frame that the server called bad."""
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


class SimulatedRoom(Room):
    def __init__(self, load: Load, number: int, record: Callable[[Sample], object]) -> None:
        greedy = load.scenario.greedy and number == 0
        in_flight = _GREEDY_IN_FLIGHT if greedy else MAX_IN_FLIGHT
        super().__init__(load.server, tls=load.tls, max_in_flight=in_flight)
        self._load, self._number, self._record = load, number, record
        self._interval_s = 1 / (load.fps * (_GREEDY_RATE if greedy else 1))
        self._lags_s: dict[float, float] = {}
        self._yields, self.captured = not greedy, 0

    def play(self, stop: threading.Event) -> None:
        """Capture until `stop`, then wait for the frames that are on their way, and close."""
        load, scenario = self._load, self._load.scenario
        phase = self._number * _GOLDEN % 1
        first = math.ceil(
            (time.monotonic() + self._number * scenario.join_every_s) / self._interval_s
        ) + (0 if scenario.in_phase else phase)
        with self, ThreadPoolExecutor(1) as aside:
            self._client.is_ready()  # connect before the first frame
            for index in itertools.count():
                due_s = (first + 1 + index) * self._interval_s
                if stop.wait(max(0, due_s - time.monotonic())):
                    break
                self.captured += 1
                self._lags_s[due_s] = time.monotonic() - due_s
                if (index + 1) * scenario.bad_share // 1 > index * scenario.bad_share // 1:
                    aside.submit(self._send_bad_frame, due_s, int(index * scenario.bad_share))
                else:
                    self._submit(load.footage.frame(index, due_s, phase), due_s)

    def _settle(self, captured_s: float, fate: str, result: Result | None = None) -> None:
        super()._settle(captured_s, fate, result)
        self._note(captured_s, fate, result.status if result else "")

    def _note(self, captured_s: float, fate: str, status: str = "") -> None:
        latency_ms, lag_ms = (
            1000 * (time.monotonic() - captured_s),
            1000 * self._lags_s.pop(captured_s),
        )
        self._record(Sample(self._number, captured_s, fate, latency_ms, lag_ms, str(status)))

    def _send_bad_frame(self, captured_s: float, turn: int) -> None:
        """Past the client, which would refuse it before the server saw it."""
        server, tls, fate = self._load.server, self._load.tls, "failed"
        image = np.array([[_bad_image(turn)]], dtype=object)
        with Connection(server, tls) as client:
            try:
                client.infer(PIPELINE, to_inputs({"IMAGE": image}), client_timeout=10)
            except InferenceServerException as error:
                if isinstance(translate(error, server, tls), BadInputError):
                    fate = "rejected"
        self._note(captured_s, fate)


def _bad_image(turn: int) -> bytes:
    """In turn: empty, cut short, and with a header that claims 3.6 gigapixels."""
    jpeg = prepare(blank_frame()).jpeg
    size_at = jpeg.index(b"\xff\xc0") + 5
    huge = jpeg[:size_at] + struct.pack(">HH", 60_000, 60_000) + jpeg[size_at + 4 :]
    return (b"", jpeg[:100], huge)[turn % 3]
