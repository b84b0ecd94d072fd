"""The lines of `frames.jsonl`."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from polypwatch import Polyp, Track
from polypwatch.live.loop import Answer
from polypwatch_serving.files.whole import writing

FORMAT_VERSION = 1
# The key comes last in a line, so that a large file can be sorted out without parsing it.
_OUTPUT_NAME = re.compile(rb'"output": ("(?:[^"\\]|\\.)*")}\s*$')


def frame_line(
    source: Path, output: str, index: int, answer: Answer, tracks: Sequence[Track]
) -> dict[str, Any]:
    result = answer.result
    return {
        "source": source.as_posix(),
        "frame": index,
        "time_s": round(answer.capture.time_s, 4),
        "status": result.status,
        "polyps": [_box(polyp) | {"entropy": round(polyp.entropy, 4)} for polyp in result.polyps],
        "tracks": [{"id": t.id} | _box(t) | {"merged_ids": t.merged_ids} for t in tracks],
        "gate": result.gate,
        "outside": result.outside,
        "forced": answer.request.force_detect,
        "frozen": answer.capture.screen.repeated,
        "picture": result.picture,
        "model_version": result.model_version,
        "format_version": FORMAT_VERSION,
        "output": output,
    }


def count_lines(path: Path) -> Counter[str | None]:
    """How many lines the file has for each output name."""
    with path.open("rb") as file:
        return Counter(map(_output_name, file))


def find_lines(path: Path) -> dict[str | None, int]:
    """The byte at which the lines of each output name begin. They stand together."""
    starts: dict[str | None, int] = {}
    position = 0
    with path.open("rb") as file:
        for line in file:
            starts.setdefault(_output_name(line), position)
            position += len(line)
    return starts


def read_lines_at(path: Path, start: int) -> Iterator[dict[str, Any]]:
    """The lines of the output name that begins there."""
    with path.open("rb") as file:
        file.seek(start)
        _, lines = next(itertools.groupby(file, _output_name))
        yield from map(json.loads, lines)


def drop_lines(path: Path, outputs: Collection[str]) -> None:
    with writing(path) as draft, path.open("rb") as old, draft.open("wb") as new:
        new.writelines(line for line in old if _output_name(line) not in outputs)


def _output_name(line: bytes) -> str | None:
    match = _OUTPUT_NAME.search(line)
    return json.loads(match[1]) if match else None


def _box(found: Polyp | Track) -> dict[str, Any]:
    return {
        "xyxy": [round(value, 1) for value in found.xyxy],
        "score": round(found.score, 4),
        "label": found.label,
        "confidence": found.confidence and round(found.confidence, 4),
    }
