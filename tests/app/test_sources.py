"""Video and stills as hospitals really keep them, made with the system's FFmpeg."""

import cv2
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

from polypwatch import BadInputError
from polypwatch_app.media.reading import VideoFile
from polypwatch_serving.files.stills import read_image
from support.frames import encode, write_video
from support.processes import program, run

BGR = (70, 90, 200)


def ffmpeg(
    path, options="", source="color=0xC85A46:size=1280x720:rate=25:duration=0.2,format=rgb24"
):
    run(program("ffmpeg"), "-v", "error", "-f", "lavfi", "-i", source, *options.split(), path)
    return path


def read(path, **options):
    with VideoFile(path, **options) as video:
        return list(video), video.damage


@pytest.mark.parametrize(
    ("name", "matrix", "options"),
    [
        ("709.mp4", "bt709", "-pix_fmt yuv420p -colorspace bt709"),
        ("601.mp4", "bt601", "-pix_fmt yuv420p -colorspace smpte170m"),
        ("untagged-hd.mp4", "bt709", "-pix_fmt yuv420p"),
        ("untagged-sd.mpg", "bt601", "-s 720x576 -c:v mpeg2video -q:v 2"),
        (
            "full-range.mp4",
            "bt709:out_range=pc",
            "-pix_fmt yuv420p -colorspace bt709 -color_range pc",
        ),
        ("10bit.mkv", "bt709", "-c:v libx265 -pix_fmt yuv420p10le -colorspace bt709"),
        ("prores.mov", "bt709", "-c:v prores_ks -colorspace bt709"),
        ("mjpeg.avi", "bt601", "-c:v mjpeg -q:v 2"),
        ("interlaced.ts", "bt709", "-pix_fmt yuv420p -colorspace bt709 -flags +ildct+ilme"),
    ],
)
def test_colours_are_true_to_three_levels(tmp_path, name, matrix, options):
    frames, damage = read(ffmpeg(tmp_path / name, f"-vf scale=out_color_matrix={matrix} {options}"))
    assert (len(frames), damage) == (5, None)
    assert frames[0].image[100, 100] == pytest.approx(BGR, abs=3)
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(5) / 25)


def test_our_own_copies_keep_colour_and_take_odd_sizes(tmp_path):
    frames, _ = read(
        write_video(tmp_path / "copy.mp4", [np.full((101, 203, 3), BGR, np.uint8)] * 3)
    )
    assert len(frames) == 3 and frames[0].image[50, 50] == pytest.approx(BGR, abs=3)


@pytest.mark.parametrize(
    ("flags", "options"), [("-flags +ildct+ilme", {}), ("", {"deinterlace": True})]
)
def test_combing_is_removed(tmp_path, flags, options):
    comb = "color=size=720x576:duration=0.2,format=yuv420p,geq=lum='60+120*mod(Y,2)':cb=128:cr=128"
    frames, _ = read(
        ffmpeg(
            tmp_path / "576i.mp4",
            f"-crf 5 {'-vf setfield=tff' if flags else '-vf setfield=prog'} {flags}",
            comb,
        ),
        **options,
    )
    assert frames[0].image.shape == (576, 720, 3) and frames[0].image.std() < 3


def test_times_come_from_timestamps(tmp_path):
    options = "-vf select='not(between(n,3,19))' -fps_mode vfr -output_ts_offset 7"
    frames, damage = read(
        ffmpeg(tmp_path / "variable.mkv", options, "testsrc=rate=50:duration=0.44")
    )
    assert [frame.time_s for frame in frames] == pytest.approx(
        [0, 0.02, 0.04, 0.4, 0.42]
    ) and not damage


def test_a_rotated_video_is_upright_as_ffmpeg_shows_it(tmp_path):
    plain, turned = (
        ffmpeg(tmp_path / "plain.mp4", "", "testsrc=duration=0.1"),
        tmp_path / "turned.mp4",
    )
    run(program("ffmpeg"), "-i", plain, "-c", "copy", "-metadata:s:v", "rotate=90", turned)
    run(program("ffmpeg"), "-i", turned, "-frames:v", "1", tmp_path / "shown.png")
    assert cv2.absdiff(read(turned)[0][0].image, read_image(tmp_path / "shown.png")).mean() < 2


def dicom(path, syntax, stream):
    data = pydicom.Dataset()
    data.SOPClassUID, data.SOPInstanceUID = uid.VideoEndoscopicImageStorage, uid.generate_uid()
    data.file_meta = pydicom.FileMetaDataset()
    data.file_meta.TransferSyntaxUID = syntax
    data.add_new("PixelData", "OB", encapsulate([stream], fragments_per_frame=3))
    data.save_as(path, enforce_file_format=True)
    return path


@pytest.mark.parametrize(
    ("name", "codec", "syntax"),
    [
        ("v.m2v", "mpeg2video", uid.MPEG2MPML),
        ("v.mp4", "libx264", uid.MPEG4HP41),
        ("v.ts", "libx265", uid.HEVCMP51),
    ],
)
def test_dicom_video(tmp_path, name, codec, syntax):
    stream = ffmpeg(tmp_path / name, f"-s 720x576 -pix_fmt yuv420p -c:v {codec}").read_bytes()
    frames, damage = read(dicom(tmp_path / "IM0001", syntax, stream))
    assert (len(frames), damage) == (5, None) and frames[4].image[9, 9] == pytest.approx(BGR, abs=3)


@pytest.mark.parametrize(
    ("name", "options"), [("a.mp4", "-movflags faststart"), ("a.mkv", ""), ("a.avi", "")]
)
def test_a_truncated_video_gives_its_start_and_says_where_it_broke(tmp_path, name, options):
    path = ffmpeg(tmp_path / name, f"-g 5 {options}", "testsrc2=duration=4")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    frames, damage = read(path)
    assert (
        20 < len(frames) < 70
        and f"breaks off at {frames[-1].time_s + 0.04:.2f} s of 4.00 s" in damage
    )


def test_sound_that_outlasts_the_video_is_no_damage(tmp_path):
    for name in ("a.mp4", "a.mkv"):
        assert read(ffmpeg(tmp_path / name, "-f lavfi -i sine=duration=2"))[1] is None


def test_what_is_no_video_is_named(tmp_path):
    (tmp_path / "empty.mp4").touch(), (tmp_path / "text.mp4").write_text("hello" * 99)
    (
        ffmpeg(tmp_path / "sound.mp4", "", "sine=duration=0.1"),
        dicom(tmp_path / "still.dcm", uid.JPEGBaseline8Bit, bytes(60)),
    )
    causes = {
        "empty.mp4": "empty",
        "text.mp4": "no video",
        "sound.mp4": "no video",
        "still.dcm": "not a video",
        "gone.mp4": "No such",
    }
    for name, cause in causes.items():
        with pytest.raises(BadInputError, match=f"{name}: .*{cause}"):
            VideoFile(tmp_path / name)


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
