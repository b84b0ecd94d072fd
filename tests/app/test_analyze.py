"""What `polypwatch analyze` finds, against the real server."""

import base64
import tracemalloc

import cv2
import numpy as np
import pytest

from polypwatch import Rect, Track
from polypwatch_app.analysis.batch import analyze
from polypwatch_app.analysis.inputs import find_inputs
from polypwatch_app.analysis.options import Options
from polypwatch_app.media import demo_clip
from polypwatch_app.media.overlay import draw_markers
from polypwatch_app.media.reading import read_frames
from support.frames import face, frame, holds, moving, tissue, write_video
from support.outputs import frame_count, lines, report
from support.processes import polypwatch, program, run
from support.screens import Layout


def picture_of(finding):
    jpeg = base64.b64decode(finding["picture"].split(",")[1])
    return cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)


@pytest.fixture
def analyzed(client, tmp_path):
    """Analyses frames as one video, and returns its report."""

    def analyzed(frames, rate=25):
        inputs, _ = find_inputs([write_video(tmp_path / "a.mp4", frames, rate)])
        assert analyze(client, inputs, tmp_path, Options()) == 0
        return report(tmp_path / "a")

    return analyzed


def test_the_demo_clip(server, tmp_path):
    clip = tmp_path / "<b>demo: 100% é.MP4"
    out = tmp_path / "out"
    demo_clip.write_clip(clip)
    polypwatch("analyze", clip, "--out", out, "--server", server.address)
    rows = lines(out)
    assert [row["frame"] for row in rows] == list(range(140))
    assert (rows[50]["time_s"], rows[50]["source"]) == (2, str(clip))
    assert frame_count(out / f"{clip.stem}.annotated.mp4") == 140
    assert {row["gate"] for row in rows[:25]} == {"blurry"}
    assert not any(row["tracks"] for row in rows[:65])
    for row in rows[80:]:
        (bump,) = demo_clip.polyps_at(row["time_s"])
        (track,) = row["tracks"]
        assert (track["id"], row["forced"], row["outside"]) == (1, True, False)
        assert holds(demo_clip.box_on_screen(bump), track["xyxy"])
    assert set(rows[-1]["polyps"][0]) == {"xyxy", "score", "label", "confidence", "entropy"}

    content = report(out / clip.stem)
    (found,) = content["polyps"]
    assert content["headline"] == "1 polyp found; 82% of the time could be judged"
    assert content["seconds"] == {"clear": 4.6, "blurry": 1, "obscured": 0, "unanalysed": 0}
    assert (content["source"], content["model_versions"]) == (str(clip), [rows[0]["model_version"]])
    assert 2.6 <= found["first_seen_s"] < found["alert_s"] < found["last_seen_s"]
    page = (out / f"{clip.stem}.report.html").read_text()
    assert found["picture"] in page
    assert "&lt;b&gt;demo" in page
    assert "://" not in page


def test_bad_inputs_are_named_and_the_rest_are_done(server, tmp_path):
    folder = tmp_path / "in" / "sub"
    folder.mkdir(parents=True)
    for name in ("f10.png", "f2.png", "f2.bmp"):
        cv2.imwrite(str(folder / name), frame())
    cv2.imwrite(str(folder / "grey.png"), cv2.cvtColor(frame(), cv2.COLOR_BGR2GRAY))
    for name in ("bad.jpg", "bad.mp4", "notes.txt", "._f2.png"):
        (folder / name).write_text("junk")
    cut = folder / "cut.mkv"
    whole = write_video(tmp_path / "whole.mp4", map(moving, range(30)))
    run(program("ffmpeg"), "-i", whole, "-g", "2", cut)
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])

    out = tmp_path / "in" / "out"
    for _ in range(2):  # the second run skips what is finished, and still names what was wrong
        command = "analyze", folder.parent, "gone.mp4", "--out", out, "--server", server.address
        done = polypwatch(*command, check=False)
        errors = [line for line in done.stderr.splitlines() if line.startswith("error")]
        assert (done.returncode, len(errors)) == (1, 4)
        assert "cut.mkv: it breaks off at" in done.stderr
    names = [row["source"].rpartition("/")[2] for row in lines(out)]
    assert names[-4:] == ["f2.bmp", "f2.png", "f10.png", "grey.png"]
    assert 5 < names.count("cut.mkv") < 25
    assert all(row["forced"] for row in lines(out)[-4:])
    assert lines(out)[-1]["picture"] == pytest.approx(list(demo_clip.PICTURE), abs=16)
    assert len(list(out.glob("sub/f2*.annotated.png"))) == 2
    assert "breaks off" in report(out / "sub/cut")["note"]


