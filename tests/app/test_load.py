"""The load tools. Only lower bounds on time are asserted, which a slow machine cannot break."""

import csv
import json
import sys
import threading
import urllib.parse
from collections import Counter

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polypwatch import BadInputError
from polypwatch_app.load.capacity import Goal, Trials, find_capacity
from polypwatch_app.load.footage import Footage, load_footage
from polypwatch_app.load.metrics import generator_warning, summarise
from polypwatch_app.load.page import verdict
from polypwatch_app.load.rooms import Load, Sample, SimulatedRoom
from polypwatch_app.load.scenarios import SCENARIOS, Scenario
from support.frames import frame
from support.mock_server import replaying
from support.processes import ROOT, fetch, free_port, polypwatch, run, running, wait_for

LOCUST = [sys.executable, "-m", "locust", "-f", ROOT / "load_tests/locustfile.py"]


@pytest.fixture
def frames(tmp_path):
    folder = tmp_path / "frames"
    folder.mkdir()
    for count in (0, 1):
        cv2.imwrite(str(folder / f"{count}.png"), frame(count))
    return folder


def locust(address, frames, *options):
    return [*LOCUST, "--host", address, "--frames", frames, "--out", frames.parent, *options]


def results(frames):
    with (frames.parent / "samples.csv").open() as file:
        return json.loads((frames.parent / "load.json").read_text()), list(csv.DictReader(file))


@pytest.mark.parametrize("processes", [[], ["--processes=2"]])
def test_a_known_delay_shows(server, frames, processes):
    port = free_port()
    options = ["--headless", "-u4", "-t4", "--scenario=polyps", "--fps=5", *processes]
    with replaying(server.address, delay_s=0.2) as mock:
        ports = [f"--master-bind-port={port}", f"--master-port={port}"]
        run(*locust(mock.address, frames, *options, *ports), check=False)
    figures, samples = results(frames)
    assert figures["latency_ms"]["p50"] >= 200 and figures["on_time"] == 0
    assert (figures["rooms"], figures["unaccounted"], figures["frames"]) == (4, 0, len(samples))


def test_a_freeze_shows_and_does_not_stop_the_clock(server, frames, tmp_path):
    options = ["--headless", "-u2", "-t6", "--scenario=polyps", "--fps=20", "--budget-ms=400"]
    with (
        replaying(server.address, delay_s=0) as mock,
        running(*locust(mock.address, frames, *options), log=tmp_path / "log") as process,
    ):
        wait_for(lambda: mock.calls > 20)
        mock.freeze(2)
        process.wait(60)
    figures, samples = results(frames)
    assert figures["latency_ms"]["max"] >= 1800 and figures["unaccounted"] == 0
    assert figures["frames"] * (1 - figures["on_time"]) >= 2 * 20 * 1.8
    due = [float(sample["captured_s"]) for sample in samples if sample["room"] == "0"]
    assert np.diff(due) == pytest.approx(1 / 20, abs=1e-6)


def test_the_web_page_runs_rooms_on_the_real_server(server, frames, tmp_path):
    port = free_port()
    command = locust(server.address, frames, f"--web-port={port}", "--fps=2")
    with running(*command, log=tmp_path / "log"):
        wait_for(lambda: fetch(port, "/")[0] == 200)
        form = urllib.parse.urlencode({"user_count": 2, "spawn_rate": 9, "host": server.address})
        assert fetch(port, "/swarm", method="POST", body=form.encode())[0] == 200
        wait_for(lambda: b"room 2" in fetch(port, "/stats/requests")[1])
        assert fetch(port, "/stop", method="POST")[0] == 200
        wait_for(lambda: "wrote" in (tmp_path / "log").read_text())
    figures, _ = results(frames)
    assert figures["statuses"] and figures["unaccounted"] == 0
    assert figures["memory_mb"][0]["pss"] > 100 and figures["memory_mb"][0]["shm"] > 1


def test_locust_names_a_server_that_is_down(frames):
    done = run(*locust(f"127.0.0.1:{free_port()}", frames, "--headless"), check=False)
    assert done.returncode and "cannot reach" in done.stderr and "Traceback" not in done.stderr


def play(address, scenario, rooms, fps, until):
    samples, stop = [], threading.Event()
    load = Load(address, None, Footage([frame()], [frame(0)], scenario.polyp_share), scenario, fps)
    threads = [
        threading.Thread(target=SimulatedRoom(load, number, samples.append).play, args=[stop])
        for number in range(rooms)
    ]
    for thread in threads:
        thread.start()
    try:
        wait_for(lambda: until(list(samples)))
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    return samples


@pytest.mark.parametrize(("name", "phases"), [("in-phase", 1), ("typical", 3)])
def test_cameras_are_in_phase_only_when_asked(server, name, phases):
    samples = play(server.address, SCENARIOS[name], 3, 4, lambda s: len({x.room for x in s}) == 3)
    assert len({round(sample.captured_s * 4 % 1, 3) for sample in samples}) == phases


