"""A room against the real server."""

import itertools
import time
from dataclasses import astuple

import numpy as np
import pytest

from polypwatch import Room, State
from polypwatch.congestion import Congestion
from polypwatch_serving.server import TritonServer
from support.frames import BUMPS, holds, moving
from support.mock_server import replaying
from support.processes import triton_process, wait_for

WORKING = (State.LIVE, State.DEGRADED)
PATIENT_MS = 3000  # a busy test machine must not make answers stale


def feed_until(room, condition):
    frames = itertools.count()
    return wait_for(lambda: condition(view := room.submit(moving(next(frames)))) and view)


def test_one_alert_and_every_frame_accounted_for(server):
    alerts = []
    with Room(server.address, stale_ms=PATIENT_MS) as room:
        assert room.view().state == State.NO_SIGNAL
        view = feed_until(
            room, lambda view: alerts.extend(view.alerts) or room.counts.analysed > 15
        )
        assert view.state in WORKING and view.delay_ms > 0 and view.analysed_fps > 0
        assert holds(BUMPS[0].xyxy, view.tracks[0].xyxy)
        assert room.counts.pending <= 3
        wait_for(lambda: room.view().state == State.NO_SIGNAL)
        assert room.view().tracks == ()
    submitted, *fates = astuple(room.counts)
    assert [track.id for track in alerts] == [1]
    assert submitted == sum(fates) and room.counts.pending == 0


def test_a_black_screen_is_no_signal(server):
    with Room(server.address, stale_ms=PATIENT_MS) as room:
        wait_for(lambda: room.submit(np.zeros((480, 640, 3), np.uint8)) and room.counts.analysed)
        assert room.view().state == State.NO_SIGNAL


def test_a_room_keeps_one_frame_in_flight_while_answers_are_slow(server):
    with replaying(server.address, delay_s=0.15) as slow, Room(slow.address) as room:
        feed_until(room, lambda _: slow.calls > 6)
    assert slow.company[2:7] == [0] * 5


def test_congestion_that_returns_at_once_lasts_longer_and_a_later_one_starts_afresh():
    congestion = Congestion(slow_s=0.125)
    congestion.answered(0.1, now=0)
    assert not congestion.holds(0)
    for now, hold_s in [(1, 0.5), (1.6, 2), (4, 8), (13, 30), (44, 30), (200, 0.5)]:
        congestion.answered(0.15, now)
        assert congestion.holds(now + hold_s - 0.01) and not congestion.holds(now + hold_s + 0.01)


@pytest.fixture(scope="module")
def own_server(repository):
    with TritonServer(repository) as triton:
        yield triton


def test_a_hung_server_blocks_nothing_and_its_late_answers_are_dropped(own_server):
    with Room(own_server.address, stale_ms=1500) as room:
        feed_until(room, lambda view: view.tracks)
        (hung := triton_process(own_server)).suspend()
        view = feed_until(room, lambda view: view.state == State.UNAVAILABLE)
        assert view.tracks == () and room.counts.pending <= 3 and room.counts.skipped
        time.sleep(0.3)
        hung.resume()
        feed_until(room, lambda view: room.counts.late and view.tracks)


def test_a_killed_server_is_told_and_found_again(own_server):
    with Room(own_server.address, stale_ms=PATIENT_MS) as room:
        feed_until(room, lambda view: view.tracks)
        triton_process(own_server).kill()
        view = feed_until(room, lambda view: view.state == State.UNAVAILABLE)
        assert view.tracks == () and "cannot reach" in view.error
        own_server.stop()
        own_server.start()
        assert feed_until(room, lambda view: view.tracks).error is None
