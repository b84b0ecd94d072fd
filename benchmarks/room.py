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
from safetensors.numpy import load_file

from polypwatch import Room, State, Track, View
from polypwatch.contract import Array
from polypwatch.screen import Screen
from polypwatch.wire import prepare
from polypwatch_app.overlay import draw_markers
from polypwatch_app.synthetic import CLEAN_UNTIL_S, RATE, clip_frame
from polypwatch_export.launch import serving_repository
from polypwatch_serving.server import TritonServer
from polypwatch_serving.uncertainty import SampledHead, diagnose
from polypwatch_serving.weights import DEFAULT_WEIGHTS, WeightsInfo, tensor_file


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


def main() -> None:
    cv2.setNumThreads(0)
    there = [cv2.resize(clip_frame(CLEAN_UNTIL_S + n / RATE), (1920, 1080)) for n in range(RATE)]
    polyp, canvas = there + there[-2:0:-1], there[0].copy()
    track = Track(1, (900, 400, 1400, 800), 0.9, "neoplastic", 0.9, 0, 0)
    print(f"draw a marker on 1080p: {milliseconds(lambda: draw_markers(canvas, [track])):.2f} ms")
    screen = Screen()
    client_ms = milliseconds(lambda: prepare(copy := there[0].copy(), screen.look(copy).picture))
    print(f"copy, find, crop and encode 1080p: {client_ms:.1f} ms")
    info = WeightsInfo.load(DEFAULT_WEIGHTS)
    tensors = load_file(tensor_file(DEFAULT_WEIGHTS, "classifier"))
    head = SampledHead({name: tensor.astype(np.float32) for name, tensor in tensors.items()})
    features = np.ones(info.features, np.float32)
    sampling_ms = milliseconds(lambda: diagnose(head.sample(features), info.calibration))
    print(f"sample, calibrate and reject one polyp: {sampling_ms:.2f} ms")

    with serving_repository(None) as repository, TritonServer(repository) as server:
        for in_flight in (1, 2):
            with Room(server.address, max_in_flight=in_flight) as room:
                alerts = []
                for _ in range(5):
                    time.sleep(0.5)
                    room.reset()
                    alerts.append(seconds_until(play(room, polyp), lambda view: view.tracks))
                psutil.cpu_times_percent()
                views = list(itertools.islice(play(room, polyp), 60 * RATE))[2 * RATE :]
                stolen = psutil.cpu_times_percent().steal
            delays = [view.delay_ms or np.inf for view in views]
            p50, p99 = np.percentile(delays, [50, 99], method="higher")
            fps = np.mean([view.analysed_fps for view in views])
            print(
                f"{in_flight} in flight: first alert {1000 * np.median(alerts):.0f} ms, "
                f"marker delay p50 {p50:.0f} and p99 {p99:.0f} ms, {fps:.1f} fps; "
                f"other virtual machines took {stolen:.0f}% of the cores"
            )
        with Room(server.address) as room:
            seconds_until(live := play(room, polyp), lambda view: view.tracks)
            assert server.process
            processes = psutil.Process(server.process.pid).children(recursive=True)
            print(f"server memory: {sum(p.memory_full_info().pss for p in processes) / 1e6:.0f} MB")
            os.kill(processes[0].pid, signal.SIGKILL)
            told_s = seconds_until(live, lambda view: view.state == State.UNAVAILABLE)
            server.stop()
            with ThreadPoolExecutor(1) as pool:
                restart = pool.submit(server.start)
                seconds_until(live := play(room, polyp), lambda _: restart.done())
            back_s = seconds_until(live, lambda view: view.tracks)
        print(
            f"killed server: unavailable after {told_s:.2f} s; markers {back_s:.2f} s after ready"
        )


if __name__ == "__main__":
    main()
