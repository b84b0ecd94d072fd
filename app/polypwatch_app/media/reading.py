"""Read a video file, a frame at a time."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import IO, Self

import av

from polypwatch.contract import Array, check_size
from polypwatch.errors import BadInputError
from polypwatch_app.media import dicom
from polypwatch_app.media.frames import Converter, TimedFrame

VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".mxf"),
    *(".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".dcm", ".dicom"),
}
_MISSING_FRAMES = 3  # containers round their length; more than this is a cut


class VideoFile:
    """Iterating gives every frame that can be read. Afterwards `damage` says what could not."""

    def __init__(self, path: Path, deinterlace: bool = False) -> None:
        self.damage: str | None = None
        self._convert = Converter(deinterlace)
        with ExitStack() as resources:
            try:
                self._container = resources.enter_context(av.open(_open(path, resources), "r"))
                stream = self._container.streams.best("video")
                if (
                    not isinstance(stream, av.VideoStream)
                    or not stream.codec_context
                    or not stream.width
                ):
                    raise BadInputError("it holds no video that can be decoded")
                check_size(stream.width, stream.height)
            except av.FFmpegError as error:
                raise BadInputError(
                    f"{path}: it is no video, or was cut before its index ({error.strerror})"
                ) from None
            except (OSError, BadInputError) as error:
                raise BadInputError(f"{path}: {getattr(error, 'strerror', error)}") from None
            self._resources = resources.pop_all()
        self._stream = stream
        self.rate = Fraction(stream.average_rate or stream.guessed_rate or 25)
        self.length = stream.frames or round(self._duration_s() * self.rate) or None

    def __iter__(self) -> Iterator[TimedFrame]:
        start: float | None = None
        time_s = end_s = 0.0
        for frame in self._decode():
            if frame is None or frame.is_corrupt:
                self.damage = self.damage or f"it is damaged at {end_s:.2f} s"
                continue
            timestamp_s = None if frame.pts is None else frame.time
            if start is None:
                start = timestamp_s or 0.0
            elif timestamp_s is not None and timestamp_s - start > time_s:
                time_s = timestamp_s - start
            else:  # without a usable timestamp, count on from the last frame
                time_s = end_s
            shown_for = (frame.duration or 0) * (frame.time_base or 0) or 1 / self.rate
            end_s = time_s + float(shown_for)
            yield TimedFrame(self._convert(frame), time_s)
        if start is None:
            self.damage = "none of its frames can be decoded"
        elif self._duration_s() - max(start, 0) - end_s > _MISSING_FRAMES / self.rate:
            self.damage = f"it breaks off at {end_s:.2f} s of {self._duration_s():.2f} s"

    def _decode(self) -> Iterator[av.VideoFrame | None]:
        """None stands for a packet that cannot be read."""
        try:
            for packet in self._container.demux(self._stream):
                try:
                    yield from self._stream.decode(packet)
                except av.FFmpegError:
                    yield None
        except av.FFmpegError:
            yield None

    def _duration_s(self) -> float:
        """What the header promises for the video, or 0."""
        stream = self._stream
        if self._container.format.name == "avi":  # FFmpeg shortens a cut AVI's duration to fit
            return float(stream.frames * (stream.time_base or 0))
        if stream.duration and stream.time_base:
            return float(stream.duration * stream.time_base)
        if stream.metadata.get("DURATION"):  # Matroska
            hours, minutes, seconds = map(float, stream.metadata["DURATION"].split(":"))
            return 3600 * hours + 60 * minutes + seconds
        alone = len(self._container.streams) == 1
        return (self._container.duration or 0) / av.time_base if alone else 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()


def read_frames(path: Path) -> Iterator[Array]:
    """A video's BGR frames alone. The file is opened when the first is asked for."""
    with VideoFile(path) as video:
        yield from (frame.image for frame in video)


def _open(path: Path, resources: ExitStack) -> IO[bytes]:
    """FFmpeg gets a file, not a name, in which it would read a colon as a protocol."""
    if path.stat().st_size == 0:
        raise BadInputError("it is empty")
    file = resources.enter_context(path.open("rb"))
    if not dicom.is_dicom(file):
        return file
    stream = resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    dicom.copy_stream(file, stream)
    return stream
