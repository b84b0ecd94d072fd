"""DICOM files whose frames are stored one by one."""

import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import encapsulate

from support.frames import encode


def write_dicom(path, images, syntax=uid.JPEGBaseline8Bit, damaged=(), **tags):
    """From BGR images. The JPEGs whose numbers are in `damaged` are cut short."""
    data = pydicom.Dataset()
    data.SOPClassUID = uid.VLEndoscopicImageStorage
    data.SOPInstanceUID = uid.generate_uid()
    data.file_meta = pydicom.FileMetaDataset()
    rgb = np.stack(images)[..., ::-1]
    data.set_pixel_data(rgb if len(rgb) > 1 else rgb[0], "RGB", 8)
    if syntax == uid.JPEGBaseline8Bit:
        jpegs = [encode(image) for image in images]
        for number in damaged:
            jpegs[number] = jpegs[number][: len(jpegs[number]) // 2] + b"\xff\xd9"
        data.PhotometricInterpretation = "YBR_FULL_422"
        data.PixelData = encapsulate(jpegs)
        data.file_meta.TransferSyntaxUID = syntax
    elif syntax.is_compressed:
        data.compress(syntax)
    data.update(tags)
    data.save_as(path, enforce_file_format=True)
    return path
