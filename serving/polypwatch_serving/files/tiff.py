"""TIFF files, of one page or many."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, TiffPage

from polypwatch.contract import Array, check_size
from polypwatch.errors import BadInputError
from polypwatch_serving.files.pixels import eight_bit, rgb_to_bgr, upright

_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")  # classic and BigTIFF, in each byte order


def is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in _SIGNATURES


def count_pages(path: Path) -> int:
    with _pages(path) as pages:
        return len(pages)


def read_page(path: Path, index: int) -> Array:
    """Upright 8-bit BGR."""
    with _pages(path) as pages:
        page = pages[index]
        check_size(page.imagewidth, page.imagelength)
        return upright(rgb_to_bgr(_grey_or_rgb(page)), page.tags.valueof("Orientation", 1))


@contextmanager
def _pages(path: Path) -> Iterator[list[TiffPage]]:
    """The file's pages, less its thumbnails."""
    try:
        with TiffFile(path) as tiff:
            pages = [page.aspage() for page in tiff.pages]
            if not pages or _is_cut_short(tiff, pages):
                raise BadInputError("it is corrupt or cut short")
            yield [page for page in pages if not (page.is_reduced or page.is_mask)] or pages
    except BadInputError:
        raise
    except Exception as error:  # each codec has an error class of its own
        raise BadInputError(f"it is a TIFF that cannot be decoded ({error})") from None


def _is_cut_short(tiff: TiffFile, pages: list[TiffPage]) -> bool:
    """Whether pixels or further pages lie past the file's end, of which tifffile only warns."""
    file = tiff.filehandle
    ends = (np.add(page.dataoffsets, page.databytecounts).max() for page in pages)
    file.seek(tiff.pages.next_page_offset or file.size)
    return any(file.read(tiff.tiff.offsetsize)) or max(ends) > file.size


def _grey_or_rgb(page: TiffPage) -> Array:
    samples = page.asarray()
    if page.axes == "SYX":  # a plane for each colour
        samples = np.moveaxis(samples, 0, -1)
    samples = samples.reshape(page.imagelength, page.imagewidth, page.samplesperpixel)
    is_jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)  # which decodes to RGB
    match page.photometric:
        case PHOTOMETRIC.PALETTE if page.colormap is not None:
            return np.asarray(eight_bit(page.colormap).T[samples[..., 0].astype(int)])
        case PHOTOMETRIC.MINISWHITE:
            return ~eight_bit(samples[..., 0])
        case PHOTOMETRIC.SEPARATED:  # cyan, magenta, yellow and black ink
            light = 1 - eight_bit(samples) / 255
            return np.asarray(light[..., :3] * light[..., 3:4])
        case PHOTOMETRIC.MINISBLACK | PHOTOMETRIC.RGB:
            # The samples decide, since CVC-ClinicDB tags its colour images as grey.
            return samples[..., :3] if page.samplesperpixel >= 3 else samples[..., 0]
        case PHOTOMETRIC.YCBCR if is_jpeg:
            return samples
    colours = PHOTOMETRIC(page.photometric).name
    raise BadInputError(f"its colours are stored as {colours}; save it as RGB")
