"""Stills as hospitals really keep them."""

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from pydicom import uid

from polypwatch import BadInputError
from polypwatch_app.media.stills import count_pages, read_page
from polypwatch_serving.files.stills import read_image
from support.dicom import write_dicom
from support.frames import encode, frame

BGR = (70, 90, 200)
RGB = np.zeros((40, 60, 3), np.uint8) + np.uint8(BGR[::-1])
RGB[:20, :30] = 255


def turned(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(RGB)).save(path, exif=exif, quality=98)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("Größe 息肉 100%.JPG", lambda path: Image.fromarray(RGB).save(path, quality=98)),
        ("turned.jpeg", turned),
        ("rgba.png", lambda path: Image.fromarray(RGB).convert("RGBA").save(path)),
        ("palette.png", lambda path: Image.fromarray(RGB).quantize().save(path)),
        ("deep.png", lambda path: cv2.imwrite(str(path), RGB[..., ::-1].astype(np.uint16) * 257)),
        ("deep.tif", lambda path: tifffile.imwrite(path, RGB.astype(np.uint16) * 257)),
        ("lzw.TIFF", lambda path: Image.fromarray(RGB).save(path, compression="tiff_lzw")),
        (
            "turned.tif",
            lambda path: tifffile.imwrite(path, np.rot90(RGB), extratags=[(274, "H", 1, 6)]),
        ),
        (
            "cvc.tif",
            lambda path: tifffile.imwrite(
                path, RGB, photometric="minisblack", planarconfig="contig"
            ),
        ),
        ("plain.jfif", lambda path: Image.fromarray(RGB).save(path, "JPEG", quality=98)),
        ("cmyk.jpg", lambda path: Image.fromarray(RGB).convert("CMYK").save(path, quality=98)),
        ("cmyk.tif", lambda path: Image.fromarray(RGB).convert("CMYK").save(path)),
        ("palette.tif", lambda path: Image.fromarray(RGB).quantize().save(path)),
        ("rgba.tif", lambda path: Image.fromarray(RGB).convert("RGBA").save(path)),
        ("jpeg.tif", lambda path: Image.fromarray(RGB).save(path, compression="jpeg", quality=98)),
        ("ycbcr.tif", lambda path: tifffile.imwrite(path, RGB, compression="jpeg")),
        (
            "float.tif",
            lambda path: tifffile.imwrite(path, np.float32(RGB / 255), photometric="rgb"),
        ),
        (
            "planes.tif",
            lambda path: tifffile.imwrite(
                path, np.moveaxis(RGB, 2, 0), photometric="rgb", planarconfig="separate"
            ),
        ),
        ("tiles.tif", lambda path: tifffile.imwrite(path, RGB, tile=(16, 16), bigtiff=True)),
        ("really-tiff.jpg", lambda path: tifffile.imwrite(path, RGB)),
        ("really-png.tif", lambda path: Image.fromarray(RGB).save(path, "PNG")),
        ("plain.BMP", lambda path: Image.fromarray(RGB).save(path)),
    ],
)
def test_every_kind_of_still_gives_the_same_pixels(tmp_path, name, save):
    save(tmp_path / name)
    image = read_image(tmp_path / name)
    assert (
        image.shape == RGB.shape
        and image[5, 5].min() > 250
        and image[35, 50] == pytest.approx(BGR, abs=3)
    )


def test_a_grey_still(tmp_path):
    Image.fromarray(RGB[..., 0]).save(tmp_path / "grey.png")
    assert read_image(tmp_path / "grey.png")[35, 50].tolist() == [200] * 3


@pytest.mark.parametrize("ending", [".png", ".tif", ".jpg"])
def test_a_cut_still_is_named(tmp_path, ending):
    whole = encode(np.random.default_rng(0).integers(0, 255, (99, 99, 3), np.uint8), ending)
    path = tmp_path / f"cut{ending}"
    path.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(BadInputError, match=f"cut{ending}: "):
        read_image(path)


