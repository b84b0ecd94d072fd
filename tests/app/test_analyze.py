"""`polypwatch analyze`, against the real server."""

import base64
import json
import signal
import tracemalloc
from dataclasses import replace

import cv2
import numpy as np
import pytest

from polypwatch import Rect, Status, Track
from polypwatch_app import analysis, synthetic
from polypwatch_app.inputs import Input
from polypwatch_app.overlay import draw_markers
from polypwatch_app.procedure import Procedure
from polypwatch_app.report import write_report
from polypwatch_app.video.reading import VideoFile
from support.frames import frame, holds, moving, polyp, result, write_video
from support.processes import POLYPWATCH, free_port, polypwatch, program, run, running, wait_for


def lines(out):
    return [json.loads(line) for line in (out / "frames.jsonl").read_text().splitlines()]


def length(path):
    with VideoFile(path) as video:
        return sum(1 for _ in video)


def test_the_demo_clip(server, tmp_path):
    synthetic.write_clip(clip := tmp_path / "<b>demo: 100% é.MP4")
    polypwatch("analyze", clip, "--out", out := tmp_path / "out", "--server", server.address)
    rows = lines(out)
    assert [row["frame"] for row in rows] == list(range(140)) and rows[50]["time_s"] == 2
    assert (
        rows[0]["source"].endswith(clip.name) and length(out / f"{clip.stem}.annotated.mp4") == 140
    )
    assert {row["gate"] for row in rows[:25]} == {"blurry"} and rows[1]["status"] == "blurry"
    assert not any(row["tracks"] for row in rows[:65])
    for row in rows[80:]:
        (bump,), (track,) = synthetic.polyps_at(row["time_s"]), row["tracks"]
        assert track["id"] == 1 and holds(bump.xyxy, track["xyxy"]) and row["forced"]
    assert set(rows[-1]["polyps"][0]) == {"xyxy", "score", "label", "confidence", "entropy"}

    report = json.loads((out / f"{clip.stem}.report.json").read_text())
    (found,) = report["polyps"]
    assert report["seconds"]["blurry"] == pytest.approx(1, abs=0.05) and sum(
        report["seconds"].values()
    ) == pytest.approx(5.6)
    assert 2.6 <= found["first_seen_s"] < found["alert_s"] < found["last_seen_s"]
    assert report["model_versions"] == [rows[0]["model_version"]]
    picture = cv2.imdecode(
        np.frombuffer(base64.b64decode(found["picture"].split(",")[1]), np.uint8), 1
    )
    assert picture.shape[1::-1] == pytest.approx(synthetic.PICTURE[2:], abs=10)  # no side panel
    page = (out / f"{clip.stem}.report.html").read_text()
    assert found["picture"] in page and "&lt;b&gt;demo" in page and "://" not in page


