"""Render a synthetic colon: a folded tube with vessels, and polyps on its wall.

Its pictures hold no patient, so they can travel with the code: parity checks need frames in which
the detector finds something, and the demo needs a clip.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from polypwatch.contract import Array

WIDTH = 544
HEIGHT = 464
_CORNER = 80  # px that the octagonal mask cuts off each corner
_TEXTURE = 512  # the side of a tile
_MUCOSA = np.array([118, 146, 232], np.float32)  # BGR, as are the next two
_VESSEL_SHADE = np.array([70, 85, 45])
_POLYP = (100, 118, 228)


class Bump(NamedTuple):
    """A polyp: its centre and radius in the picture's pixels."""

    x: float
    y: float
    radius: float


def render(time_s: float, polyps: Sequence[Bump] = (), blur: float = 0) -> Array:
    """The BGR picture of a scope that is `time_s` into the tube, and `blur` px out of focus."""
    y, x = np.indices((HEIGHT, WIDTH), np.float32)
    picture = _wall(x, y, time_s)
    for polyp in polyps:
        picture = _add_polyp(picture, x, y, polyp)
    picture = cv2.GaussianBlur(picture, (0, 0), blur or 0.6)
    from_corner = np.minimum(x, WIDTH - x) + np.minimum(y, HEIGHT - y)
    picture[from_corner < _CORNER] = 0
    return np.asarray(np.clip(picture, 0, 255), np.uint8)


def _wall(x: Array, y: Array, time_s: float) -> Array:
    # Polar coordinates about the wandering lumen give each pixel its place on the tube.
    across = x - 190 - 16 * np.sin(1.3 * time_s)
    down = y - 160 - 12 * np.cos(time_s)
    angle = np.arctan2(down, across)
    radius = np.hypot(across, down) * (1 + 0.07 * np.cos(3 * angle)) + 6
    around = angle / np.pi
    along = -0.3 * np.log(radius) + 0.06 * time_s

    # Each fold rises slowly and drops sharply, and the light fades towards the lumen.
    fold = (7 * along + 0.16 * _noise(3, around, along) + 0.03 * _noise(9, around, along)) % 1
    height = 0.36 + 0.1 * _noise(5, around, along)
    relief = 0.72 + height * np.minimum(fold / 0.9, (1 - fold) / 0.1) ** 2
    mottling = 1 + 0.035 * _noise(14, around, along) + 0.015 * _noise(70, around, along)
    light = (1 - np.exp(-((radius / 120) ** 1.5))) * relief * mottling

    # Vessels, flushed patches, and glints on the wet crests.
    colour = _MUCOSA - _look_up(_vessel_tile(), around, along)[..., None] * _VESSEL_SHADE
    colour = colour - np.clip(_noise(7, around, along), 0, 2)[..., None] * 0.15 * _VESSEL_SHADE
    glints = np.clip(_noise(90, around, along) + 2.2 * (relief - 1) - 2.0, 0, 1) * 900
    return np.asarray((colour + glints[..., None]) * light[..., None], np.float32)


def _add_polyp(wall: Array, x: Array, y: Array, polyp: Bump) -> Array:
    # u and v run from -1 to 1 across the polyp, a slightly uneven hemisphere.
    u = (x - polyp.x) / polyp.radius
    v = (y - polyp.y) / polyp.radius
    spread = np.hypot(u, v) * (1 + 0.035 * _noise(4, u / 4, v / 4))
    height = np.sqrt(np.clip(1 - spread**2, 0, 1))

    pits = 1 + 0.035 * _noise(60, u / 3, v / 3) + 0.03 * _noise(12, u / 3, v / 3)
    light = (0.58 + 0.45 * height + 0.1 * (u + v)) * pits
    glint = np.exp(-((u - 0.15) ** 2 + (v - 0.1) ** 2) / 0.05) + 0.22 * _noise(40, u / 3, v / 3)
    dome = light[..., None] * _POLYP + np.clip(glint - 0.7, 0, 1)[..., None] * 1200

    beyond_base = np.maximum(np.hypot(u + 0.08, v + 0.08) - 0.95, 0)
    shadow = 1 - 0.55 * np.exp(-((beyond_base / 0.16) ** 2))
    cover = np.clip((1 - spread) * polyp.radius / 3, 0, 1)[..., None]
    return np.asarray(cover * dome + (1 - cover) * wall * shadow[..., None], np.float32)


def _noise(cells: int, u: Array, v: Array) -> Array:
    """Smooth noise with `cells` ups and downs for each unit of `u` and `v`."""
    return _look_up(_noise_tile(cells), u, v)


def _look_up(tile: Array, u: Array, v: Array) -> Array:
    columns = np.asarray(u * _TEXTURE, np.float32)
    rows = np.asarray(v * _TEXTURE, np.float32)
    return cv2.remap(tile, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)


@cache
def _noise_tile(cells: int) -> Array:
    coarse = np.tile(np.random.default_rng(cells).normal(size=(cells, cells)), (3, 3))
    fine = cv2.resize(coarse.astype(np.float32), (3 * _TEXTURE,) * 2, interpolation=cv2.INTER_CUBIC)
    return fine[_TEXTURE:-_TEXTURE, _TEXTURE:-_TEXTURE].copy()


@cache
def _vessel_tile() -> Array:
    """Wandering lines, from 0 to 1."""
    rng = np.random.default_rng(0)
    lines = np.zeros((2 * _TEXTURE,) * 2, np.uint8)
    for _ in range(160):
        heading = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.25, 30).cumsum()
        path = 5 * np.c_[np.cos(heading), np.sin(heading)].cumsum(axis=0)
        points = (path + rng.uniform(150, 150 + _TEXTURE, 2)).astype(np.int32)
        cv2.polylines(lines, [points], False, [rng.uniform(60, 140)], 1, cv2.LINE_AA)
    # Folding the four quarters onto one makes lines continue across the tile's sides.
    tile = lines.reshape(2, _TEXTURE, 2, _TEXTURE).max(axis=(0, 2))
    return np.asarray(tile / 255, np.float32)
