"""Synthetic footage for the benchmarks. Every frame shows a polyp, so every network runs."""

import itertools
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

import cv2

from polypwatch.contract import Array
from polypwatch_app.media.demo_clip import CLEAN_UNTIL_S, RATE, clip_frame
from polypwatch_app.media.writing import VideoWriter


def polyp_frames(size: tuple[int, int]) -> list[Array]:
    """A second of the demo clip and the same backwards, which can be repeated without a cut."""
    there = [cv2.resize(clip_frame(CLEAN_UNTIL_S + index / RATE), size) for index in range(RATE)]
    return there + there[-2:0:-1]


def write_video(path: Path, frames: Sequence[Array], count: int) -> Path:
    with VideoWriter(path, Fraction(RATE)) as writer:
        for index, frame in zip(range(count), itertools.cycle(frames)):
            writer.write(frame, index / RATE)
    return path
