"""Every interface, on a small and a ten times larger input, beside its unavoidable part.

    python -m benchmarks.interfaces [NAME...]

A NAME chooses the rows that start with it. The unavoidable part of analysing frames is their
number over the rate that a bare caller gets from the same server.
"""

import asyncio
import io
import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import cv2
import psutil
from PIL import Image

from benchmarks.caller import Callers
from benchmarks.footage import polyp_frames, write_video
from polypwatch import AsyncClient, Client, Room
from polypwatch.contract import Array
from polypwatch.wire import prepare
from polypwatch_app.hosting.runtime import serving_repository
from polypwatch_app.media.demo_clip import RATE
from polypwatch_app.media.reading import read_frames
from polypwatch_serving.triton.server import TritonServer
from polypwatch_training.data.manifest import Box, Frame, Manifest

SIZES = {"576p": (720, 576), "1080p": (1920, 1080), "4K": (3840, 2160)}
ROOMS = 8
frames_of = cache(polyp_frames)


class Timing(NamedTuple):
    taken_s: float
    unavoidable_s: float


def timed(work: Callable[[], object]) -> float:
    start_s = time.monotonic()
    work()
    return time.monotonic() - start_s


def start(*arguments: object) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "polypwatch_app", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def run(*arguments: object) -> float:
    """The seconds that a command takes."""
    start_s = time.monotonic()
    if start(*arguments).wait():
        raise SystemExit(f"polypwatch {arguments[0]} failed")
    return time.monotonic() - start_s


class Interfaces:
    """Each public method times one interface on `count` frames, in a folder of its own."""

    def __init__(self, server: TritonServer) -> None:
        self.server = server
        self.frames = frames_of(SIZES["1080p"])
        requests = [prepare(frame).tensors() for frame in self.frames]
        with Callers() as callers:
            self.in_turn_s = 1 / callers.rate(server.address, requests, in_flight=1, seconds=4)
            self.served_s = 1 / callers.rate(server.address, requests, in_flight=8, seconds=4)

    def client(self, count: int, _: Path) -> Timing:
        with Client(self.server.address) as client:
            taken_s = timed(lambda: list(map(client.analyze, self._cycle(count))))
        return Timing(taken_s, count * self.in_turn_s)

    def async_client(self, count: int, _: Path) -> Timing:
        async def ask() -> None:
            frames = iter(self._cycle(count))
            async with AsyncClient(self.server.address) as client:

                async def keep_asking() -> None:
                    for frame in frames:
                        await client.analyze(frame)

                await asyncio.gather(*(keep_asking() for _ in range(8)))

        return Timing(timed(lambda: asyncio.run(ask())), count * self.served_s)

    def room(self, count: int, _: Path) -> Timing:
        """Until so many frames of a camera at 60 frames a second are analysed."""
        with Room(self.server.address) as room:
            start_s = time.monotonic()
            for index, frame in enumerate(itertools.cycle(self.frames)):
                time.sleep(max(0, start_s + index / 60 - time.monotonic()))
                room.submit(frame)
                if room.counts.analysed >= count:
                    break
            return Timing(time.monotonic() - start_s, count * max(self.served_s, 1 / 60))

    def stills(self, count: int, folder: Path) -> Timing:
        self._write_stills(count, folder / "stills")
        return Timing(self._analyze(folder / "stills", folder), count * self.served_s)

    def video(self, size: str, options: list[str], count: int, folder: Path) -> Timing:
        video = write_video(folder / "video.mp4", frames_of(SIZES[size]), count)
        return Timing(self._analyze(video, folder, *options), count * self.served_s)

    def watch(self, count: int, folder: Path) -> Timing:
        """CPU time for so many 576p frames in each of eight rooms, beside that of decoding them."""
        video = write_video(folder / "video.mp4", frames_of(SIZES["576p"]), 4 * RATE)
        rooms = (f'[[room]]\nname = "{number}"\nsource = "video.mp4"\n' for number in range(ROOMS))
        (folder / "suite.toml").write_text("".join(rooms))
        options = "--server", self.server.address, "--port=0", "--out", folder / "reports"
        process = start("watch", folder / "suite.toml", *options)
        time.sleep(3)  # its start is not counted
        before_s = sum(psutil.Process(process.pid).cpu_times()[:2])
        time.sleep(count / RATE)
        spent_s = sum(psutil.Process(process.pid).cpu_times()[:2]) - before_s
        process.terminate()
        process.wait()
        decoding_s = timed(lambda: sum(1 for _ in read_frames(video))) / (4 * RATE)
        return Timing(spent_s, ROOMS * count * decoding_s)

    def data_import(self, count: int, folder: Path) -> Timing:
        """Beside reading each file, and each image's header."""
        stills = self._write_stills(count, folder / "site/images", SIZES["576p"])
        (folder / "site/labels").mkdir()
        (folder / "site/classes.txt").write_text("polyp\n")
        for still in stills:
            (folder / "site/labels" / f"{still.stem}.txt").write_text("0 0.7 0.6 0.15 0.2\n")
        taken_s = run("data", "import", "yolo", folder / "site", "--out", folder / "m.json")

        def read_headers() -> None:
            for still in stills:
                Image.open(io.BytesIO(still.read_bytes())).close()

        return Timing(taken_s, timed(read_headers))

    def evaluate(self, count: int, folder: Path) -> Timing:
        box = Box(xyxy=(460, 270, 570, 400), label="neoplastic")
        frames = (
            Frame(file=still, source="site", group=still.stem, split="test", boxes=(box,))
            for still in self._write_stills(count, folder, SIZES["576p"])
        )
        Manifest(frames=tuple(frames)).save(folder / "m.json")
        taken_s = run("evaluate", "--data", folder / "m.json", "--out", folder / "report")
        return Timing(taken_s, count * self.served_s)

    def warm_start(self, count: int, folder: Path) -> Timing:
        """`analyze` with a server of its own, beside Triton's start and the frames."""
        self._write_stills(count, folder / "stills")
        taken_s = run("analyze", folder / "stills", "--out", folder / "out")
        with ExitStack() as servers:
            starting_s = timed(lambda: servers.enter_context(TritonServer(self.server.repository)))
        return Timing(taken_s, starting_s + count * self.served_s)

    def _cycle(self, count: int) -> list[Array]:
        return list(itertools.islice(itertools.cycle(self.frames), count))

    def _write_stills(
        self, count: int, folder: Path, size: tuple[int, int] = SIZES["1080p"]
    ) -> list[Path]:
        folder.mkdir(parents=True, exist_ok=True)
        stills = [folder / f"{index:05}.jpg" for index in range(count)]
        for still, frame in zip(stills, itertools.cycle(frames_of(size))):
            cv2.imwrite(str(still), frame)
        return stills

    def _analyze(self, source: Path, folder: Path, *options: str) -> float:
        return run(
            "analyze", source, "--out", folder / "out", "--server", self.server.address, *options
        )


