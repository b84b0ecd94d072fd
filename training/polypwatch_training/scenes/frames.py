"""Batches of whole frames, for the networks that look at a whole frame."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional as F

from polypwatch.boxes import areas
from polypwatch.contract import Array
from polypwatch_serving.cascade.views import frame_view
from polypwatch_training.data.manifest import Frame
from polypwatch_training.data.outlines import fill
from polypwatch_training.data.pictures import load_picture
from polypwatch_training.data.sampling import Pool
from polypwatch_training.recipe import Phase
from polypwatch_training.scenes.appearance import another_scope, degrade, recolour
from polypwatch_training.scenes.bank import OVERSAMPLING, Bank
from polypwatch_training.scenes.composing import graft, mosaic
from polypwatch_training.scenes.geometry import reframe, warp, window
from polypwatch_training.scenes.randomness import Randomness
from polypwatch_training.scenes.scene import NO_LABEL, Scenes, join

_MAX_POLYPS = 60  # of a frame, so that a mosaic's still fit in a byte
# Of the polyp-free frames. Stool is what a detector most often takes for a polyp.
_SOILED_SHARE = 0.12
_OUTSIDE_SHARE = 0.04


class TrainingSet(NamedTuple):
    frames: Sequence[Frame]
    classes: Sequence[str]
    scratch: Path
    """A folder on a disk with room for the decoded frames."""


class FrameBank:
    """The frames of a training set with their polyps, ready to be shown at `size` px."""

    def __init__(self, data: TrainingSet, size: int) -> None:
        self._side = round(OVERSAMPLING * size)
        self._pixels = Bank(data.frames, self._load, data.scratch)
        self._counts = np.array([len(_largest_first(frame)) for frame in data.frames])
        self._labels = np.full((len(data.frames), _MAX_POLYPS), NO_LABEL)
        for row, frame in enumerate(data.frames):
            for slot, index in enumerate(_largest_first(frame)):
                label = (frame.boxes or ())[index].label
                if label in data.classes:
                    self._labels[row, slot] = data.classes.index(label)

    def take(self, rows: Array, device: torch.device) -> Scenes:
        pixels = self._pixels.take(rows, device).contiguous()
        slots = max(1, self._counts[rows].max())
        labels = torch.as_tensor(self._labels[rows, :slots], device=device)
        return Scenes(pixels[:, :3].float(), pixels[:, 3:], labels)

    def _load(self, frame: Frame) -> Array:
        """`[side, side, 4]`: blue, green, red, and the number of the pixel's polyp."""
        image, outlines = load_picture(frame)
        outlines = outlines * self._side / image.shape[1::-1]
        regions = np.zeros((self._side, self._side), np.uint8)
        for slot, index in enumerate(_largest_first(frame)):
            regions[fill(outlines[[index]], self._side) > 0] = slot + 1
        return np.dstack([frame_view(image, self._side), regions])


def _largest_first(frame: Frame) -> Array:
    """The indices of its boxes. In this order, a small polyp is painted over a large one."""
    return np.argsort(-areas(frame.xyxy), kind="stable")[:_MAX_POLYPS]


class Batch(NamedTuple):
    scenes: Scenes
    boxed: int
    """The first so many scenes have all their polyps marked. The rest have one, somewhere."""


class SceneMaker:
    """Draws batches for the detector and for FSAD-Net.

    Args:
        data: Its frames that are known to have a polyp, or to have none, are used.
        size: The side of a scene in pixels.
        normal_share: The share of single frames that have no polyp.
        unboxed_share: The share of scenes from polyp frames without boxes, if there are any.
    """

    def __init__(
        self, data: TrainingSet, size: int, normal_share: float, unboxed_share: float
    ) -> None:
        frames = [frame for frame in data.frames if frame.has_polyp is not None or frame.is_outside]
        self._bank = FrameBank(data._replace(frames=frames), size)
        self._size = size
        self._polyps = Pool(frames, lambda frame: frame.boxes)
        self._normals = Pool(frames, lambda frame: not frame.has_polyp and not frame.is_outside)
        self._soiled = Pool(frames, lambda frame: not frame.has_polyp and frame.is_obscured)
        self._outside = Pool(frames, lambda frame: not frame.has_polyp and frame.is_outside)
        self._unboxed = Pool(frames, lambda frame: frame.has_polyp and not frame.is_boxed)
        self._normal_share = normal_share if self._normals else 0
        self._unboxed_share = unboxed_share if self._unboxed else 0
        if self._unboxed and not self._polyps:
            self._unboxed_share = 1 - normal_share

    def batch(self, count: int, phase: Phase, random: Randomness) -> Batch:
        strength = phase.strength
        unboxed = min(count - 1, random.rng.binomial(count, self._unboxed_share))
        composites = [phase.mosaics, phase.grafts] if self._polyps else [0, 0]
        mosaics, grafts, singles = random.rng.multinomial(count - unboxed, [*composites, 0])

        parts = []
        if singles:
            parts.append(reframe(self._draw(singles, random), self._size, strength, random))
        if mosaics:
            parts.append(self._mosaics(mosaics, strength, random))
        if grafts:
            parts.append(self._grafts(grafts, strength, random))
        parts = [another_scope(join(parts), strength, random)]
        if unboxed:
            parts.append(self._whole_frames(unboxed, strength, random))
        return Batch(join(parts), boxed=count - unboxed)

    def _draw(self, count: int, random: Randomness) -> Scenes:
        normals = random.rng.binomial(count, self._normal_share) if self._polyps else count
        shares = [_SOILED_SHARE * bool(self._soiled), _OUTSIDE_SHARE * bool(self._outside), 0]
        counts = [count - normals, *random.rng.multinomial(normals, shares)]
        pools = [self._polyps, self._soiled, self._outside, self._normals]
        rows = np.concatenate([p.draw(n, random.rng) for p, n in zip(pools, counts, strict=True)])
        return self._bank.take(random.rng.permutation(rows), random.device)

    def _take(self, pool: Pool, count: int, random: Randomness) -> Scenes:
        return self._bank.take(pool.draw(count, random.rng), random.device)

    def _mosaics(self, count: int, strength: float, random: Randomness) -> Scenes:
        # Twice too large at first: an exact halving then shrinks the tiles as the server would.
        large = mosaic(reframe(self._draw(4 * count, random), self._size, strength, random))
        images = F.avg_pool2d(large.images, 2)
        return Scenes(images, large.regions[..., ::2, ::2], large.labels)

    def _grafts(self, count: int, strength: float, random: Randomness) -> Scenes:
        hosts = reframe(self._draw(count, random), self._size, strength, random)
        decoys = self._take(self._normals, count, random) if self._normals else None
        return graft(hosts, self._take(self._polyps, count, random), decoys, random)

    def _whole_frames(self, count: int, strength: float, random: Randomness) -> Scenes:
        """Nothing is cropped or covered, since the polyp may be anywhere."""
        grid = window(count, self._size, zoom=(0.9, 1.05), rolled_share=0, random=random)
        scenes = warp(self._take(self._unboxed, count, random), grid)
        images = degrade(recolour(scenes.images, strength, random), strength, random)
        return scenes._replace(images=images)
