"""One live room: the client's work, the marker delay, and how fast faults are told and mended."""

import itertools
import os
import signal
import time
import timeit
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import psutil

from benchmarks.footage import polyp_frames
from polypwatch import Room, State, Track, View
from polypwatch.contract import Array
from polypwatch.picture.screen import Screen
from polypwatch.wire import encode
from polypwatch_app.hosting.runtime import serving_repository
from polypwatch_app.media.demo_clip import RATE
from polypwatch_app.media.overlay import draw_markers
from polypwatch_serving.triton.server import TritonServer


def milliseconds(work: Callable[[], object]) -> float:
    return 1000 * float(np.median(timeit.repeat(work, number=1, repeat=200)))


def play(room: Room, frames: list[Array]) -> Iterator[View]:
    start = time.monotonic()
    for index, frame in enumerate(itertools.cycle(frames)):
        time.sleep(max(0, start + index / RATE - time.monotonic()))
        yield room.submit(frame)


def seconds_until(views: Iterator[View], condition: Callable[[View], object]) -> float:
    start = time.monotonic()
    next(filter(condition, views))
    return time.monotonic() - start


def time_the_small_steps(frames: list[Array]) -> None:
    canvas = frames[0].copy()
    track = Track(1, (900, 400, 1400, 800), 0.9, "neoplastic", 0.9, 0, 0)
    print(f"draw a marker on 1080p: {milliseconds(lambda: draw_markers(canvas, [track])):.2f} ms")

    screen = Screen()
    camera = itertools.cycle(frames)

    def prepare_next() -> None:
        frame = next(camera).copy()
        encode(frame, screen.look(frame).picture)

    print(f"copy, find, crop and encode 1080p: {milliseconds(prepare_next):.1f} ms")


def measure_delay(address: str, frames: list[Array], in_flight: int) -> None:
    with Room(address, max_in_flight=in_flight) as room:
        alerts_s = []
        for _ in range(5):
            time.sleep(0.5)
            room.reset()
            alerts_s.append(seconds_until(play(room, frames), lambda view: view.tracks))
        psutil.cpu_times_percent()
        views = list(itertools.islice(play(room, frames), 2 * RATE, 60 * RATE))
        stolen = psutil.cpu_times_percent().steal
    delays_ms = [view.delay_ms or np.inf for view in views]
    p50, p99 = np.percentile(delays_ms, [50, 99], method="higher")
    print(
        f"{in_flight} in flight: first alert {1000 * np.median(alerts_s):.0f} ms, "
        f"marker delay p50 {p50:.0f} and p99 {p99:.0f} ms, "
        f"{np.mean([view.analysed_fps for view in views]):.1f} fps; "
        f"other virtual machines took {stolen:.0f}% of the cores"
    )


def measure_recovery(server: TritonServer, frames: list[Array]) -> None:
    with Room(server.address) as room:
        views = play(room, frames)
        seconds_until(views, lambda view: view.tracks)
        assert server.process
        processes = psutil.Process(server.process.pid).children(recursive=True)
        print(f"server memory: {sum(p.memory_full_info().pss for p in processes) / 1e6:.0f} MB")

        os.kill(processes[0].pid, signal.SIGKILL)
        told_s = seconds_until(views, lambda view: view.state == State.UNAVAILABLE)
        server.stop()
        views = play(room, frames)
        with ThreadPoolExecutor(1) as pool:
            restart = pool.submit(server.start)
            seconds_until(views, lambda _: restart.done())
        back_s = seconds_until(views, lambda view: view.tracks)
    print(f"killed server: unavailable after {told_s:.2f} s; markers {back_s:.2f} s after ready")


def main() -> None:
    cv2.setNumThreads(0)
    frames = polyp_frames((1920, 1080))
    time_the_small_steps(frames)
    with serving_repository(None) as repository, TritonServer(repository) as server:
        for in_flight in (1, 2):
            measure_delay(server.address, frames, in_flight)
        measure_recovery(server, frames)


if __name__ == "__main__":
    main()
