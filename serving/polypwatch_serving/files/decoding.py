"""Decode an image whose size has been checked from its header first."""

import io
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image

from polypwatch.contract import MAX_IMAGE_BYTES, MAX_PIXELS, Array, check_size
from polypwatch.errors import BadInputError


def check_bytes(count: int) -> None:
    if count == 0:
        raise BadInputError("it is empty")
    if count > MAX_IMAGE_BYTES:
        raise BadInputError(f"{count:,} bytes is too large: the most is {MAX_IMAGE_BYTES:,}")


def decode(data: bytes, formats: Sequence[str] = ("JPEG", "PNG")) -> Array:
    """Upright 8-bit BGR, whatever the depth, channels and EXIF rotation."""
    try:
        with Image.open(io.BytesIO(data), formats=list(formats)) as header:
            size = header.size
    except Image.DecompressionBombError:
        raise BadInputError(f"it is too large: the most is {MAX_PIXELS:,} pixels") from None
    except (OSError, ValueError):
        raise BadInputError(f"it is corrupt, or not a {' or '.join(formats)} file") from None
    check_size(*size)
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
    if image is None:
        raise BadInputError("it is corrupt or cut short")
    return image