@pytest.mark.parametrize("ending", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_shown_as_a_viewer_shows_it(tmp_path, ending, orientation):
    stored = Image.fromarray(RGB)
    stored.getexif()[0x0112] = orientation
    stored.save(tmp_path / f"a{ending}", exif=stored.getexif())
    shown = np.asarray(ImageOps.exif_transpose(stored))[..., ::-1]
    assert cv2.absdiff(read_image(tmp_path / f"a{ending}"), shown).mean() < 5


@pytest.mark.parametrize("ending", [".png", ".tif"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_any_depth_in_a_16_bit_file_gives_the_same_picture(tmp_path, ending, bits):
    cv2.imwrite(str(tmp_path / f"a{ending}"), frame().astype(np.uint16) << (bits - 8))
    assert np.array_equal(read_image(tmp_path / f"a{ending}"), frame())


def test_a_tiff_in_which_zero_is_white(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", ~RGB[..., 0], photometric="miniswhite")
    assert read_image(tmp_path / "a.tif")[35, 50].tolist() == [200] * 3


def test_samples_on_no_known_scale_are_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.float32(RGB) - 100, photometric="rgb")
    with pytest.raises(BadInputError, match="from -30 to 155"):
        read_image(tmp_path / "a.tif")


JPEG = encode(frame())


@pytest.mark.parametrize(
    "damaged",
    [
        JPEG[: len(JPEG) // 5] + JPEG[-2:],
        JPEG[:9000] + JPEG[12000:],
        JPEG[:-2] + b"not pixels" * 9 + JPEG[-2:],
        JPEG[:20] + bytes(3) + JPEG[20:9000] + JPEG[-2:],
    ],
    ids=["cut", "with a hole", "with data left over", "cut, with a harmless warning first"],
)
def test_a_damaged_jpeg_with_its_end_marker_is_an_error(tmp_path, damaged):
    (tmp_path / "a.jpg").write_bytes(damaged)
    with pytest.raises(BadInputError, match=r"a\.jpg: it is corrupt"):
        read_image(tmp_path / "a.jpg")


@pytest.mark.parametrize(
    "padded",
    [JPEG + bytes(9), JPEG[:-2] + bytes(40) + JPEG[-2:], JPEG[:20] + bytes(3) + JPEG[20:]],
    ids=["after its end", "before its end", "in its header"],
)
def test_a_jpeg_that_a_camera_padded_is_whole(tmp_path, padded):
    (tmp_path / "a.jpg").write_bytes(padded)
    assert np.array_equal(
        read_image(tmp_path / "a.jpg"), cv2.imdecode(np.frombuffer(JPEG, np.uint8), 1)
    )


def test_a_tiff_has_all_its_pages_and_no_thumbnail(tmp_path):
    path = tmp_path / "a.tif"
    with tifffile.TiffWriter(path) as tiff:
        for level in (10, 20, 30):
            tiff.write(np.full_like(RGB, level))
            tiff.write(RGB[::2, ::2], subfiletype=1)
    assert [read_page(path, page).max() for page in range(count_pages(path))] == [10, 20, 30]
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(BadInputError, match="cut short"):
        count_pages(path)


def test_an_animation_is_not_taken_for_its_first_frame(tmp_path):
    first, second = Image.fromarray(RGB), Image.fromarray(~RGB)
    first.save(tmp_path / "a.png", save_all=True, append_images=[second])
    with pytest.raises(BadInputError, match="animation"):
        read_image(tmp_path / "a.png")


@pytest.mark.parametrize(
    "syntax", [uid.JPEGBaseline8Bit, uid.RLELossless, uid.ExplicitVRLittleEndian]
)
def test_dicom_stills(tmp_path, syntax):
    images = [RGB[..., ::-1], np.full_like(RGB, 30)]
    path = write_dicom(tmp_path / "IM0001", images, syntax)
    assert count_pages(path) == 2
    assert read_page(path, 0)[35, 50] == pytest.approx(BGR, abs=3)
    assert read_page(path, 1)[35, 50] == pytest.approx((30, 30, 30), abs=3)


def test_a_damaged_dicom_still_is_an_error(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", [frame(), frame()], damaged=[1])
    assert read_page(path, 0).shape == frame().shape
    with pytest.raises(BadInputError, match=r"a\.dcm: it is corrupt"):
        read_page(path, 1)
