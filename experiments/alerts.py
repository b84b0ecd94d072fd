"""Alerts with and without tracking, on the six clips and on the held-out polyp-free sequences.

Without tracking, the gates are never passed by force, and each run of frames with a box is one
alert. DATA must be the public folder. Rows marked `test` are for reports, never for choosing.
"""

import itertools
import sys
from collections.abc import Iterable
from pathlib import Path

from experiments.common import data, print_row
from polypwatch import Client
from polypwatch.screen import Screen
from polypwatch.tracking import Tracker
from polypwatch_app.video.frames import TimedFrame
from polypwatch_app.video.reading import VideoFile
from polypwatch_export.freshness import ensure_repository
from polypwatch_serving.server import TritonServer
from polypwatch_serving.stills import read_image
from polypwatch_serving.weights import DEFAULT_WEIGHTS

COLUMNS = ("First alert, ms", "Frames marked", "Alerts")


def measure(client: Client, frames: Iterable[TimedFrame]) -> list[str]:
    screen, tracker = Screen(), Tracker()
    times, boxed, tracked = [], [], []
    labels: dict[int, str] = {}
    for image, time_s in frames:
        look = screen.look(image)
        result = client.analyze(
            image, picture=look.picture, force_detect=tracker.force_detect(time_s)
        )
        tracker.update(result, time_s, look.frozen)
        times.append(time_s)
        boxed.append(bool(result.polyps) and result.gate is None)
        tracked.append(bool(tracks := tracker.tracks(time_s)))
        labels |= {track.id: track.label or "abstains" for track in tracks}

    def cells(marked: list[bool], alerts: int) -> list[str]:
        first = f"{1000 * times[marked.index(True)]:.0f}" if any(marked) else "none"
        return [first, f"{sum(marked)}/{len(marked)}", str(alerts)]

    runs = sum(marked for marked, _ in itertools.groupby(boxed))
    return [*cells(boxed, runs), *cells(tracked, len(labels)), ", ".join(labels.values())]


def main() -> None:
    negatives = [
        f for f in data().frames if f.source == "polypgen-negatives" and f.split != "train"
    ]
    with (
        TritonServer(ensure_repository(DEFAULT_WEIGHTS)) as server,
        Client(server.address) as client,
    ):
        print_row("Video", *COLUMNS, *(f"{name}, tracked" for name in COLUMNS), "Diagnoses")
        for path in sorted(Path(sys.argv[1], "videos").glob("*.mp4")):
            with VideoFile(path) as video:
                print_row(path.stem, *measure(client, video))
        sequences = itertools.groupby(negatives, lambda f: f"{f.file.parent.name}, {f.split}")
        for name, frames in sequences:
            # These are not full rate, and their true spacing is unknown.
            timed = (TimedFrame(read_image(f.file), index / 25) for index, f in enumerate(frames))
            print_row(name, *measure(client, timed))


if __name__ == "__main__":
    main()
