"""The time and the memory of `polypwatch analyze`, on a video and on one ten times as long."""

import sys
import tempfile
import time
from fractions import Fraction
from pathlib import Path

import psutil

from polypwatch_app.hosting.runtime import serving_repository
from polypwatch_app.media.demo_clip import RATE, clip_frame
from polypwatch_app.media.writing import VideoWriter
from polypwatch_serving.triton.server import TritonServer


def main() -> None:
    frames = [clip_frame(index / 10) for index in range(40)]
    with (
        serving_repository(None) as repository,
        TritonServer(repository) as server,
        tempfile.TemporaryDirectory() as scratch,
    ):
        for count in (1, 2 * len(frames), 20 * len(frames)):  # one frame shows the start-up time
            clip = Path(scratch, f"{count}.mp4")
            with VideoWriter(clip, Fraction(RATE)) as writer:
                for index in range(count):
                    writer.write(frames[index % len(frames)], index / RATE)
            command = ["analyze", str(clip), "--out", scratch, "--server", server.address]
            start = time.monotonic()
            process = psutil.Popen([sys.executable, "-m", "polypwatch_app", *command])
            most = 0
            while process.poll() is None:
                most = max(most, process.memory_info().rss)
                time.sleep(0.1)
            if process.returncode:
                raise SystemExit("analyze failed")
            print(f"{count} frames: {time.monotonic() - start:.1f} s, at most {most / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
