"""The video in a file that FFmpeg reads."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from fractions import Fraction
from typing import IO

import av
from av.format import Flags

from polypwatch.contract import check_size
from polypwatch.errors import BadInputError
from polypwatch_app.media.clock import with_times
from polypwatch_app.media.frames import Converter, TimedFrame

_MISSING_FRAMES = 3  # containers round their length; more than this is a cut
_LONGEST_STREAM_GAP_S = 10.0  # FFmpeg's own limit, past which a broadcast's clock has been set


class Container:
    """The part of `VideoFile` that decodes, with the same members.

    Args:
        file: FFmpeg gets a file and not a name, in which it would read a colon as a protocol.
        deinterlace: The video is interlaced without saying so.
        resources: Closes the container.
    """

    def __init__(self, file: IO[bytes], deinterlace: bool, resources: ExitStack) -> None:
        try:
            self._container = resources.enter_context(av.open(file, "r", metadata_errors="replace"))
        except av.FFmpegError as error:
            raise BadInputError(
                f"it is no video, or was cut before its index ({error.strerror})"
            ) from None
        stream = self._container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or not stream.codec_context or not stream.width:
            raise BadInputError("it holds no video that can be decoded")
        check_size(stream.width, stream.height)
        self._stream = stream
        self._convert = Converter(deinterlace)
        self._flags = Flags(self._container.format.flags)
        self._is_avi = self._container.format.name == "avi"
        self._decoded_until_s = 0.0
        """On the file's own clock."""

        # For a bare stream, the average is only FFmpeg's default of 25.
        is_bare = Flags.no_timestamps in self._flags
        rates = [stream.average_rate, stream.guessed_rate]
        self.rate = Fraction(next(filter(None, rates[::-1] if is_bare else rates), 25))
        self.length = stream.frames or round(self._duration_s() * self.rate) or None
        self.damage: str | None = None
        self.pixel_aspects: dict[tuple[int, ...], Fraction] = {}
        """By the height and width of the upright frames."""

    def __iter__(self) -> Iterator[TimedFrame]:
        # The clock of a transport or program stream may be set at any time, so it has no length.
        is_stream = Flags.ts_discont in self._flags
        interval_s = float(1 / self.rate)
        longest_gap_s = _LONGEST_STREAM_GAP_S if is_stream else math.inf
        end_s = None
        for (frame, follows_damage), time_s in with_times(
            self._stamped(), interval_s, longest_gap_s
        ):
            if follows_damage:
                self.damage = self.damage or f"it is damaged at {end_s or 0:.2f} s"
            if frame is not None:
                end_s = time_s + interval_s
                yield TimedFrame(self._convert(frame), time_s)

        missing_s = self._duration_s() - self._decoded_until_s
        has_length = not is_stream and Flags.no_timestamps not in self._flags
        if end_s is None:
            self.damage = "none of its frames can be decoded"
        elif has_length and missing_s > _MISSING_FRAMES * interval_s:
            self.damage = f"it breaks off at {end_s:.2f} s of {end_s + missing_s:.2f} s"

    def _stamped(self) -> Iterator[tuple[tuple[av.VideoFrame | None, bool], float | None]]:
        """Each whole frame, whether damage came before it, and its timestamp in seconds.

        Damage at the very end is told with None for a frame.
        """
        follows_damage = False
        for frame in self._decode():
            if frame is None or frame.is_corrupt:
                follows_damage = True
                continue
            self._note_pixel_aspect(frame)
            stamp_s = self._stamp_s(frame)
            shown_for_s = float((frame.duration or 0) * (frame.time_base or 0) or 1 / self.rate)
            start_s = self._decoded_until_s if stamp_s is None else stamp_s
            self._decoded_until_s = max(self._decoded_until_s, start_s + shown_for_s)
            yield (frame, follows_damage), stamp_s
            follows_damage = False
        if follows_damage:
            yield (None, True), None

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

    def _stamp_s(self, frame: av.VideoFrame) -> float | None:
        # AVI stores no time of showing, and FFmpeg's guess is out of order if there are B-frames.
        ticks = frame.dts if self._is_avi else frame.pts
        return None if ticks is None else float(ticks * (self._stream.time_base or 0))

    def _note_pixel_aspect(self, frame: av.VideoFrame) -> None:
        is_on_its_side = round(frame.rotation / 90) % 2
        size = (frame.width, frame.height) if is_on_its_side else (frame.height, frame.width)
        if size in self.pixel_aspects:
            return
        # The container's word overrules the codec's, but it speaks only of the first size.
        teller = self._stream.codec_context if self.pixel_aspects else self._stream
        aspect = Fraction(teller.sample_aspect_ratio or 1)
        self.pixel_aspects[size] = 1 / aspect if is_on_its_side else aspect

    def _duration_s(self) -> float:
        """What the header promises for the video, or 0."""
        stream = self._stream
        if self._is_avi:  # FFmpeg shortens a cut AVI's duration to fit
            return float(stream.frames * (stream.time_base or 0))
        if stream.duration and stream.time_base:
            return float(stream.duration * stream.time_base)
        if stream.metadata.get("DURATION"):  # Matroska
            hours, minutes, seconds = map(float, stream.metadata["DURATION"].split(":"))
            return 3600 * hours + 60 * minutes + seconds
        alone = len(self._container.streams) == 1
        return (self._container.duration or 0) / av.time_base if alone else 0.0
