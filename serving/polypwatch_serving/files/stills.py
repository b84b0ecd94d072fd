"""Image files as users keep them."""

import re
from pathlib import Path

import av
import cv2
import numpy as np

from polypwatch.contract import Array, check_size
from polypwatch.errors import BadInputError
from polypwatch_serving.files.decoding import decode
from polypwatch_serving.files.whole import writing

_TIFF = {".tif", ".tiff"}
IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".webp", *_TIFF}


def find_files(folder: Path, suffixes: set[str]) -> list[Path]:
    """The files below `folder`, less hidden ones, with frame_2 before frame_10."""
    found = [
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in suffixes
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]
    return sorted(found, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


def read_image(path: Path) -> Array:
    """Upright 8-bit BGR. Errors name the file."""
    try:
        if path.stat().st_size == 0:
            raise BadInputError("it is empty")
        if path.suffix.lower() in _TIFF:
            return _read_tiff(path)
        return decode(path.read_bytes(), ("JPEG", "PNG", "BMP", "WEBP"))
    except (OSError, av.FFmpegError) as error:
        raise BadInputError(f"{path}: {error.strerror}") from None
    except BadInputError as error:
        raise BadInputError(f"{path}: {error}") from None


def _read_tiff(path: Path) -> Array:
    # CVC-ClinicDB tags its colour TIFFs as grey. libtiff believes the tag; FFmpeg counts samples.
    with path.open("rb") as file, av.open(file, "r", format="tiff_pipe") as container:
        stream = container.streams.video[0]
        if not stream.width:
            raise BadInputError("it is corrupt, or not a TIFF file")
        check_size(stream.width, stream.height)
        frame = next(container.decode(stream))
        return np.ascontiguousarray(
            np.rot90(frame.to_ndarray(format="bgr24"), frame.rotation // 90)
        )


def write_image(path: Path, image: Array) -> None:
    with writing(path) as draft:
        draft.write_bytes(cv2.imencode(path.suffix, image)[1].tobytes())
