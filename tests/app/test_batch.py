"""A batch loses no file, and neither one file nor a restart of the server ends it."""

import itertools
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
import tifffile

from polypwatch import Client, OverloadedError, UnreachableError
from polypwatch_app.analysis import pipelining, progress
from polypwatch_app.analysis.batch import analyze
from polypwatch_app.analysis.inputs import find_inputs
from polypwatch_app.analysis.options import Options
from polypwatch_app.media.container import Container
from polypwatch_serving.files.stills import count_pages
from support.dicom import write_dicom
from support.frames import frame, moving, write_video
from support.mock_server import replaying
from support.outputs import lines, report
from support.processes import POLYPWATCH, family, program, run, running, wait_for


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def analyze_all(client, folder, out, **options):
    return analyze(client, find_inputs([folder])[0], out, Options(**options))


def clip(path, frames=6):
    return write_video(path, map(moving, range(frames)))


def test_a_folder_loses_no_file_without_a_word(folder, tmp_path, capsys):
    (tmp_path / "elsewhere").mkdir()
    (folder / "real").mkdir()
    for name, target in {
        "linked": tmp_path / "elsewhere",
        "loop": folder,
        "again": folder / "real",
    }.items():
        (folder / name).symlink_to(target)
    media = ["a.annotated.mp4", "b.flv", "c.h264", "d.JFIF", "linked/e.mp4", "real/f.mp4"]
    for name in (*media, "g.heic", "h.heic", "Thumbs.db"):
        (folder / name).write_text("junk")
    write_dicom(folder / "IM0001", [frame()])
    found, problems = find_inputs([folder])
    assert [each.path.relative_to(folder).as_posix() for each in found] == ["IM0001", *media]
    assert not problems
    assert capsys.readouterr().err.endswith("passed over as no video or image: .heic (2)\n")


def test_every_page_gets_a_line_and_a_bad_page_fails_only_its_file(client, folder, out, capsys):
    write_dicom(folder / "a.dcm", [frame()] * 3, damaged=[1])
    tifffile.imwrite(folder / "b.tif", np.stack([frame(count) for count in (1, 0, 3)])[..., ::-1])
    write_dicom(folder / "c.dcm", [frame()])
    write_dicom(folder / "d.dcm", [moving(index) for index in range(6)], FrameTime=40)
    assert analyze_all(client, folder, out) == 1
    assert "a.dcm: it is corrupt" in capsys.readouterr().err
    found = [(row["output"], row["frame"], len(row["polyps"])) for row in lines(out)]
    assert found[:5] == [("a", 0, 1), ("b", 0, 1), ("b", 1, 0), ("b", 2, 3), ("c", 0, 1)]
    assert count_pages(out / "b.annotated.tif") == 3
    assert (len(found), len(report(out / "d")["polyps"])) == (11, 1)


def test_no_one_file_ends_a_batch_whatever_it_raises(client, folder, out, monkeypatch, capsys):
    def fail_once(self):
        monkeypatch.undo()
        raise ZeroDivisionError("a fault of ours")

    clip(folder / "a.mp4")
    clip(folder / "b.mp4")
    monkeypatch.setattr(Container, "_decode", fail_once)
    assert analyze_all(client, folder, out) == 1
    assert "a.mp4: it could not be analysed (ZeroDivisionError" in capsys.readouterr().err
    assert analyze_all(client, folder, out) == 0
    assert [row["output"] for row in lines(out)] == ["b"] * 6 + ["a"] * 6


def test_an_anamorphic_avi_with_b_frames(client, folder, out, tmp_path):
    options = "-c:v", "libx264", "-bf", "3", "-crf", "14", "-aspect", "2:1"
    run(program("ffmpeg"), "-i", clip(tmp_path / "a.mp4", 15), *options, folder / "a.avi")
    assert analyze_all(client, folder, out) == 0
    assert [row["time_s"] for row in lines(out)] == [index / 25 for index in range(15)]
    assert (len(report(out / "a")["polyps"]), report(out / "a")["duration_s"]) == (1, 0.6)
    with av.open(out / "a.annotated.mp4") as copy:
        assert copy.streams.video[0].display_aspect_ratio == Fraction(2)


def test_annotated_copies_can_be_turned_off_and_made_later(client, folder, out):
    clip(folder / "a.mp4")
    cv2.imwrite(str(folder / "b.png"), frame())
    for annotate in (False, False, True, False):
        analyze_all(client, folder, out, annotate=annotate)
        assert len(list(out.glob("*.annotated.*"))) == 2 * annotate
        assert [row["output"] for row in lines(out)] == ["a"] * 6 + ["b"]
        for copy in out.glob("*.annotated.*"):
            copy.unlink()


def test_progress_counts_the_frames_of_the_whole_batch(client, folder, out, monkeypatch, capsys):
    clip(folder / "a.mp4", 2)
    clip(folder / "b.mp4", 8)
    monkeypatch.setattr(progress, "LOG_INTERVAL_S", 0)
    analyze_all(client, folder, out)
    told = re.findall(r"^(\d+)%, \d:\d\d:\d\d left, file (\d) of 2", capsys.readouterr().err, re.M)
    assert told == [(str(10 * done), "1" if done <= 2 else "2") for done in range(1, 11)]


def test_a_busy_server_is_waited_for_from_the_first_call_on(client, folder, out, monkeypatch):
    clip(folder / "a.mp4", 2)
    monkeypatch.setattr(pipelining, "PATIENCE_S", 0)
    send, is_busy = client.send, itertools.cycle([True, True, False])

    def mostly_refusing(request):
        if next(is_busy):
            raise OverloadedError("busy")
        return send(request)

    monkeypatch.setattr(client, "send", mostly_refusing)
    analyze_all(client, folder, out)
    assert report(out / "a")["frames"] == 2


def test_a_server_that_stays_away_ends_the_batch(server, folder, out, monkeypatch):
    shutil.copy(clip(folder / "a.mp4", 20), folder / "b.mp4")
    monkeypatch.setattr(pipelining, "PATIENCE_S", 0.3)
    with ThreadPoolExecutor(1) as pool:
        with replaying(server.address, delay_s=0) as mock:
            mock.sleeps_at_call = 10
            client = Client(mock.address, timeout_s=60)
            batch = pool.submit(analyze_all, client, folder, out)
            wait_for(lambda: mock.calls >= 10)
            mock.delay_s = 1  # so that it is gone before it answers much more
        with client, pytest.raises(UnreachableError):
            batch.result()
    assert "stopped at" in report(out / "a")["note"]
    assert not (out / "b.report.json").exists()


def test_an_embedded_server_that_dies_is_waited_for(repository, folder, out, tmp_path):
    clip(folder / "a.mp4", 40)
    with running(*POLYPWATCH, "analyze", folder, "--out", out, log=tmp_path / "log") as process:
        wait_for(lambda: (out / "frames.jsonl").exists() and (out / "frames.jsonl").stat().st_size)
        next(child for child in family(process.pid) if child.name() == "tritonserver").kill()
        assert process.wait(300) == 0
    assert "trying again" in (tmp_path / "log").read_text()
    assert [row["frame"] for row in lines(out)] == list(range(40))
    assert (len(report(out / "a")["polyps"]), report(out / "a")["note"]) == (1, None)
