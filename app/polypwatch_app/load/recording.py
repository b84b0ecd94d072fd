"""The raw samples of a Locust run, whose own statistics are rounded and know nothing of drops."""

import csv
import json
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from polypwatch_app.load.metrics import generator_warning, headline, summarise, timeline
from polypwatch_app.load.probes import memory_mb
from polypwatch_app.load.rooms import Sample
from polypwatch_serving.files.whole import write_text, writing

FORMAT_VERSION = 1
STEP_S = 10


class Recording:
    def __init__(self) -> None:
        self.samples: list[Sample] = []
        self.captured = 0
        """Counted by the cameras, to show that no frame went missing."""
        self._memory: list[dict[str, float]] = []
        self._started_s = time.monotonic()
        self._cpu_s = time.process_time()
        self._workers_cores = 0.0
        self._done = threading.Event()

    def watch_memory(self, server: str) -> None:
        def watch() -> None:
            for used in iter(lambda: memory_mb(server), None):
                self._memory.append({"at_s": time.monotonic() - self._started_s} | used)
                if self._done.wait(STEP_S):
                    break

        threading.Thread(target=watch, daemon=True).start()

    def hand_over(self) -> tuple[list[Sample], int, float]:
        """From a worker process: what is new, as the arguments of `take_over`."""
        news = self.samples, self.captured, self._cores()
        self.samples = []
        self.captured = 0
        return news

    def take_over(self, samples: Sequence[Sequence[Any]], captured: int, cores: float) -> None:
        self.samples += map(Sample._make, samples)
        self.captured += captured
        if samples:
            self._workers_cores = max(self._workers_cores, cores)

    def write(self, out: Path, settings: dict[str, Any]) -> list[str]:
        """Returns the lines to print."""
        self._done.set()
        samples = sorted(self.samples)
        budget_ms = settings["budget_ms"]
        times = [sample.captured_s for sample in samples] or [0]
        summary = summarise(samples, max(times) - min(times) + 1 / settings["fps"], budget_ms)
        warning = generator_warning(summary, self._workers_cores or self._cores(), budget_ms)
        content = {
            "format_version": FORMAT_VERSION,
            **settings,
            **summary,
            "unaccounted": self.captured - len(samples),
            "warning": warning,
            "timeline": timeline(samples, STEP_S, budget_ms),
            "memory_mb": self._memory,
        }
        write_text(out / "load.json", json.dumps(content, indent=1) + "\n")
        with writing(out / "samples.csv") as draft, draft.open("w", newline="") as file:
            csv.writer(file).writerows([Sample._fields, *samples])
        return [headline(summary), *filter(None, [warning]), f"wrote {out / 'load.json'}"]

    def _cores(self) -> float:
        return (time.process_time() - self._cpu_s) / max(1, time.monotonic() - self._started_s)
