"""DICOM files: stills, sequences of them, and video streams inside the pixel data."""

import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import generate_frames
from pydicom.pixels.processing import apply_color_lut
from pydicom.pixels.utils import iter_pixels

from polypwatch.contract import Array, check_size
from polypwatch.errors import BadInputError
from polypwatch_serving.files.decoding import decode_jpeg
from polypwatch_serving.files.pixels import eight_bit, rgb_to_bgr

_PIXEL_DATA_HEADER = 12
_ITEM = b"\xfe\xff\x00\xe0"
_CHUNK = 2**20


class Header(NamedTuple):
    frames: int
    is_stream: bool
    """The pixel data is MPEG-2, H.264 or HEVC, which FFmpeg decodes and pydicom does not."""
    rate: Fraction | None
    intervals_s: list[float]
    """From each frame to the next, where the rate varies."""

    @property
    def is_video(self) -> bool:
        """Without a rate, several frames are a set of stills."""
        return self.is_stream or (self.frames > 1 and self.rate is not None)


def is_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def read_header(path: Path) -> Header:
    with _translated():
        data = pydicom.dcmread(path, stop_before_pixels=True)
        is_stream = data.file_meta.TransferSyntaxUID in uid.MPEGTransferSyntaxes
        if not is_stream:
            if not data.get("Rows"):
                raise BadInputError("it is DICOM, but holds no image")
            check_size(data.Columns, data.Rows)
        # The vector's first entry stands for the first frame, and is 0.
        intervals_ms = np.atleast_1d(data.get("FrameTimeVector") or []).astype(float)[1:].tolist()
        interval_ms = data.get("FrameTime") or (intervals_ms and np.median(intervals_ms))
        rate = data.get("CineRate") or data.get("RecommendedDisplayFrameRate")
        if interval_ms:
            rate = 1000 / interval_ms
        return Header(
            frames=int(data.get("NumberOfFrames") or 1),
            is_stream=is_stream,
            rate=Fraction(float(rate)).limit_denominator(1001) if rate and rate > 0 else None,
            intervals_s=[ms / 1000 for ms in intervals_ms],
        )


def read_images(path: Path, first: int = 0) -> Generator[Array, None, None]:
    """The frames from `first` on, as 8-bit BGR and one at a time. A stream has none."""
    with _translated(), path.open("rb") as file:
        data = pydicom.dcmread(file, stop_before_pixels=True)
        count = int(data.get("NumberOfFrames") or 1)
        jpegs: Iterator[bytes] = iter(())
        if data.file_meta.TransferSyntaxUID == uid.JPEGBaseline8Bit:
            file.seek(_PIXEL_DATA_HEADER, os.SEEK_CUR)
            jpegs = generate_frames(file, number_of_frames=count)
        for _ in range(first):
            next(jpegs, None)
        for samples in iter_pixels(path, indices=range(first, count) if first else None):
            jpeg = next(jpegs, None)
            if jpeg:
                decode_jpeg(jpeg)  # only for its error: pydicom passes a damaged frame
            yield _to_bgr(samples, data)


def _to_bgr(samples: Array, data: pydicom.Dataset) -> Array:
    """pydicom has turned YCbCr into RGB, and leaves the rest to us."""
    if data.PhotometricInterpretation == "PALETTE COLOR":
        samples = apply_color_lut(samples, data)
    if data.PhotometricInterpretation == "MONOCHROME1":  # in which 0 is white
        samples = ~eight_bit(samples)
    return rgb_to_bgr(samples)


def copy_stream(path: Path, out: IO[bytes]) -> None:
    """Join the fragments of a video stream. pydicom would hold them all in memory."""
    with path.open("rb") as file:
        pydicom.dcmread(file, stop_before_pixels=True)
        file.seek(_PIXEL_DATA_HEADER, os.SEEK_CUR)
        for index, length in enumerate(_item_lengths(file)):
            if index == 0:  # the table of offsets
                file.seek(length, os.SEEK_CUR)
                continue
            for start in range(0, length, _CHUNK):
                out.write(file.read(min(_CHUNK, length - start)))
    out.seek(0)


def _item_lengths(file: IO[bytes]) -> Iterator[int]:
    """Read each item's header. The caller moves past its content before it asks for the next."""
    while True:
        header = file.read(8)
        if len(header) < 8 or not header.startswith(_ITEM):
            return
        yield int.from_bytes(header[4:], "little")


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except BadInputError:
        raise
    except Exception as error:  # pydicom lets any parsing error through
        cause = " ".join(str(error).split())
        raise BadInputError(f"it is DICOM that cannot be decoded ({cause})") from None
