"""`polypwatch analyze` destroys nothing, and resumes."""

import os
import resource
import signal
from collections import Counter
from dataclasses import replace

import cv2
import pytest

from polypwatch import BadInputError, Rect
from polypwatch_app.analysis.batch import analyze
from polypwatch_app.analysis.inputs import find_inputs
from polypwatch_app.analysis.options import Options
from support.frames import frame, moving, write_video
from support.mock_server import replaying
from support.outputs import frame_count, lines, report
from support.processes import POLYPWATCH, free_port, polypwatch, running, wait_for


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def run_on(client, out):
    return lambda *paths, **options: analyze(client, find_inputs(paths)[0], out, Options(**options))


def clip(path, frames=6):
    return write_video(path, map(moving, range(frames)))


def visible_files(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


def lines_by_output(out):
    return Counter(row["output"] for row in lines(out))


def test_another_patients_file_of_the_same_name_gets_results_of_its_own(run_on, out, tmp_path):
    run_on(clip(tmp_path / "first/a.mp4"))
    before = visible_files(out)
    run_on(clip(tmp_path / "second/a.mp4", 7))
    run_on(clip(tmp_path / "first/a.mp4", 8))  # as when a stick is filled again
    after = visible_files(out)
    assert after.pop("frames.jsonl").startswith(before.pop("frames.jsonl"))
    assert before.items() < after.items()
    assert lines_by_output(out) == {"a": 6, "a-2": 7, "a-3": 8}
    assert report(out / "a-2")["source"] == str(tmp_path / "second/a.mp4")


def test_what_is_finished_is_skipped_unless_the_options_differ(run_on, out, tmp_path):
    video = clip(tmp_path / "a.mp4")
    run_on(video)
    written_ns = (out / "a.report.json").stat().st_mtime_ns
    os.utime(video)  # as when `make demo` renders its clip again
    run_on(video, video)
    assert lines_by_output(out) == {"a": 6}
    run_on(video, force_detect=True)
    assert lines_by_output(out) == {"a": 6, "a-2": 6}
    assert (out / "a.report.json").stat().st_mtime_ns == written_ns


@pytest.mark.parametrize("name", ["a.report.html", "frames.jsonl"])
def test_a_deleted_result_is_made_again(run_on, out, tmp_path, name):
    run_on(clip(tmp_path / "a.mp4"))
    before = visible_files(out)
    (out / name).unlink()
    run_on(tmp_path / "a.mp4")
    after = visible_files(out)
    assert after.keys() == before.keys()
    assert after["frames.jsonl"] == before["frames.jsonl"]


def test_inputs_and_files_of_others_are_never_overwritten(run_on, out):
    inputs = [clip(out / "a.mp4"), clip(out / "a.annotated.mp4", 7), clip(out / "b.mp4")]
    (out / "b.report.html").write_text("a colleague's notes")
    (out / "frames.jsonl").write_text('{"source": "older.mp4", "output": "older"}')
    before = visible_files(out)
    del before["frames.jsonl"]
    run_on(*inputs)
    assert before.items() < visible_files(out).items()
    assert lines_by_output(out) == {"older": 1, "a-2": 6, "a.annotated": 7, "b-2": 6}


def test_a_report_that_was_edited_is_kept_when_its_video_is_done_again(run_on, out, tmp_path):
    run_on(clip(tmp_path / "a.mp4"))
    (out / "a.report.html").write_text("with remarks")
    (out / "a.annotated.mp4").unlink()
    run_on(tmp_path / "a.mp4")
    assert (out / "a.report.html").read_text() == "with remarks"
    assert lines_by_output(out) == {"a-2": 6}


def test_a_frames_file_of_another_program_is_left_alone(run_on, out, tmp_path):
    out.mkdir()
    (out / "frames.jsonl").write_text("something else")
    with pytest.raises(BadInputError, match="not written by PolypWatch"):
        run_on(clip(tmp_path / "a.mp4"))
    assert visible_files(out) == {"frames.jsonl": b"something else"}


def test_an_unreachable_server_changes_nothing(out, tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), frame())
    nowhere = f"127.0.0.1:{free_port()}"
    done = polypwatch("analyze", tmp_path / "a.png", "--out", out, "--server", nowhere, check=False)
    assert (done.returncode, "cannot reach" in done.stderr) == (1, True)
    assert list(out.iterdir()) == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_an_interrupted_run_keeps_its_results_and_goes_on(server, run_on, out, tmp_path, number):
    short = clip(tmp_path / "short.mp4")
    long = clip(tmp_path / "long.mp4", 30)
    with replaying(server.address, delay_s=0) as mock:
        mock.sleeps_at_call = 20
        command = *POLYPWATCH, "analyze", short, long, "--out", out, "--server", mock.address
        with running(*command, log=tmp_path / "log") as process:
            wait_for(lambda: mock.calls >= 20)
            process.send_signal(number)
            mock.awake.set()
            assert process.wait(60) != 0
    if number == signal.SIGKILL:
        assert not list(out.glob("long.*"))
    else:
        done = lines_by_output(out)["long"]
        assert frame_count(out / "long.annotated.mp4") == pytest.approx(done, abs=1)
        assert "stopped at" in report(out / "long")["note"]

    run_on(clip(tmp_path / "between.mp4"))
    run_on(short, long)
    assert lines_by_output(out) == {"short": 6, "between": 6, "long": 30}
    assert report(out / "long")["note"] is None
    assert not list(out.glob("*.part"))


def test_two_runs_at_once_take_turns(server, out, tmp_path):
    def command(name):
        video = clip(tmp_path / name / "a.mp4", 20)
        return *POLYPWATCH, "analyze", video, "--out", out, "--server", server.address

    commands = command("first"), command("second")
    with (
        running(*commands[0], log=tmp_path / "log-1") as first,
        running(*commands[1], log=tmp_path / "log-2") as second,
    ):
        assert (first.wait(120), second.wait(120)) == (0, 0)
    assert [(row["output"], row["frame"]) for row in lines(out)] == [
        (name, index) for name in ("a", "a-2") for index in range(20)
    ]


@pytest.mark.parametrize("room_bytes", [3_000, 20_000])
def test_on_a_full_disk_files_are_whole_or_absent(server, run_on, out, tmp_path, room_bytes):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room_bytes, room_bytes))

    video = clip(tmp_path / "a.mp4", 20)
    command = "analyze", video, "--out", out, "--server", server.address
    done = polypwatch(*command, check=False, preexec_fn=limit_file_size)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "File too large" in done.stderr
    assert set(visible_files(out)) == {"frames.jsonl"}
    assert not list(out.glob("*.part"))
    assert lines(out)[0]["frame"] == 0
    run_on(video)
    assert lines_by_output(out) == {"a": 20}


def test_the_ledger_keeps_its_settings_as_earlier_releases_did():
    """Or their finished videos would all be analysed again."""
    stored = '{"model_version": "abc", "force_detect": false, "picture": [1, 2, 30, 40], "hold_off_ms": 120.0, "deinterlace": true}'
    options = Options(picture=Rect(1, 2, 30, 40), deinterlace=True)
    assert Options.of(stored) == options
    assert replace(options, annotate=False).settings("abc") == stored
