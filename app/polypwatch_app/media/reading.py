"""Read a video file, a frame at a time."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryFile
from typing import Self

from polypwatch.contract import Array
from polypwatch.errors import BadInputError
from polypwatch_app.media import dicom
from polypwatch_app.media.clock import with_times
from polypwatch_app.media.container import Container
from polypwatch_app.media.frames import TimedFrame
from polypwatch_serving.files.stills import naming

VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".qt", ".3gp", ".avi", ".divx", ".mkv", ".webm", ".ogv", ".gif"),
    *(".wmv", ".asf", ".flv", ".f4v", ".mxf", ".dv", ".dcm", ".dicom"),
    *(".mpg", ".mpeg", ".vob", ".ts", ".mts", ".m2t", ".m2ts"),
    *(".h264", ".264", ".avc", ".h265", ".265", ".hevc", ".m2v", ".mjpeg", ".mjpg", ".y4m"),
}


class VideoFile:
    """Iterating gives every frame that can be read. Afterwards `damage` says what could not.

    Args:
        path: Any video that FFmpeg reads, or a DICOM file.
        deinterlace: It is interlaced without saying so.
    """

    def __init__(self, path: Path, deinterlace: bool = False) -> None:
        with naming(path), ExitStack() as resources:
            self._source = _open(path, deinterlace, resources)
            self._resources = resources.pop_all()
        self.rate = self._source.rate
        self.length = self._source.length
        """How many frames the header promises, if it does."""

    def __iter__(self) -> Iterator[TimedFrame]:
        return iter(self._source)

    @property
    def damage(self) -> str | None:
        return self._source.damage

    def pixel_aspect(self, image: Array) -> Fraction:
        """How many times as wide as high a player shows the pixels of one of its frames."""
        return self._source.pixel_aspects.get(image.shape[:2], Fraction(1))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()


class _DicomSequence:
    """A DICOM video whose frames are stored one by one, as stills are."""

    def __init__(self, path: Path, header: dicom.Header) -> None:
        self.rate = header.rate or Fraction(1)
        self.length: int | None = header.frames
        self.damage: str | None = None
        self.pixel_aspects: dict[tuple[int, ...], Fraction] = {}
        self._path = path
        self._header = header

    def __iter__(self) -> Iterator[TimedFrame]:
        interval_s = float(1 / self.rate)
        intervals_s = itertools.chain(self._header.intervals_s, itertools.repeat(interval_s))
        stamped = zip(self._images(), itertools.accumulate(intervals_s, initial=0.0), strict=False)
        return itertools.starmap(TimedFrame, with_times(stamped, interval_s))

    def _images(self) -> Iterator[Array]:
        count = 0
        cause = "it is cut short"
        try:
            for image in dicom.read_images(self._path):
                yield image
                count += 1
        except BadInputError as error:
            cause = str(error)
        if count < self._header.frames:
            self.damage = f"it breaks off at frame {count} of {self._header.frames}: {cause}"


def read_frames(path: Path) -> Iterator[Array]:
    """A video's BGR frames alone. The file is opened when the first is asked for."""
    with VideoFile(path) as video:
        yield from (frame.image for frame in video)


def count_frames(path: Path) -> int | None:
    """How many frames a video's header promises, if it can be read and does."""
    with suppress(Exception):  # reading the frames will name the cause
        if dicom.is_dicom(path):
            return dicom.read_header(path).frames  # which saves copying its stream
        with VideoFile(path) as video:
            return video.length
    return None


def _open(path: Path, deinterlace: bool, resources: ExitStack) -> Container | _DicomSequence:
    if path.stat().st_size == 0:
        raise BadInputError("it is empty")
    if not dicom.is_dicom(path):
        return Container(resources.enter_context(path.open("rb")), deinterlace, resources)
    header = dicom.read_header(path)
    if not header.is_stream:
        return _DicomSequence(path, header)
    stream = resources.enter_context(TemporaryFile())  # noqa: SIM115
    dicom.copy_stream(path, stream)
    return Container(stream, deinterlace, resources)
