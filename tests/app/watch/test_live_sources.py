"""Capture devices and network streams."""

import itertools
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import av
import pytest

from polypwatch import BadInputError, Room
from polypwatch_app.live import sources, station
from polypwatch_app.live.suite import RoomSpec, load_rooms
from support.frames import moving
from support.processes import free_port


def test_a_device_is_opened_in_the_mode_that_its_room_gives(tmp_path, monkeypatch):
    (tmp_path / "suite.toml").write_text(
        '[[room]]\nname = "A"\nsource = "/dev/v4l/by-id/usb-card-video-index0"\n'
        'size = "1920x1080"\nrate = 50\nformat = "mjpeg"\n'
    )
    (room,) = load_rooms(str(tmp_path / "suite.toml"), None, False)
    opened = []

    def refuse(name, mode, container_format, options, timeout):
        opened.append((name, container_format, options))
        raise av.error.FileNotFoundError(2, "No such file or directory")

    monkeypatch.setattr(av, "open", refuse)
    with pytest.raises(BadInputError, match="No such file"):
        next(sources.live_frames(room, threading.Event()))
    ((name, container_format, options),) = opened
    assert (name, container_format) == ("/dev/v4l/by-id/usb-card-video-index0", "v4l2")
    assert (
        options.items()
        >= {"video_size": "1920x1080", "framerate": "50", "input_format": "mjpeg"}.items()
    )


def test_a_mode_for_a_stream_is_refused(tmp_path):
    (tmp_path / "suite.toml").write_text('[[room]]\nname = "A"\nsource = "rtsp://a/b"\nrate = 50\n')
    with pytest.raises(BadInputError, match="only a capture device"):
        load_rooms(str(tmp_path / "suite.toml"), None, False)


def test_a_stalled_card_does_not_hang_the_exit(tmp_path, monkeypatch):
    unplugged = threading.Event()
    monkeypatch.setattr(station, "live_frames", lambda *_: iter(unplugged.wait, True))

    def watch():
        rooms = [RoomSpec(name="A", source="0")]
        with station.open_stations(
            rooms, partial(Room, f"127.0.0.1:{free_port()}"), tmp_path
        ) as opened:
            return len(opened)

    with ThreadPoolExecutor(1) as pool:
        try:
            assert pool.submit(watch).result(60) == 1
        finally:
            unplugged.set()


@pytest.fixture(scope="module")
def transport_stream(tmp_path_factory):
    path = tmp_path_factory.mktemp("stream") / "scope.ts"
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, {"g": "20", "bf": "0", "sc_threshold": "0"})
        stream.height, stream.width = moving(0).shape[:2]
        for index in range(60):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(moving(index % 25), "bgr24")))
        container.mux(stream.encode())
    return path.read_bytes()


@pytest.mark.parametrize("share", [0.05, 0.15, 0.25, 0.45])
def test_a_stream_can_be_joined_between_keyframes(transport_stream, share):
    def send(listener):
        with listener.accept()[0] as connection, suppress(OSError):
            connection.sendall(transport_stream[int(share * len(transport_stream)) // 188 * 188 :])

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=send, args=[listener], daemon=True).start()
        room = RoomSpec(name="A", source=f"tcp://127.0.0.1:{listener.getsockname()[1]}")
        (first,) = itertools.islice(sources.live_frames(room, threading.Event()), 1)
    assert first.shape == moving(0).shape and first.mean() == pytest.approx(moving(0).mean(), abs=8)
