"""Batches, priorities and overload, on the real server."""

import dataclasses
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

import numpy as np
import pytest

from polypwatch import BadInputError, Client, OverloadedError, Priority
from polypwatch.wire import blank_request, prepare
from support.frames import frame
from support.holding import HoldableServer
from support.processes import wait_for


@pytest.fixture(scope="module")
def server(repository, tmp_path_factory):
    with HoldableServer(repository, tmp_path_factory.mktemp("held")) as triton:
        yield triton


def wait_until_queued(server, count):
    wait_for(lambda: server.count("pending_request_count", "preprocess") >= count)


def test_concurrent_callers_share_batches_and_a_bad_frame_fails_alone(server, client):
    requests = [prepare(np.roll(frame(), 4 * n, axis=0)) for n in range(-6, 6)]
    expected = [client.send(request).polyps[0].xyxy for request in requests]
    before = server.count("exec_count", "preprocess")
    with ThreadPoolExecutor(13) as pool, server.held():
        answers = [pool.submit(client.send, request) for request in requests[:3]]
        bad = pool.submit(client.send, dataclasses.replace(requests[0], jpeg=b"not an image"))
        answers += [pool.submit(client.send, request) for request in requests[3:]]
        wait_until_queued(server, 11)
    assert isinstance(bad.exception(), BadInputError)
    assert np.allclose([answer.result().polyps[0].xyxy for answer in answers], expected, atol=0.01)
    assert server.count("exec_count", "preprocess") - before < len(requests)


def test_a_room_overtakes_the_frames_that_wait_and_bulk_work_goes_last(server):
    order = []

    def call(priority):
        with Client(server.address, timeout_s=60, priority=priority) as client:
            client.send(request)
        order.append(priority)

    request = prepare(frame())
    with ThreadPoolExecutor(32) as pool, server.held():
        calls = [pool.submit(call, each) for each in [Priority.BULK, Priority.NORMAL] * 12]
        wait_until_queued(server, 22)
        queued = server.count("pending_request_count", "preprocess")
        calls.append(pool.submit(call, Priority.LIVE))
        wait_until_queued(server, queued + 1)
    assert not any(each.exception() for each in calls)
    # It is the last of 25 to arrive, and finds a few at work.
    assert order.index(Priority.LIVE) <= 7 and order[-3:] == [Priority.BULK] * 3


def test_a_full_queue_refuses_at_once_while_the_rest_still_wait(server, client):
    room = Client(server.address, timeout_s=60, priority=Priority.LIVE)
    with room, ThreadPoolExecutor(101) as pool, server.held():
        calls = [pool.submit(client.send, blank_request()) for _ in range(100)]
        assert "queue size" in str(next(as_completed(calls)).exception())
        live = pool.submit(room.send, blank_request())  # its level has a queue of its own
        wait_until_queued(server, 65)
    assert {type(call.exception()) for call in calls} == {OverloadedError, type(None)}
    assert live.exception() is None


def test_frames_that_pile_up_at_the_parallel_steps_are_all_answered(client):
    calls = []
    with ThreadPoolExecutor(160) as pool:
        for _ in range(160):
            calls.append(pool.submit(client.send, blank_request()))
            time.sleep(0.002)  # slow enough for the first step, and too fast for FSAD-Net
    assert {type(call.exception()) for call in calls} <= {OverloadedError, type(None)}
