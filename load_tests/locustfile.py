"""One Locust user for each room. docs/load-tests.md has the scenarios and the metrics.

locust -f load_tests/locustfile.py --headless --users 4 --scenario typical
"""

import argparse
import itertools
import threading
from pathlib import Path
from typing import Any

import gevent
import grpc.experimental.gevent
from locust import User, events, task
from locust.env import Environment
from locust.runners import MasterRunner, WorkerRunner

from polypwatch import TLS, Client, PolypWatchError
from polypwatch.client import DEFAULT_SERVER
from polypwatch_app.load.footage import load_footage
from polypwatch_app.load.metrics import is_on_time
from polypwatch_app.load.recording import Recording
from polypwatch_app.load.rooms import Load, Sample, SimulatedRoom
from polypwatch_app.load.scenarios import BUDGET_MS, FPS, SCENARIOS
from polypwatch_serving.progress import console

grpc.experimental.gevent.init_gevent()  # before any channel opens, or rooms would take turns

LAST_REPORT_TIMEOUT_S = 20


class Run:
    """The state of the current test, in this process."""

    load: Load
    recording = Recording()
    numbers = itertools.count()
    last_reports = threading.Semaphore(0)


class RoomUser(User):
    host = DEFAULT_SERVER

    @task
    def procedure(self) -> None:
        room = SimulatedRoom(Run.load, next(Run.numbers), self.record)
        stop = threading.Event()
        playing = gevent.spawn(room.play, stop)
        try:
            playing.get()
        finally:  # Locust stops a user by an exception, and the last frames must still be counted
            stop.set()
            playing.join()
            Run.recording.captured += room.captured

    def record(self, sample: Sample) -> None:
        Run.recording.samples.append(sample)
        miss = None
        budget_ms = self.environment.parsed_options.budget_ms
        if sample.fate != "rejected" and not is_on_time(sample, budget_ms):
            miss = "over the budget" if sample.fate == "analysed" else sample.fate
        self.environment.events.request.fire(
            request_type="frame",
            name=f"room {sample.room + 1}",
            response_time=sample.latency_ms if sample.status else None,
            response_length=0,
            exception=miss,
        )


@events.init_command_line_parser.add_listener
def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scenario", choices=list(SCENARIOS), default="typical")
    parser.add_argument("--fps", type=positive, default=float(FPS), help="Each room's frame rate")
    parser.add_argument("--budget-ms", type=positive, default=float(BUDGET_MS))
    parser.add_argument("--frames", default="", help="A video or folder; else the synthetic clip")
    parser.add_argument("--tls", default="", help="A room's folder of certificates")
    parser.add_argument("--out", default="out/load", help="The folder for the results")
    parser.set_defaults(web_host="127.0.0.1", master_bind_host="127.0.0.1", spawn_rate=100)


def positive(text: str) -> float:
    value = float(text)
    if not 0 < value < 1e6:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return value


@events.init.add_listener
def default_length(environment: Environment, **_: Any) -> None:
    options: Any = environment.parsed_options
    if options.headless and not options.run_time and not options.worker:
        scenario = SCENARIOS[options.scenario]
        options.run_time = scenario.seconds + scenario.join_every_s * (options.num_users or 1)


@events.test_start.add_listener
def start(environment: Environment, **_: Any) -> None:
    options: Any = environment.parsed_options
    runner = environment.runner
    scenario = SCENARIOS[options.scenario]
    server = environment.host or DEFAULT_SERVER
    try:
        Path(options.out).mkdir(parents=True, exist_ok=True)
        if not isinstance(runner, MasterRunner):
            tls = TLS.from_folder(options.tls) if options.tls else None
            with Client(server, timeout_s=60, tls=tls) as client:
                paths = [Path(options.frames)] if options.frames else []
                footage = load_footage(client, paths, scenario.polyp_share)
            Run.load = Load(server, tls, footage, scenario, options.fps)
    except (PolypWatchError, OSError) as error:
        raise SystemExit(f"error: {error}") from None
    Run.recording = Recording()
    Run.numbers = itertools.count()
    if isinstance(runner, WorkerRunner):
        Run.numbers = itertools.count(runner.worker_index, options.expect_workers)
    else:
        Run.recording.watch_memory(server)


@events.report_to_master.add_listener
def send_recording(data: dict[str, Any], **_: Any) -> None:
    data["recording"] = Run.recording.hand_over()


@events.worker_report.add_listener
def receive_recording(data: dict[str, Any], **_: Any) -> None:
    Run.recording.take_over(*data["recording"])


@events.init.add_listener
def listen_for_the_end(environment: Environment, **_: Any) -> None:
    runner: Any = environment.runner

    def send_last_report(**_: Any) -> None:
        runner.stop()
        runner.send_message("last_report", Run.recording.hand_over())

    def receive_last_report(msg: Any, **_: Any) -> None:
        Run.recording.take_over(*msg.data)
        Run.last_reports.release()

    runner.register_message("stop_rooms", send_last_report, concurrent=True)
    runner.register_message("last_report", receive_last_report)


@events.test_stopping.add_listener
def wait_for_workers(environment: Environment, **_: Any) -> None:
    """Locust itself would end the test before the workers have sent their last frames."""
    runner = environment.runner
    if isinstance(runner, MasterRunner):
        runner.send_message("stop_rooms")
        for _worker in range(runner.worker_count):
            Run.last_reports.acquire(timeout=LAST_REPORT_TIMEOUT_S)


@events.test_stop.add_listener
def finish(environment: Environment, **_: Any) -> None:
    options: Any = environment.parsed_options
    if not isinstance(environment.runner, WorkerRunner):
        settings = {key: getattr(options, key) for key in ("scenario", "fps", "budget_ms")}
        console.print(*Run.recording.write(Path(options.out), settings), sep="\n")
