"""Draw training frames so that no long sequence drowns out the rest."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from polypwatch.errors import BadInputError
from polypwatch_training.data.manifest import Frame


class Pool:
    """Frames to draw from. A group's chance grows with the square root of its size."""

    def __init__(self, frames: Sequence[Frame], needed_for: str) -> None:
        if not frames:
            raise BadInputError(f"the training split has no {needed_for}")
        self.frames = frames
        sizes = Counter((frame.source, frame.group) for frame in frames)
        self._cumulative = np.cumsum([sizes[f.source, f.group] ** -0.5 for f in frames])

    def index(self, rng: Generator) -> int:
        return int(np.searchsorted(self._cumulative, rng.random() * self._cumulative[-1]))

    def draw(self, rng: Generator) -> Frame:
        return self.frames[self.index(rng)]
