"""DICOM video: an MPEG-2, H.264 or HEVC stream, cut into the fragments of the pixel data."""

import struct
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
    file.seek(_PIXEL_DATA_HEADER, 1)
    is_offset_table = True
    while len(header := file.read(8)) == 8 and header.startswith(_ITEM):
        (left,) = struct.unpack("<I", header[4:])
        while left and (chunk := file.read(min(left, _CHUNK))):
            left -= len(chunk)
            if not is_offset_table:
                out.write(chunk)
        is_offset_table = False
    out.seek(0)
