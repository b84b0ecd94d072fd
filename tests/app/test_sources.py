"""Video as hospitals really keep it, made with the system's FFmpeg."""

import itertools
from fractions import Fraction

import av
import cv2
import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid
from pydicom.encaps import encapsulate

from polypwatch import BadInputError
from polypwatch_app.media.clock import LEAST_INTERVAL_S, with_times
from polypwatch_app.media.reading import VideoFile
from polypwatch_app.media.writing import VideoWriter
from polypwatch_serving.files.stills import read_image
from support.dicom import write_dicom
from support.frames import frame, write_video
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
        "still.dcm": "holds no image",
        "gone.mp4": "No such",
    }
    for name, cause in causes.items():
        with pytest.raises(BadInputError, match=f"{name}: .*{cause}"):
            VideoFile(tmp_path / name)


def times(stamps, **options):
    """In frames of 40 ms, as the stamps are."""
    stamped = [(None, None if stamp is None else stamp / 25) for stamp in stamps]
    return [25 * time_s for _, time_s in with_times(stamped, 0.04, **options)]


@pytest.mark.parametrize(
    "stamps",
    [
        [1, 4, 3, 5, 2, 8, 7, 9, 6, 10],
        [0, 0, 2, 2, 4, 4, 6, 6, 8, 8],
        [0, 0, 0, 3, 3, 3, 6, 6, 6, 9],
        [0, 1, 2, 2.001, 4, 5, 6, 7, 8, 9],
        [7] * 10,
        [None] * 10,
        [0, 1, 2, 9000, 4, 5, 6, 7, 8, 9],
        [0, 1, 2, 9000, 9001, 5, 6, 7, 8, 9],
        [9000, 1, 2, 3, 4, 5, 6, 7, 8, 9],
        [50, 51, 52, 0, 54, 55, 56, 57, 58, 59],
        [50, 51, 52, 53, 54, 0, 1, 2, 3, 4],
    ],
    ids=str,
)
def test_timestamps_that_repeat_run_backwards_jump_or_reset(stamps):
    assert times(stamps) == pytest.approx(range(10))


def test_a_pause_is_kept_unless_the_clock_of_a_stream_was_set():
    assert times([0, 1, 2, 900, 901]) == pytest.approx([0, 1, 2, 900, 901])
    assert times([0, 1, 2, 900, 901], longest_gap_s=10) == pytest.approx(range(5))


@given(st.lists(st.none() | st.floats(-1e5, 1e5) | st.integers(0, 9), max_size=30))
def test_times_rise_from_zero_whatever_the_timestamps(stamps):
    found = times(stamps)
    assert len(found) == len(stamps)
    assert not any(found[:1])
    assert all(np.diff(found) / 25 > 0.99 * LEAST_INTERVAL_S)


@given(st.floats(-100, 100), st.lists(st.floats(0.1, 500), max_size=30))
def test_timestamps_that_rise_are_kept(start, steps):
    stamps = list(itertools.accumulate(steps, initial=start))
    assert times(stamps) == pytest.approx(np.subtract(stamps, start), abs=1e-6)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("b-frames.avi", "-c:v libx264 -bf 3"),
        ("mpeg4.avi", "-c:v mpeg4 -bf 2"),
        ("bare.h264", ""),
        ("bare.m2v", ""),
        ("flash.flv", ""),
    ],
)
def test_containers_with_poor_timestamps(tmp_path, name, options):
    frames, damage = read(ffmpeg(tmp_path / name, options, "testsrc2=rate=50:duration=0.6"))
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(30) / 50)
    assert damage is None


@pytest.mark.parametrize("second_starts_s", [0, 5000])
def test_two_transport_streams_joined_into_one_file(tmp_path, second_starts_s):
    parts = [
        ffmpeg(tmp_path / f"{number}.ts", f"-output_ts_offset {start_s}", "testsrc=duration=0.4")
        for number, start_s in enumerate([100, second_starts_s])
    ]
    (tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    frames, _ = read(tmp_path / "joined.ts")
    assert frames[-1].time_s == pytest.approx((len(frames) - 1) / 25, abs=0.05)
    assert len(frames) >= 19


def test_metadata_need_not_be_utf8(tmp_path):
    path = ffmpeg(tmp_path / "a.avi", "-metadata title=ABCD")
    path.write_bytes(path.read_bytes().replace(b"ABCD", "大腸".encode("shift_jis")))
    assert len(read(path)[0]) == 5


def test_a_dicom_video_of_single_frames(tmp_path):
    frames, damage = read(write_dicom(tmp_path / "a.dcm", [frame()] * 3, FrameTime=20))
    assert ([each.time_s for each in frames], damage) == ([0, 0.02, 0.04], None)
    frames, _ = read(write_dicom(tmp_path / "a.dcm", [frame()] * 3, FrameTimeVector=[0, 20, 60]))
    assert [each.time_s for each in frames] == pytest.approx([0, 0.02, 0.08])
    frames, damage = read(write_dicom(tmp_path / "a.dcm", [frame()] * 3, damaged=[2], CineRate=25))
    assert len(frames) == 2
    assert "breaks off at frame 2 of 3" in damage


def test_a_copy_keeps_its_shape_when_the_size_of_the_frames_changes(tmp_path):
    white = np.full((144, 256, 3), 255, np.uint8)
    with VideoWriter(tmp_path / "a.mp4", Fraction(25)) as writer:
        writer.write(white[:, :180], 0, pixel_aspect=Fraction(64, 45))
        writer.write(white, 0.04)
        writer.write(white[:, :128], 0.08)
    with av.open(tmp_path / "a.mp4") as copy:
        assert copy.streams.video[0].display_aspect_ratio == Fraction(16, 9)
    frames, _ = read(tmp_path / "a.mp4")
    assert [(each.image > 128).mean() for each in frames] == pytest.approx([1, 1, 0.5], abs=0.02)
