"""Decode an image whose size has been checked from its header first."""

import io
import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import simplejpeg
from PIL import ExifTags, Image

from polypwatch.contract import MAX_IMAGE_BYTES, MAX_PIXELS, Array, check_size
from polypwatch.errors import BadInputError
from polypwatch.frames import is_cut_short
from polypwatch_serving.files.pixels import eight_bit, upright

_CUT_SHORT = "it is corrupt or cut short"
# What libjpeg says when pixels are lost. Its other warnings are of headers that cameras get wrong.
_LOST_PIXELS = re.compile(r"premature end|bad \w+ code|instead of RST|progression", re.IGNORECASE)
_LEFT_OVER = re.compile(r"(\d+) extraneous bytes before marker 0xd[0-79]")


class Decoded(NamedTuple):
    image: Array
    """Upright 8-bit BGR."""
    full_size: tuple[int, int]
    """Its width and height, had it not been shrunk."""


def check_bytes(count: int) -> None:
    if count == 0:
        raise BadInputError("it is empty")
    if count > MAX_IMAGE_BYTES:
        raise BadInputError(f"{count:,} bytes is too large: the most is {MAX_IMAGE_BYTES:,}")


class EncodedImage:
    """An image file's bytes, whose header has been read and checked."""

    def __init__(self, data: bytes, formats: Sequence[str] = ("JPEG", "PNG")) -> None:
        try:
            with Image.open(io.BytesIO(data), formats=list(formats)) as header:
                size = header.size
                kind = header.format
                is_animated = kind in ("PNG", "WEBP") and getattr(header, "is_animated", False)
                # Pillow would decode a whole PNG to find the tag, and OpenCV turns a PNG by itself.
                tags: Mapping[int, int] = {} if kind == "PNG" else header.getexif()
                orientation = tags.get(ExifTags.Base.Orientation, 1)
        except Image.DecompressionBombError:
            raise BadInputError(f"it is too large: the most is {MAX_PIXELS:,} pixels") from None
        except (OSError, ValueError, SyntaxError):
            raise BadInputError(f"it is corrupt, or not a {' or '.join(formats)} file") from None
        check_size(*size)
        if is_animated:
            raise BadInputError(
                "it is an animation; save it as a video, or as a file for each frame"
            )
        self._data = data
        self._kind = kind
        self._orientation = orientation
        self._stored_size = size

    @property
    def shorter_side(self) -> int:
        return min(self._stored_size)

    def decode(self, may_shrink_by: float = 1) -> Decoded:
        """A JPEG is shrunk by 2, 4 or 8 as it is decoded, if that is allowed, which saves time."""
        if self._kind not in ("JPEG", "MPO"):
            pixels = eight_bit(_by_opencv(self._data, turn=self._kind == "PNG"))
            image = upright(pixels, self._orientation)
            return Decoded(image, (image.shape[1], image.shape[0]))
        divisor = max(each for each in (1, 2, 4, 8) if each <= max(may_shrink_by, 1))
        width, height = self._stored_size
        pixels = decode_jpeg(self._data, (math.ceil(width / divisor), math.ceil(height / divisor)))
        is_on_its_side = self._orientation in (5, 6, 7, 8)
        size = (height, width) if is_on_its_side else (width, height)
        return Decoded(upright(pixels, self._orientation), size)


def decode(data: bytes, formats: Sequence[str] = ("JPEG", "PNG")) -> Array:
    """Upright 8-bit BGR, whatever the depth, channels and EXIF orientation."""
    return EncodedImage(data, formats).decode().image


def decode_jpeg(data: bytes, least_size: tuple[int, int] = (0, 0)) -> Array:
    """BGR as it is stored. OpenCV and Pillow would paint what is lost grey, and raise no error."""
    width, height = least_size
    try:
        return np.asarray(
            simplejpeg.decode_jpeg(data, "BGR", min_width=width, min_height=height, strict=True)
        )
    except ValueError as warning:
        if _tells_of_damage(str(warning), data):
            raise BadInputError(f"{_CUT_SHORT} ({warning})") from None
    image = _by_opencv(data, turn=False)
    if is_cut_short(data, image):  # only the first warning is told
        raise BadInputError(_CUT_SHORT)
    return image


def _tells_of_damage(warning: str, data: bytes) -> bool:
    left_over = _LEFT_OVER.search(warning)
    if left_over is None:
        return _LOST_PIXELS.search(warning) is not None
    # Cameras pad a frame with zeros. Anything else is pixel data that the decoder did not reach.
    return not data.rpartition(b"\xff\xd9")[0].endswith(bytes(int(left_over[1])))


def _by_opencv(data: bytes, turn: bool) -> Array:
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | (0 if turn else cv2.IMREAD_IGNORE_ORIENTATION)
    image = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if image is None:
        raise BadInputError(_CUT_SHORT)
    return image
