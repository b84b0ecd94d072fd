"""Image files as users keep them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2

from polypwatch.contract import Array
from polypwatch.errors import BadInputError
from polypwatch_serving.files import tiff
from polypwatch_serving.files.decoding import decode
from polypwatch_serving.files.folders import walk
from polypwatch_serving.files.whole import writing

JPEG_SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif"}
IMAGE_SUFFIXES = {*JPEG_SUFFIXES, ".png", ".bmp", ".webp", ".tif", ".tiff"}


def find_files(folder: Path, suffixes: set[str]) -> list[Path]:
    """The files below `folder` that have one of these lower-case endings."""
    return [path for path in walk(folder) if path.suffix.lower() in suffixes]


def count_pages(path: Path) -> int:
    """Only a TIFF has more than one."""
    with naming(path):
        return tiff.count_pages(path) if tiff.is_tiff(path) else 1


def read_image(path: Path, page: int = 0) -> Array:
    """Upright 8-bit BGR. The content tells the format, whatever the ending."""
    with naming(path):
        if path.stat().st_size == 0:
            raise BadInputError("it is empty")
        if tiff.is_tiff(path):
            return tiff.read_page(path, page)
        return decode(path.read_bytes(), ("JPEG", "PNG", "BMP", "WEBP"))


def write_image(path: Path, image: Array) -> None:
    with writing(path) as draft:
        draft.write_bytes(cv2.imencode(path.suffix, image)[1].tobytes())


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name before the cause, if it cannot be read."""
    try:
        yield
    except OSError as error:
        raise BadInputError(f"{path}: {error.strerror or error}") from None
    except BadInputError as error:
        raise BadInputError(f"{path}: {error}") from None
