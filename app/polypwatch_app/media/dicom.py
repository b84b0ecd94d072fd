"""DICOM video: an MPEG-2, H.264 or HEVC stream, cut into the fragments of the pixel data."""

import os
from collections.abc import Iterator
from typing import IO

import pydicom
from pydicom.uid import MPEGTransferSyntaxes

from polypwatch.errors import BadInputError

_PIXEL_DATA_HEADER = 12
_ITEM = b"\xfe\xff\x00\xe0"
_CHUNK = 2**20


def is_dicom(file: IO[bytes]) -> bool:
    preamble = file.read(132)
    file.seek(0)
    return preamble[128:] == b"DICM"


def copy_stream(file: IO[bytes], out: IO[bytes]) -> None:
    """Join the fragments. pydicom would hold them all in memory."""
    try:
        syntax = pydicom.dcmread(file, stop_before_pixels=True).file_meta.TransferSyntaxUID
    except Exception as error:  # pydicom lets any parsing error through
        raise BadInputError(f"its DICOM header is damaged: {error}") from None
    if syntax not in MPEGTransferSyntaxes:
        raise BadInputError(f"it is DICOM, but not a video: {syntax.name}")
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
