"""Write H.264 that any player opens, with the source's timestamps."""

from fractions import Fraction
from pathlib import Path
from typing import Self

import av
import cv2
import numpy as np
from av.video.reformatter import Colorspace, VideoReformatter

from polypwatch.contract import Array

_TIME_BASE = Fraction(1, 90_000)
_BT709 = 1  # in FFmpeg's numbering, as is the next
_LIMITED_RANGE = 1


class VideoWriter:
    """The file is made with the first frame, whose size and pixel shape it takes."""

    def __init__(self, path: Path, rate: Fraction, crf: int = 20, preset: str = "veryfast") -> None:
        self._path = path
        self._rate = rate
        self._crf = crf
        self._preset = preset
        self._stream: av.VideoStream | None = None
        self._reformatter = VideoReformatter()
        self._shown_aspect = Fraction(1)
        self._pts = -1

    def write(self, image: Array, time_s: float, pixel_aspect: Fraction = Fraction(1)) -> None:
        """Add a BGR frame, whose pixels are shown `pixel_aspect` times as wide as high."""
        height, width = image.shape[:2]
        if width % 2 or height % 2:  # 4:2:0 needs even sides
            image = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        stream = self._stream or self._open(image.shape[1], image.shape[0], pixel_aspect)
        image = _with_bars(image, self._shown_aspect / pixel_aspect)
        frame = self._reformatter.reformat(
            av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(image), format="bgr24"),
            stream.width,
            stream.height,
            "yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range="MPEG",
        )
        frame.pts = self._pts = max(self._pts + 1, round(time_s / _TIME_BASE))
        frame.time_base = _TIME_BASE
        self._container.mux(stream.encode(frame))

    def _open(self, width: int, height: int, pixel_aspect: Fraction) -> av.VideoStream:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._container = av.open(f"file:{self._path}", "w", format="mp4")
        options = {"crf": str(self._crf), "preset": self._preset, "bf": "0"}
        stream = self._container.add_stream("libx264", self._rate.limit_denominator(1001), options)
        assert isinstance(stream, av.VideoStream)
        stream.width = width
        stream.height = height
        stream.pix_fmt = "yuv420p"
        codec = stream.codec_context
        codec.time_base = _TIME_BASE
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
        codec.color_range = _LIMITED_RANGE
        codec.sample_aspect_ratio = pixel_aspect
        self._shown_aspect = pixel_aspect * width / height
        self._stream = stream
        return stream

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._stream:
            with self._container:
                self._container.mux(self._stream.encode())


def _with_bars(image: Array, aspect: Fraction) -> Array:
    """The image between black bars that make it `aspect` times as wide as high."""
    height, width = image.shape[:2]
    beside = max(0, round((height * aspect - width) / 2))
    above = max(0, round((width / aspect - height) / 2))
    if not beside and not above:
        return image
    return cv2.copyMakeBorder(image, above, above, beside, beside, cv2.BORDER_CONSTANT)
