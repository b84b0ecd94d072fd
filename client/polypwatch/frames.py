"""The forms in which a caller may hand over a frame, and the way from each to BGR."""

from typing import Literal, NamedTuple

import cv2
import numpy as np

from polypwatch.contract import Array, check_size
from polypwatch.errors import BadInputError

Frame = Array | bytes | bytearray | memoryview
"""An array of pixels, or the content of a JPEG or PNG file."""
PixelFormat = Literal["bgr", "bgra", "rgb", "rgba", "grey", "gray"]


class _Layout(NamedTuple):
    channels: int
    to_bgr: int | None
    """OpenCV's code for the conversion."""


_LAYOUTS = {
    "bgr": _Layout(3, None),
    "bgra": _Layout(4, cv2.COLOR_BGRA2BGR),
    "rgb": _Layout(3, cv2.COLOR_RGB2BGR),
    "rgba": _Layout(4, cv2.COLOR_RGBA2BGR),
    "grey": _Layout(1, cv2.COLOR_GRAY2BGR),
    "gray": _Layout(1, cv2.COLOR_GRAY2BGR),
}
_JPEG_START = b"\xff\xd8"
_JPEG_END = b"\xff\xd9"
_PNG_START = b"\x89PNG"
_MISSING_LEVEL = 128  # the grey with which libjpeg paints the blocks that a file lacks


def to_bgr(frame: Frame, pixel_format: PixelFormat = "bgr") -> Array:
    """Check a caller's frame, and return it as uint8 `[height, width, 3]`. BGR is not copied."""
    if pixel_format not in _LAYOUTS:
        raise BadInputError(f"pixel_format is one of {', '.join(_LAYOUTS)}, not {pixel_format!r}")
    if isinstance(frame, bytes | bytearray | memoryview):
        return _decode(bytes(frame))
    if not isinstance(frame, np.ndarray):
        raise BadInputError(
            f"a frame is a NumPy array, or the bytes of a JPEG or PNG, not {type(frame).__name__}"
        )
    layout = _LAYOUTS[pixel_format]
    channels = frame.shape[2:] or (1,)
    if frame.dtype != np.uint8 or frame.ndim < 2 or channels != (layout.channels,):
        raise BadInputError(
            f"a {pixel_format.upper()} frame is uint8 of shape (height, width, {layout.channels}), "
            f"not {frame.dtype} {frame.shape}. pixel_format names the channels: "
            f"{', '.join(_LAYOUTS)}"
        )
    check_size(frame.shape[1], frame.shape[0])
    return frame if layout.to_bgr is None else cv2.cvtColor(frame, layout.to_bgr)


def _decode(data: bytes) -> Array:
    if not data.startswith((_JPEG_START, _PNG_START)):
        raise BadInputError("these bytes are not a JPEG or PNG. Raw pixels go in a NumPy array")
    image = _decoded(data)
    if image is None or is_cut_short(data, image):
        raise BadInputError("the encoded frame is corrupt or cut short")
    check_size(image.shape[1], image.shape[0])
    return image


def is_cut_short(data: bytes, image: Array) -> bool:
    """Whether `image` came from a JPEG that lost its last blocks and kept its end marker.

    Cameras send such frames when a transfer breaks off, and OpenCV decodes them with no error.
    """
    corners = image[[0, 0, -1, -1], [0, -1, 0, -1]]  # EXIF may have turned the last block anywhere
    if not data.startswith(_JPEG_START) or not (corners == _MISSING_LEVEL).all(axis=1).any():
        return False
    # The scene may be that grey too. But a whole file reads nothing that is put before its end.
    padded = _decoded(data.rpartition(_JPEG_END)[0] + bytes(4096) + _JPEG_END)
    return padded is None or not np.array_equal(padded, image)


def _decoded(data: bytes) -> Array | None:
    try:
        return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
    except cv2.error:  # as for a header that claims a billion pixels
        return None
