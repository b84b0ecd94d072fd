"""Frames from a capture device, a network stream or a replayed file, as they happen."""

import threading
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from pathlib import Path

import av
from av.container import InputContainer

from polypwatch import BadInputError
from polypwatch.contract import Array
from polypwatch_app.live.suite import RoomSpec
from polypwatch_app.media.frames import Converter
from polypwatch_app.media.reading import VideoFile

_TIMEOUTS_S = (5.0, 2.0)  # to open, and to read
_LOW_DELAY = {"rtsp_transport": "tcp", "flags": "low_delay", "analyzeduration": "200000"}
_UNDECODABLE_S = 15.0  # longer than an encoder waits between keyframes
_BEHIND_S = 0.1
_LONGEST_SKIP_S = 0.2


def live_frames(room: RoomSpec, stop: threading.Event) -> Generator[Array, None, None]:
    """Until the source ends. Errors never quote the source, whose URL may hold a password."""
    try:
        yield from _replay(room, stop) if room.is_file else _receive(room)
    except av.ExitError:
        raise BadInputError("the source has stalled") from None
    except av.FFmpegError as error:
        raise BadInputError(f"cannot read the source: {error.strerror}") from None


def _replay(room: RoomSpec, stop: threading.Event) -> Iterator[Array]:
    with VideoFile(Path(room.source), room.deinterlace) as video:
        pace = _Pace()
        for image, time_s in video:
            if stop.wait(pace.ahead_s(time_s)):
                return
            if pace.is_current(time_s):
                yield image
        if video.damage:
            raise BadInputError(video.damage)
        stop.wait(float(1 / video.rate))


def _receive(room: RoomSpec) -> Iterator[Array]:
    name = f"/dev/video{room.source}" if room.source.isdigit() else room.source
    container_format = "v4l2" if room.is_device else None
    rate = f"{room.rate:g}" if room.rate else None
    mode = {"video_size": room.size, "framerate": rate, "input_format": room.format}
    options = _LOW_DELAY | {key: value for key, value in mode.items() if value}
    convert = Converter(room.deinterlace)
    pace = _Pace()
    with av.open(name, "r", container_format, options, timeout=_TIMEOUTS_S) as source:
        if not source.streams.video:
            raise BadInputError("the source has no video")
        for frame in _decode(source):
            if frame.pts is None or pace.is_current(frame.time):
                yield convert(frame)


def _decode(source: InputContainer) -> Iterator[av.VideoFrame]:
    """Bad packets are normal in a live stream, as when it is joined between two keyframes."""
    stream = source.streams.video[0]
    decoded_s = time.monotonic()
    for packet in source.demux(stream):
        with suppress(av.InvalidDataError):
            for frame in stream.decode(packet):
                decoded_s = time.monotonic()
                yield frame
        if time.monotonic() - decoded_s > _UNDECODABLE_S:
            raise BadInputError("the source sends video that cannot be decoded")


class _Pace:
    """Compares a source's clock with ours, so that buffered frames are skipped, not shown late."""

    def __init__(self) -> None:
        self._offset_s: float | None = None
        self._shown_s = 0.0

    def ahead_s(self, time_s: float) -> float:
        """How long it is until a frame with this timestamp is due."""
        return 0.0 if self._offset_s is None else time_s + self._offset_s - time.monotonic()

    def is_current(self, time_s: float) -> bool:
        """Whether to show this frame. Late ones are skipped, but never for long."""
        now = time.monotonic()
        if -self.ahead_s(time_s) > _BEHIND_S and now - self._shown_s < _LONGEST_SKIP_S:
            return False
        if self._offset_s is None or not 0 <= -self.ahead_s(time_s) <= _BEHIND_S:
            self._offset_s = now - time_s  # an earlier arrival, or a delay that has come to stay
        self._shown_s = now
        return True
