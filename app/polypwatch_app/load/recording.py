"""The raw samples of a Locust run, whose own statistics are rounded and know nothing of drops."""

import csv
import json
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from polypwatch_app.load.figures import generator_warning, headline, summarise, timeline
from polypwatch_app.load.probes import memory_mb
from polypwatch_app.load.rooms import Sample

FORMAT_VERSION = 1
STEP_S = 10


class Recording:
    def __init__(self) -> None:
        self.samples: list[Sample] = []
        self.captured = 0
        """Counted by the cameras, to show that no frame went missing."""
        self._memory: list[dict[str, float]] = []
        self._started_s, self._cpu_s = time.monotonic(), time.process_time()
        self._workers_cores = 0.0
        self._done = threading.Event()

    def watch_memory(self, server: str) -> None:
        def watch() -> None:
            while used := memory_mb(server):
                self._memory.append({"at_s": time.monotonic() - self._started_s} | used)
                if self._done.wait(STEP_S):
                    break

        threading.Thread(target=watch, daemon=True).start()

    def hand_over(self) -> tuple[list[Sample], int, float]:
        """From a worker process: what is new, as the arguments of `take_over`."""
        news = self.samples, self.captured, self._cores()
        self.samples, self.captured = [], 0
        return news

    def take_over(self, samples: Sequence[Sequence[Any]], captured: int, cores: float) -> None:
        self.samples += map(Sample._make, samples)
        self.captured += captured
        if samples:
            self._workers_cores = max(self._workers_cores, cores)

    def write(self, out: Path, settings: dict[str, Any]) -> list[str]:
        """Returns the lines to print."""
        self._done.set()
        samples, budget_ms = sorted(self.samples), settings["budget_ms"]
        times = [sample.captured_s for sample in samples] or [0]
        figures = summarise(samples, max(times) - min(times) + 1 / settings["fps"], budget_ms)
        warning = generator_warning(figures, self._workers_cores or self._cores(), budget_ms)
        content = {
            "format_version": FORMAT_VERSION,
            **settings,
            **figures,
            "unaccounted": self.captured - len(samples),
            "warning": warning,
            "timeline": timeline(samples, STEP_S, budget_ms),
            "memory_mb": self._memory,
        }
        (out / "load.json").write_text(json.dumps(content, indent=1) + "\n")
        with (out / "samples.csv").open("w", newline="") as file:
            csv.writer(file).writerows([Sample._fields, *samples])
        return [headline(figures), *filter(None, [warning]), f"wrote {out / 'load.json'}"]

    def _cores(self) -> float:
        return (time.process_time() - self._cpu_s) / max(1, time.monotonic() - self._started_s)