def main(*chosen: str) -> None:
    with serving_repository(None) as repository, TritonServer(repository) as server:
        each = Interfaces(server)
        print(
            f"Served: {1 / each.served_s:.1f} frames a second, and {1 / each.in_turn_s:.1f} in turn"
        )
        rows: dict[str, tuple[int, Callable[[int, Path], Timing]]] = {
            "Client": (20, each.client),
            "AsyncClient": (20, each.async_client),
            "Room": (20, each.room),
            "analyze, stills": (20, each.stills),
            "analyze, 576p": (30, partial(each.video, "576p", [])),
            "analyze, 1080p": (30, partial(each.video, "1080p", [])),
            "analyze, 1080p, --no-annotate": (30, partial(each.video, "1080p", ["--no-annotate"])),
            "analyze, 4K": (10, partial(each.video, "4K", [])),
            "watch, CPU time": (25, each.watch),
            "data import": (100, each.data_import),
            "evaluate": (20, each.evaluate),
            "warm start": (1, each.warm_start),
        }
        print(
            "| Interface | Frames | Seconds | Unavoidable | For ten times as many | Unavoidable |"
        )
        for name, (count, measure) in rows.items():
            if chosen and not name.startswith(chosen):
                continue
            seconds: list[float] = []
            for frames in (count, 10 * count):
                with tempfile.TemporaryDirectory() as folder:
                    seconds += measure(frames, Path(folder))
            print(f"| {name} | {count} |", " | ".join(f"{s:.2f}" for s in seconds), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
