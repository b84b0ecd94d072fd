"""A live room's on-time frames: alone, and beside callers that each would fill the server.

python -m benchmarks.priority [FRAMES_A_SECOND]
"""

import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks.caller import Callers
from benchmarks.footage import polyp_frames, write_video
from polypwatch import Outcome, Room
from polypwatch.contract import Array
from polypwatch.wire import prepare
from polypwatch_app.hosting.runtime import serving_repository
from polypwatch_serving.triton.server import TritonServer

SECONDS = 20
BUDGET_MS = 120
HEAD_START_S = 5


def watch(title: str, address: str, frames: list[Array], fps: float) -> None:
    delays_ms = []

    def note(outcome: Outcome) -> None:
        if outcome.kind == "analysed":
            delays_ms.append(1000 * (time.monotonic() - outcome.captured_s))

    count = round(SECONDS * fps)
    with Room(address, on_outcome=note) as room:
        room.is_ready()
        start_s = time.monotonic()
        for index, frame in zip(range(count), itertools.cycle(frames)):
            time.sleep(max(0, start_s + index / fps - time.monotonic()))
            room.submit(frame)
    on_time = np.count_nonzero(np.array(delays_ms) <= BUDGET_MS)
    print(
        f"| {title} | {on_time} of {count} | {np.median(delays_ms or [np.inf]):.0f} ms |",
        flush=True,
    )


@contextmanager
def analyzing(address: str, video: Path) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as out:
        command = ["polypwatch_app", "analyze", str(video), "--server", address, "--out", out]
        with subprocess.Popen([sys.executable, "-m", *command, "--no-annotate"]) as process:
            try:
                yield
                assert process.poll() is None, "analyze ended before the room did"
            finally:
                process.terminate()


def main() -> None:
    fps = float(sys.argv[1]) if sys.argv[1:] else 10
    frames = polyp_frames((768, 480))
    with (
        serving_repository(None) as repository,
        TritonServer(repository) as server,
        tempfile.TemporaryDirectory() as scratch,
        Callers() as callers,
        ThreadPoolExecutor() as pool,
    ):
        video = write_video(Path(scratch, "long.mp4"), frames, count=1500)
        print(f"| A room at {fps:g} frames a second | Within {BUDGET_MS} ms | Median delay |")
        watch("Alone", server.address, frames, fps)
        with analyzing(server.address, video):
            request = prepare(frames[0]).tensors()
            plain = pool.submit(callers.rate, server.address, [request], 16, SECONDS + HEAD_START_S)
            time.sleep(HEAD_START_S)
            watch("Beside `analyze` and a plain caller", server.address, frames, fps)
        print(f"The plain caller got {plain.result():.0f} answers a second.")


if __name__ == "__main__":
    main()
