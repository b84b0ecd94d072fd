"""A room against the real server."""

import itertools
import time
from collections import Counter
from dataclasses import astuple

import pytest

from polypwatch import FrameCounts, Room, State
from polypwatch.live.congestion import Congestion
from polypwatch_serving.triton.server import TritonServer
from support.frames import BOXES, frame, holds, moving
from support.mock_server import replaying
from support.processes import triton_process, wait_for

WORKING = (State.LIVE, State.DEGRADED)
PATIENT_MS = 3000  # a busy test machine must not make answers stale


def feed_until(room, condition, show=moving):
    """The first view that meets the condition."""
    frames = map(show, itertools.count())

    def submit_next():
        view = room.submit(next(frames))
        return condition(view) and view

    return wait_for(submit_next)


def test_one_alert_and_every_frame_accounted_for(server):
    alerts = []
    with Room(server.address, stale_ms=PATIENT_MS) as room:
        assert room.view().state == State.NO_SIGNAL
        view = feed_until(
            room, lambda view: alerts.extend(view.alerts) or room.counts.analysed > 15
        )
        assert view.state in WORKING and view.delay_ms > 0 and view.analysed_fps > 0
        assert holds(BOXES[0], view.tracks[0].xyxy)
        assert room.counts.pending <= 3
        wait_for(lambda: room.view().state == State.NO_SIGNAL)
        assert room.view().tracks == ()
    submitted, *fates = astuple(room.counts)
    assert [track.id for track in alerts] == [1]
    assert submitted == sum(fates) and room.counts.pending == 0


@pytest.mark.parametrize(
    ("screen", "cause"), [(0 * frame(), "no endoscope's picture"), (frame()[..., ::-1], "RGB")]
)
def test_a_screen_without_a_picture_is_no_signal_and_says_why(server, screen, cause):
    with Room(server.address, stale_ms=PATIENT_MS) as room:
        view = feed_until(
            room, lambda view: view.state == State.NO_SIGNAL and view.error, lambda _: screen
        )
    assert cause in view.error


def test_a_room_keeps_one_frame_in_flight_while_answers_are_slow(server):
    with replaying(server.address, delay_s=0.15) as slow, Room(slow.address) as room:
        feed_until(room, lambda _: slow.calls > 6)
    assert slow.company[2:7] == [0] * 5


def test_congestion_that_returns_at_once_lasts_longer_and_a_later_one_starts_afresh():
    congestion = Congestion(slow_s=0.125)
    congestion.answered(0.1, now_s=0)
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
        hung = triton_process(own_server)
        hung.suspend()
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


def test_a_frozen_source_is_told_and_a_moving_one_clears_it(server):
    with Room(server.address, stale_ms=PATIENT_MS) as room:
        view = feed_until(room, lambda view: view.frozen and view.tracks, lambda _: frame())
        assert [track.label for track in view.tracks] == [None]
        feed_until(room, lambda view: view.tracks and not view.frozen)


def test_the_hook_gets_each_frames_outcome_once_and_cannot_break_the_room(server):
    outcomes = []

    def note_and_fail(outcome):
        outcomes.append(outcome)
        raise RuntimeError("a mistake of the caller's")

    with Room(server.address, stale_ms=PATIENT_MS, on_outcome=note_and_fail) as room:
        feed_until(room, lambda view: view.tracks)
    kinds = Counter(outcome.kind for outcome in outcomes)
    assert FrameCounts(submitted=len(outcomes), **kinds) == room.counts
    assert len({outcome.captured_s for outcome in outcomes}) == len(outcomes)
    marked = next(outcome for outcome in outcomes if outcome.tracks)
    assert marked.tracks[0].detection == marked.result.polyps[0]