def test_rooms_join_a_ramp_in_turn_and_a_greedy_one_sends_more(server):
    scenario = Scenario(join_every_s=1, greedy=True)
    samples = play(server.address, scenario, 2, 2, lambda s: sum(x.room for x in s) > 1)
    first, second = (sorted(s.captured_s for s in samples if s.room == room) for room in (0, 1))
    assert second[0] - first[0] >= 1
    assert (first[1] - first[0], second[1] - second[0]) == pytest.approx((1 / 8, 1 / 2))


def test_the_server_rejects_each_kind_of_bad_frame(server):
    samples = play(server.address, Scenario(bad_share=0.5), 1, 8, lambda s: len(s) >= 8)
    fates = [sample.fate for sample in sorted(samples)]
    assert set(fates[1::2]) == {"rejected"} and "rejected" not in fates[::2]


def test_a_tenth_of_the_typical_frames_show_a_polyp():
    footage = Footage(["polyp"], ["other"], SCENARIOS["typical"].polyp_share)
    shown = Counter(footage.frame(index, (index + 0.5) / 30, 0.3) for index in range(600))
    assert shown == {"polyp": 60, "other": 540}


def test_footage_without_a_polyp_is_refused(client, frames):
    with pytest.raises(BadInputError, match="needs a frame that shows a polyp"):
        load_footage(client, [frames / "0.png"], 0.1)


def test_dropped_refused_and_late_frames_are_misses():
    fates = [("analysed", 50), ("analysed", 130), ("late", 90), ("skipped", 5), ("refused", 5)]
    samples = [
        Sample(index // 4, index, fate, ms, 1, "normal" if fate in ("analysed", "late") else "")
        for index, (fate, ms) in enumerate([*fates, ("rejected", 5)])
    ]
    figures = summarise(samples, seconds=2, budget_ms=120)
    assert (figures["on_time"], figures["analysed_fps"], figures["shares"]) == (0.2, 1, [2, 0])
    assert figures["latency_ms"] == {"p50": 90, "p99": 130, "max": 130}
    assert generator_warning(figures, cores=0.3, budget_ms=120) is None
    assert "bottleneck" in generator_warning(figures, cores=0.95, budget_ms=120)
    assert "bottleneck" in generator_warning(figures, cores=0.3, budget_ms=2)


@given(st.integers(0, 2000))
def test_the_search_finds_the_edge(most_fps):
    def trial(rooms, fps):
        figures = summarise([], 1, 120)
        return figures | {"on_time": float(rooms * fps <= most_fps), "warning": None}

    goal = Goal(fps=30, budget_ms=120, on_time=0.99, max_rooms=50)
    found = find_capacity(goal, trial)
    assert (found["rooms"], found["fps"]) == (min(50, most_fps // 30), min(30, most_fps))
    assert len(found["trials"]) <= 12
    assert verdict(found | {"goal": vars(goal)}).startswith("No room") == (most_fps < 30)


def test_a_trial_spreads_its_rooms_over_processes_and_loses_none(server):
    with replaying(server.address, delay_s=0) as mock:
        load = Load(mock.address, None, Footage([frame()], [], 1), SCENARIOS["polyps"], 2)
        trial = Trials(load, None, seconds=3, budget_ms=500).run(rooms=5, fps=2)
    assert trial["rooms"] == len(trial["shares"]) == 5


def test_a_terminated_capacity_ends_its_trial(server, frames, tmp_path):
    options = ["--scenario=polyps", "--seconds=600", "--out", tmp_path]
    with replaying(server.address, delay_s=0) as mock:
        command = sys.executable, "-m", "polypwatch_app", "capacity", frames, *options
        with running(*command, "--server", mock.address, log=tmp_path / "log") as process:
            wait_for(lambda: mock.calls > 20)
            process.terminate()
            assert process.wait(60) == 143


def test_capacity_writes_figures_and_plots(server, frames, tmp_path):
    done = polypwatch(
        "capacity", frames, "--server", server.address, "--out", tmp_path, "--seconds=3",
        f"--metrics=127.0.0.1:{server.endpoints.metrics_port}", "--scenario=polyps", "--fps=2",
        "--budget-ms=1",
    )  # fmt: skip
    found = json.loads((tmp_path / "capacity.json").read_text())
    assert "No room fits at any frame rate" in done.stdout
    assert [(trial["rooms"], trial["fps"]) for trial in found["trials"]] == [(1, 2), (1, 1)]
    assert found["trials"][0]["stages"]["afp_net"]["compute_ms"] > 1
    assert (tmp_path / "capacity.html").read_text().count("data:image/svg+xml") == 4
