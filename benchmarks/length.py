"""The time and the memory of `polypwatch analyze`, on a video and on one ten times as long."""

import sys
import tempfile
import time
from fractions import Fraction
from pathlib import Path

import psutil

from polypwatch_app.synthetic import RATE, clip_frame
from polypwatch_app.video.writing import VideoWriter
from polypwatch_export.launch import serving_repository
from polypwatch_serving.server import TritonServer


def main() -> None:
    frames = [clip_frame(index / 10) for index in range(40)]
    with (
        serving_repository(None) as repository,
        TritonServer(repository) as server,
        tempfile.TemporaryDirectory() as scratch,
    ):
        for count in (1, 2 * len(frames), 20 * len(frames)):  # one frame shows the start-up time
            with VideoWriter(clip := Path(scratch, "clip.mp4"), Fraction(RATE)) as writer:
                for index in range(count):
                    writer.write(frames[index % len(frames)], index / RATE)
            command = ["analyze", str(clip), "--out", scratch, "--server", server.address]
            start = time.monotonic()
            process, most = psutil.Popen([sys.executable, "-m", "polypwatch_app", *command]), 0
            while process.poll() is None:
                most = max(most, process.memory_info().rss)
                time.sleep(0.1)
            if process.returncode:
                raise SystemExit("analyze failed")
            print(f"{count} frames: {time.monotonic() - start:.1f} s, at most {most / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
