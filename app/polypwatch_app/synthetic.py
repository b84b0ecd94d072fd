"""Render a synthetic colonoscopy: a blurred stretch, a clean stretch, then a polyp.

It shows that the pipeline runs, and nothing about accuracy. `python -m polypwatch_app.synthetic
FILE` writes the clip.
"""

import sys
from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from polypwatch.contract import XYXY, Array
from polypwatch.picture import Rect
from polypwatch_app.overlay import draw_text
from polypwatch_app.video.writing import VideoWriter

RATE = 25
BLURRED_UNTIL_S, CLEAN_UNTIL_S, LENGTH_S = 1.0, 2.6, 5.6
SCREEN = (768, 480)
PICTURE = Rect(208, 8, 544, 464)
_TEXTURE = 512


class Bump(NamedTuple):
    """A polyp: its centre and radius in the picture's pixels."""

    x: float
    y: float
    radius: float

    @property
    def xyxy(self) -> XYXY:
        """On the screen."""
        x, y = self.x + PICTURE.x, self.y + PICTURE.y
        return x - self.radius, y - self.radius, x + self.radius, y + self.radius


def polyps_at(time_s: float) -> list[Bump]:
    if (since := time_s - CLEAN_UNTIL_S) < -1e-6:
        return []
    return [Bump(340 + 14 * since + 8 * np.sin(3 * since), 270 + 12 * since, 48 + 9 * since)]


def clip_frame(time_s: float) -> Array:
    return render(time_s, polyps_at(time_s), blur=9 if time_s < BLURRED_UNTIL_S else 0)


def render(time_s: float, polyps: Sequence[Bump] = (), blur: float = 0) -> Array:
    """The screen, with the scope `time_s` into a folded tube."""
    y, x = np.indices((PICTURE.height, PICTURE.width), np.float32)
    picture = _wall(x, y, time_s)
    for polyp in polyps:
        picture = _add_polyp(picture, x, y, polyp)
    picture = cv2.GaussianBlur(picture, (0, 0), blur or 0.6)
    corner = np.minimum(x, PICTURE.width - x) + np.minimum(y, PICTURE.height - y) < 80
    picture[corner] = 0
    screen = np.zeros((SCREEN[1], SCREEN[0], 3), np.uint8)
    PICTURE.crop(screen)[:] = np.clip(picture, 0, 255)
    draw_text(screen, "SYNTHETIC", 14, 20, 26)
    draw_text(screen, "not a patient", 14, 62, 18)
    return screen


@cache
def _noise(cells: int) -> Array:
    """Smooth noise that tiles."""
    coarse = np.tile(np.random.default_rng(cells).normal(size=(cells, cells)), (3, 3))
    fine = cv2.resize(coarse.astype(np.float32), (3 * _TEXTURE,) * 2, interpolation=cv2.INTER_CUBIC)
    return fine[_TEXTURE:-_TEXTURE, _TEXTURE:-_TEXTURE].copy()


@cache
def _vessels() -> Array:
    """Wandering lines that tile."""
    rng, lines = np.random.default_rng(0), np.zeros((2 * _TEXTURE,) * 2, np.uint8)
    for _ in range(160):
        heading = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.25, 30).cumsum()
        path = 5 * np.c_[np.cos(heading), np.sin(heading)].cumsum(axis=0)
        points = (path + rng.uniform(150, 150 + _TEXTURE, 2)).astype(np.int32)
        cv2.polylines(lines, [points], False, [rng.uniform(60, 140)], 1, cv2.LINE_AA)
    tile = lines.reshape(2, _TEXTURE, 2, _TEXTURE).max(axis=(0, 2))
    return np.asarray(tile / 255, np.float32)


def _look_up(texture: Array, u: Array, v: Array) -> Array:
    u, v = (np.asarray(axis * _TEXTURE, np.float32) for axis in (u, v))
    return cv2.remap(texture, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)


def _sample(cells: int, u: Array, v: Array) -> Array:
    return _look_up(_noise(cells), u, v)


def _wall(x: Array, y: Array, time_s: float) -> Array:
    across, down = x - 190 - 16 * np.sin(1.3 * time_s), y - 160 - 12 * np.cos(time_s)
    angle = np.arctan2(down, across)
    radius = np.hypot(across, down) * (1 + 0.07 * np.cos(3 * angle)) + 6
    around, along = angle / np.pi, -0.3 * np.log(radius) + 0.06 * time_s
    fold = (7 * along + 0.1 * _sample(3, around, along)) % 1
    relief = 0.72 + 0.34 * np.minimum(fold / 0.93, (1 - fold) / 0.07) ** 2
    light = (1 - np.exp(-((radius / 120) ** 1.5))) * relief
    vessels = _look_up(_vessels(), around, along)
    colour = np.array([118, 146, 232], np.float32) - vessels[..., None] * np.array([70, 85, 45])
    wet = np.clip(_sample(90, around, along) + 2.2 * (relief - 1) - 2.0, 0, 1) * 900
    return np.asarray((colour + wet[..., None]) * light[..., None], np.float32)


def _add_polyp(wall: Array, x: Array, y: Array, polyp: Bump) -> Array:
    u, v = (x - polyp.x) / polyp.radius, (y - polyp.y) / polyp.radius
    spread = np.hypot(u, v) * (1 + 0.035 * _sample(4, u / 4, v / 4))
    height = np.sqrt(np.clip(1 - spread**2, 0, 1))
    shadow = 1 - 0.55 * np.exp(-((np.maximum(np.hypot(u + 0.08, v + 0.08) - 0.95, 0) / 0.16) ** 2))
    pits = 1 + 0.035 * _sample(60, u / 3, v / 3) + 0.03 * _sample(12, u / 3, v / 3)
    light = (0.58 + 0.45 * height + 0.1 * (u + v)) * pits
    glint = np.exp(-((u - 0.15) ** 2 + (v - 0.1) ** 2) / 0.05) + 0.22 * _sample(40, u / 3, v / 3)
    dome = light[..., None] * (100, 118, 228) + np.clip(glint - 0.7, 0, 1)[..., None] * 1200
    cover = np.clip((1 - spread) * polyp.radius / 3, 0, 1)[..., None]
    return np.asarray(cover * dome + (1 - cover) * wall * shadow[..., None], np.float32)


def write_clip(path: Path) -> None:
    with VideoWriter(path, Fraction(RATE), crf=16) as writer:
        for frame in range(round(LENGTH_S * RATE)):
            writer.write(clip_frame(frame / RATE), frame / RATE)


if __name__ == "__main__":
    write_clip(Path(sys.argv[1]))