def test_no_name_reaches_a_report_after_a_full_screen_frame(analyzed):
    layout = Layout((960, 540), Rect(275, 0, 675, 540), panel=(16, 18, 24), noise=3, text_scale=0.7)
    full_screen = [cv2.resize(moving(index, tissue(0)), layout.size) for index in range(3)]
    framed = [layout.show(moving(index, tissue()), seed=index) for index in range(9)]
    (found,) = analyzed(full_screen + framed)["polyps"]
    picture = picture_of(found)
    assert picture.shape[1] / picture.shape[0] == pytest.approx(675 / 540, abs=0.04)
    assert picture[:30, :30].max() < 12


def test_a_face_has_no_polyp_is_in_no_report_and_is_blurred(analyzed, tmp_path):
    content = analyzed([moving(index, face()) for index in range(12)])
    assert (content["polyps"], content["headline"].split(":")[0]) == ([], "Inconclusive")
    assert content["unanalysed_seconds"]["outside"] > 0.8 * content["duration_s"]
    assert {row["status"] for row in lines(tmp_path) if row["outside"]} == {"obscured"}
    for image in read_frames(tmp_path / "a.annotated.mp4"):
        assert cv2.absdiff(image, cv2.GaussianBlur(image, (0, 0), 4)).mean() < 1.5


@pytest.mark.parametrize("rate", [1, 2])
def test_slow_video_finds_its_polyp(analyzed, rate):
    content = analyzed(map(moving, range(5)), rate)
    assert content["headline"] == "1 polyp found; 100% of the time could be judged"


def test_frozen_video_finds_its_polyp_and_is_not_clear(analyzed):
    content = analyzed([frame()] * 25)
    assert [found["label"] for found in content["polyps"]] == [None]
    assert (content["seconds"]["clear"], content["unanalysed_seconds"]["frozen"]) == (0, 1)


@pytest.mark.parametrize("kind", ["blurred", "black", "swapped"])
def test_video_that_cannot_be_judged_says_so(analyzed, kind):
    image = {"blurred": frame(0, blur=9), "black": 0 * frame(), "swapped": frame()[..., ::-1]}[kind]
    content = analyzed([moving(index, image) for index in range(9)])
    assert content["headline"] == "Inconclusive: nothing could be judged"


def test_memory_does_not_grow_with_the_video(client, tmp_path):
    peaks = []
    for count in (12, 120):
        inputs, _ = find_inputs([write_video(tmp_path / f"{count}.mp4", [frame(0, 9)] * count)])
        tracemalloc.start()
        analyze(client, inputs, tmp_path, Options())
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 5 * frame().nbytes


@pytest.mark.parametrize(
    "xyxy", [(500, 300, 900, 700), (-50, -50, 80, 60), (1900, 1060, 2000, 1200)]
)
def test_drawing_leaves_other_pixels_unchanged(xyxy):
    image = np.random.default_rng(0).integers(0, 255, (1080, 1920, 3), np.uint8)
    drawn = image.copy()
    draw_markers(drawn, [Track(1, xyxy, 0.9, "neoplastic", 0.9, 0, 0)])
    changed = (drawn != image).any(axis=2)
    assert 0 < changed.mean() < 0.012
    assert not changed[320:680, 520:880].any()
    rows, columns = changed.nonzero()
    assert xyxy[1] - 90 < rows.min() <= rows.max() < xyxy[3] + 90
    assert columns.min() > xyxy[0] - 280


def test_two_real_lesions_in_one_video_keep_their_own_diagnoses(analyzed, public_data):
    first = list(read_frames(public_data / "videos/hyperplastic_04.mp4"))[::2]
    second = list(read_frames(public_data / "videos/adenoma_01.mp4"))[::2]
    gap = [0 * first[0]] * 24
    hyperplastic, adenoma = analyzed(first + gap + second, rate=12)["polyps"]
    assert hyperplastic["last_seen_s"] < len(first) / 12 < adenoma["first_seen_s"]
    assert hyperplastic["label"] != "neoplastic"
    assert adenoma["label"] != "non_neoplastic"  # for either, the classifier may abstain
