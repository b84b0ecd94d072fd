"""The frames that simulated rooms send, sorted by whether the server finds a polyp in them."""

import itertools
import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from polypwatch import BadInputError, Client
from polypwatch.contract import Array
from polypwatch_app.analysis.inputs import find_inputs
from polypwatch_app.media import demo_clip
from polypwatch_app.media.reading import read_frames
from polypwatch_serving.files.stills import read_image
from polypwatch_serving.progress import console

_KEPT = 40  # of each kind, since they are held in memory
_SEARCHED = 400
_VIDEO_STRIDE = 5
_CYCLE_S = 10


class Footage(NamedTuple):
    polyps: list[Array]
    others: list[Array]
    polyp_share: float

    def frame(self, index: int, time_s: float, phase: float) -> Array:
        """Polyps come in one stretch of each cycle, as they do in a procedure."""
        shows_polyp = (time_s / _CYCLE_S + phase) % 1 < self.polyp_share
        frames = self.polyps if shows_polyp else self.others
        return frames[(index + int(phase * len(frames))) % len(frames)]


def load_footage(client: Client, paths: Sequence[Path], polyp_share: float) -> Footage:
    """From videos, images and folders, or with no paths from the synthetic clip."""
    console.print("Sorting frames by what the server finds in them")
    polyps: list[Array] = []
    others: list[Array] = []
    needed = {"shows a polyp": polyps} | ({"is polyp-free": others} if polyp_share < 1 else {})
    for frame in itertools.islice(_from_files(paths) if paths else _synthetic(), _SEARCHED):
        kind = polyps if client.analyze(frame).polyps else others
        if len(kind) < _KEPT:
            kind.append(frame)
        if all(len(frames) == _KEPT for frames in needed.values()):
            break
    for description, frames in needed.items():
        if not frames:
            raise BadInputError(
                f"this scenario needs a frame that {description}, and the server finds none among "
                f"the first {_SEARCHED} taken from {', '.join(map(str, paths)) or 'the clip'}"
            )
    return Footage(polyps, others, polyp_share)


def _from_files(paths: Sequence[Path]) -> Iterator[Array]:
    inputs, problems = find_inputs(paths)
    if problems:
        raise BadInputError("\n".join(problems))
    random.Random(0).shuffle(inputs)
    for source in inputs:
        if source.is_image:
            yield read_image(source.path)
        else:
            yield from itertools.islice(read_frames(source.path), 0, None, _VIDEO_STRIDE)


def _synthetic() -> Iterator[Array]:
    frames = range(0, round(demo_clip.LENGTH_S * demo_clip.RATE), _VIDEO_STRIDE)
    return (demo_clip.clip_frame(frame / demo_clip.RATE) for frame in frames)
