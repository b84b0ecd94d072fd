"""Search for the most rooms, or else the highest frame rate, that a server holds."""

import math
import multiprocessing
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from polypwatch_app.load.metrics import generator_warning, headline, summarise
from polypwatch_app.load.probes import read_counters, stage_metrics
from polypwatch_app.load.rooms import Load, Sample, SimulatedRoom
from polypwatch_serving.progress import console

Trial = dict[str, Any]
_ROOMS_PER_PROCESS = 4  # more would wait for the interpreter's lock, and not for the server


@dataclass(frozen=True)
class Goal:
    fps: int
    budget_ms: float
    on_time: float
    max_rooms: int


def find_capacity(goal: Goal, run: Callable[[int, int], Trial]) -> dict[str, Any]:
    """`run` tries so many rooms at a frame rate."""
    trials = []

    def holds(rooms: int, fps: int) -> bool:
        trial = run(rooms, fps) | {"rooms": rooms, "fps": fps}
        trial["holds"] = trial["on_time"] >= goal.on_time
        trials.append(trial)
        console.print(f"{rooms} at {fps} fps: {headline(trial)}")
        return bool(trial["holds"])

    rooms = _largest(lambda rooms: holds(rooms, goal.fps), goal.max_rooms)
    fps = goal.fps if rooms else _largest(lambda fps: holds(1, fps), goal.fps - 1)
    # The generator matters only where it may have caused a miss.
    warnings = [
        f"With {trial['rooms']} at {trial['fps']} fps, {trial['warning']}."
        for trial in trials
        if trial["warning"] and not trial["holds"]
    ]
    return {"rooms": rooms, "fps": fps, "warnings": warnings, "trials": trials}


def _largest(holds: Callable[[int], bool], most: int) -> int:
    """The largest of 1 to `most` that holds, or 0. It doubles, then bisects."""
    good = 0
    bad = most + 1
    while bad - good > 1:
        tried = min(max(1, 2 * good), most) if bad > most else (good + bad) // 2
        if holds(tried):
            good = tried
        else:
            bad = tried
    return good


@dataclass(frozen=True)
class Trials:
    """Runs a load at various sizes. `metrics` is the address of the server's own."""

    load: Load
    metrics: str | None
    seconds: float
    budget_ms: float

    def run(self, rooms: int, fps: int) -> Trial:
        load = replace(self.load, fps=fps)
        count = math.ceil(rooms / _ROOMS_PER_PROCESS)
        before = read_counters(self.metrics) if self.metrics else None
        spawn = multiprocessing.get_context("spawn")  # gRPC does not survive a fork
        with spawn.Manager() as manager, ProcessPoolExecutor(count, spawn) as pool:
            start = manager.Barrier(count)
            cancel = manager.Event()
            play = partial(_play, load, self.seconds, start, cancel)
            try:
                played = list(pool.map(play, (range(n, rooms, count) for n in range(count))))
            finally:  # or a terminated command would load the server until its trial ends
                start.abort()
                cancel.set()
        samples = [sample for part, _ in played for sample in part]
        summary = summarise(samples, self.seconds, self.budget_ms)
        cores = max(cpu_s for _, cpu_s in played) / self.seconds
        summary["warning"] = generator_warning(summary, cores, self.budget_ms)
        summary["stages"] = {}
        if self.metrics and before is not None:
            summary["stages"] = stage_metrics(read_counters(self.metrics) - before)
        return summary


def _play(
    load: Load, seconds: float, start: threading.Barrier, cancel: threading.Event, numbers: range
) -> tuple[list[Sample], float]:
    """One process's rooms: their samples, and the CPU time that they took."""
    samples: list[Sample] = []
    stop = threading.Event()
    start.wait()
    cpu_s = time.process_time()
    with ThreadPoolExecutor(len(numbers)) as pool:
        try:
            rooms = (SimulatedRoom(load, number, samples.append) for number in numbers)
            playing = [pool.submit(room.play, stop) for room in rooms]
            cancel.wait(seconds)
        finally:
            stop.set()
    for room in playing:
        room.result()
    return samples, time.process_time() - cpu_s
