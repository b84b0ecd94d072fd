"""Read what `analyze` wrote."""

import json
from pathlib import Path

from polypwatch_app.media.reading import read_frames


def lines(out):
    return [json.loads(line) for line in (out / "frames.jsonl").read_text().splitlines()]


def report(stem):
    return json.loads(Path(f"{stem}.report.json").read_text())


def frame_count(video):
    return sum(1 for _ in read_frames(video))