def test_bad_inputs_are_named_and_the_rest_are_done(server, tmp_path):
    (folder := tmp_path / "in" / "sub").mkdir(parents=True)
    for name in ("f10.png", "f2.png", "f2.bmp"):
        cv2.imwrite(str(folder / name), frame())
    cv2.imwrite(str(folder / "grey.png"), cv2.cvtColor(frame(), cv2.COLOR_BGR2GRAY))
    for name in ("bad.jpg", "bad.mp4", "notes.txt", "._f2.png"):
        (folder / name).write_text("junk")
    whole = write_video(tmp_path / "whole.mp4", map(moving, range(30)))
    run(program("ffmpeg"), "-i", whole, "-g", "2", cut := folder / "cut.mkv")
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])

    out = tmp_path / "in" / "out"
    done = polypwatch(
        "analyze", folder.parent, "gone.mp4", "--out", out, "--server", server.address, check=False
    )
    errors = [line for line in done.stderr.splitlines() if line.startswith("error")]
    assert done.returncode == 1 and len(errors) == 4 and "cut.mkv: it breaks off at" in done.stderr
    names = [row["source"].rpartition("/")[2] for row in lines(out)]
    assert (
        names[-4:] == ["f2.bmp", "f2.png", "f10.png", "grey.png"]
        and 5 < names.count("cut.mkv") < 25
    )
    assert lines(out)[-1]["picture"] == pytest.approx(synthetic.PICTURE, abs=16)
    assert len(list(out.glob("sub/f2*.annotated.png"))) == 2
    assert "breaks off" in json.loads((out / "sub/cut.report.json").read_text())["note"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_keeps_its_results(server, tmp_path, number):
    clip, out = write_video(tmp_path / "a.mp4", map(moving, range(200))), tmp_path / "out"
    with running(
        *POLYPWATCH, "analyze", clip, "--out", out, "--server", server.address, log=tmp_path / "log"
    ) as process:
        wait_for(
            lambda: (
                (out / "frames.jsonl").exists()
                and (out / "frames.jsonl").read_text().count("\n") > 8
            )
        )
        process.send_signal(number)
        assert process.wait(30) != 0
    assert length(out / "a.annotated.mp4") == pytest.approx(len(lines(out)), abs=1)
    assert "stopped at" in json.loads((out / "a.report.json").read_text())["note"]
    assert "stopped at" in (tmp_path / "log").read_text()


def test_an_unreachable_server_costs_no_earlier_results(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), frame())
    (tmp_path / "frames.jsonl").write_text("earlier")
    done = polypwatch(
        "analyze",
        tmp_path / "a.png",
        "--out",
        tmp_path,
        "--server",
        f"127.0.0.1:{free_port()}",
        check=False,
    )
    assert done.returncode == 1 and "cannot reach" in done.stderr
    assert (tmp_path / "frames.jsonl").read_text() == "earlier"


def test_memory_does_not_grow_with_the_video(client, tmp_path):
    peaks = []
    for count in (12, 120):
        clip = write_video(tmp_path / f"{count}.mp4", [frame(0, blur=9)] * count)
        tracemalloc.start()
        analysis.analyze(client, [Input(clip, tmp_path / "out")], tmp_path, analysis.Options())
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
    assert 0 < changed.mean() < 0.012 and not changed[320:680, 520:880].any()
    rows, columns = changed.nonzero()
    assert xyxy[1] - 90 < rows.min() and rows.max() < xyxy[3] + 90 and xyxy[0] - 280 < columns.min()


def test_the_timeline_counts_silence_as_unanalysed(tmp_path):
    procedure = Procedure("room", start_s=100)
    for time_s, answer in [
        (100.5, result()),
        (101, result(gate=Status.OBSCURED)),
        (101.5, result(gate=Status.NORMAL)),
        (110, None),
        (111, result(picture=Rect(0, 0, 64, 64))),
    ]:
        procedure.add(frame(), time_s, answer, ())
    assert procedure.summary(111.5)["seconds"] == {
        "clear": 1.5,
        "blurry": 0,
        "obscured": 0.5,
        "unanalysed": 9.5,
    }
    page = write_report(procedure.summary(111.5), tmp_path / "room").read_text()
    assert "Not analysed:</strong> 83% of the time" in page


def test_the_reports_picture_is_from_a_sighting_and_not_from_a_guess():
    procedure, seen = Procedure("room"), polyp()
    track = Track(1, seen.xyxy, seen.score, None, None, 0, 1)
    procedure.add(frame(), 1.2, replace(result(seen), sharpness=50), [track])
    procedure.add(
        frame(0), 1.3, replace(result(), sharpness=9000), [replace(track, last_seen_s=1.1)]
    )
    assert procedure.summary(2)["polyps"][0]["picture_s"] == 1


def test_a_real_clip_gets_its_polyp_boxed_and_classified(server, public_data, tmp_path):
    polypwatch(
        "analyze",
        public_data / "videos/adenoma_01.mp4",
        "--out",
        tmp_path,
        "--server",
        server.address,
    )
    assert np.mean([bool(row["tracks"]) for row in lines(tmp_path)]) > 0.5
    assert "neoplastic" in {
        p["label"] for p in json.loads((tmp_path / "adenoma_01.report.json").read_text())["polyps"]
    }
