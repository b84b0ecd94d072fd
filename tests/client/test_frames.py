"""The forms in which the client takes a frame, and tracking on the caller's clock."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polypwatch import BadInputError, Client, Recording, Room, UnreachableError
from polypwatch.frames import to_bgr
from polypwatch.live.tracker import Tracker
from polypwatch.wire import prepare
from support.frames import BOXES, encode, frame, holds, moving, polyp, result
from support.processes import free_port, wait_for

CONVERSIONS = {"rgb": cv2.COLOR_BGR2RGB, "bgra": cv2.COLOR_BGR2BGRA, "rgba": cv2.COLOR_BGR2RGBA}


@pytest.mark.parametrize("name", CONVERSIONS)
def test_a_named_format_sends_what_bgr_sends(name):
    converted = cv2.cvtColor(frame(), CONVERSIONS[name])
    assert prepare(converted, pixel_format=name).jpeg == prepare(frame()).jpeg


@pytest.mark.parametrize("name", ["grey", "gray"])
def test_grey_has_one_channel_or_none(name):
    grey = cv2.cvtColor(frame(), cv2.COLOR_BGR2GRAY)
    for given_as in (grey, grey[..., None]):
        assert np.array_equal(to_bgr(given_as, name), np.dstack([grey] * 3))


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_an_encoded_frame_is_cropped_before_it_is_sent(kind):
    assert prepare(kind(encode(frame(), ".png"))).jpeg == prepare(frame()).jpeg
    assert prepare(kind(encode(frame()))).picture == pytest.approx(prepare(frame()).picture, abs=4)


@given(st.floats(0.05, 0.95))
def test_a_jpeg_that_is_cut_short_is_refused_even_with_its_end_marker(share):
    jpeg = encode(frame())
    with pytest.raises(BadInputError, match="cut short"):
        to_bgr(jpeg[: int(share * len(jpeg))] + b"\xff\xd9")


def test_a_whole_jpeg_may_be_as_grey_as_a_missing_part():
    assert (to_bgr(encode(np.full((64, 64, 3), 128, np.uint8))) == 128).all()


@pytest.mark.parametrize(
    ("bad", "name", "cause"),
    [
        (frame(), "yuv", "one of bgr, bgra"),
        (frame(), "bgra", r"\(height, width, 4\)"),
        (np.zeros((64, 64, 4), np.uint8), "bgr", "pixel_format"),
        (np.zeros(64, np.uint8), "grey", "shape"),
        (frame().tobytes(), "bgr", "Raw pixels"),
        (encode(frame()[:4, :4]), "bgr", "too small"),
        ("frame.jpg", "bgr", "not str"),
    ],
    ids=range(7),
)
def test_a_frame_that_is_not_what_it_is_called_is_refused(bad, name, cause):
    with pytest.raises(BadInputError, match=cause):
        to_bgr(bad, name)


def test_the_client_and_a_room_take_every_form(server, client):
    rgb = frame()[..., ::-1]
    assert client.analyze(rgb, pixel_format="rgb") == client.analyze(frame())
    assert holds(BOXES[0], client.analyze(encode(frame())).polyps[0].xyxy)
    with Room(server.address, stale_ms=3000) as room:
        answer = wait_for(lambda: room.submit(rgb, pixel_format="rgb").result)
    assert holds(BOXES[0], answer.polyps[0].xyxy)


def test_a_recording_is_tracked_on_the_callers_clock(client):
    recording = Recording(client)
    outcomes = [recording.analyze(moving(index), 1000 + index / 25) for index in range(6)]
    assert [len(outcome.tracks) for outcome in outcomes] == [0, 0, 0, 1, 1, 1]
    assert outcomes[-1].tracks[0].first_seen_s == 1000
    for time_s, cause in ((1000.2, "must rise"), (float("nan"), "number of seconds")):
        with pytest.raises(BadInputError, match=cause):
            recording.analyze(frame(), time_s)
    with pytest.raises(BadInputError, match="pixel_format"):
        recording.analyze(frame()[..., ::-1], 1001)


def test_a_frame_that_failed_may_be_given_again():
    with Client(f"127.0.0.1:{free_port()}") as nowhere:
        recording = Recording(nowhere)
        for _ in range(2):
            with pytest.raises(UnreachableError):
                recording.analyze(frame(), 0)


def test_a_change_of_size_keeps_the_polyps_id(client):
    recording = Recording(client)
    for index in range(10):
        scale = 1 if index < 5 else 2.5
        outcome = recording.analyze(cv2.resize(moving(index), None, fx=scale, fy=scale), index / 25)
        assert [track.id for track in outcome.tracks] == [1] * (index >= 3)
    assert holds(np.multiply(BOXES[0], 2.5), outcome.tracks[0].xyxy)


def test_two_frames_at_nearly_one_time_do_not_fling_the_marker():
    tracker = Tracker(hold_off_ms=0)
    tracker.update(result(polyp(x=100)), 1)
    tracker.update(result(polyp(x=104)), 1 + 1e-12)
    assert tracker.tracks(1.04)[0].xyxy[0] == pytest.approx(104)
