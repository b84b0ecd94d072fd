"""Stills of one page or many, as ordinary images or as DICOM."""

from contextlib import closing
from pathlib import Path

from polypwatch import BadInputError
from polypwatch.contract import Array
from polypwatch_app.media import dicom
from polypwatch_serving.files import stills


def count_pages(path: Path) -> int | None:
    """How many stills a file holds, or None if it is to be read as a video."""
    with stills.naming(path):
        if dicom.is_dicom(path):
            header = dicom.read_header(path)
            return None if header.is_video else header.frames
    return stills.count_pages(path) if path.suffix.lower() in stills.IMAGE_SUFFIXES else None


def read_page(path: Path, page: int) -> Array:
    """Upright 8-bit BGR."""
    with stills.naming(path):
        if dicom.is_dicom(path):
            with closing(dicom.read_images(path, page)) as images:
                for image in images:
                    return image
            raise BadInputError("it is corrupt or cut short")
    return stills.read_image(path, page)
