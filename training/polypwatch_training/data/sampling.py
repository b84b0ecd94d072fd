"""Draw training frames so that no long sequence or large source drowns out the rest."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator

from polypwatch.contract import Array
from polypwatch_training.data.manifest import Frame

GROUP_POWER = 0.7
SOURCE_POWER = 0.75


class Pool:
    """The frames of one kind, to draw from. It is false when there are none.

    A group weighs its number of frames to the power `GROUP_POWER`, and a source weighs the sum of
    its groups to the power `source_power`.
    """

    def __init__(
        self,
        frames: Sequence[Frame],
        belongs: Callable[[Frame], object] = lambda _: True,
        source_power: float = SOURCE_POWER,
    ) -> None:
        self._rows = np.flatnonzero([bool(belongs(frame)) for frame in frames])
        keys = [(frames[row].source, frames[row].group) for row in self._rows]
        group_sizes = Counter(keys)
        weights = np.array([group_sizes[key] ** (GROUP_POWER - 1) for key in keys])
        _, source = np.unique([name for name, _ in keys], return_inverse=True)
        weights *= np.bincount(source, weights)[source] ** (source_power - 1)
        self._chances = weights / weights.sum()

    def __len__(self) -> int:
        return len(self._rows)

    def draw(self, count: int, rng: Generator) -> Array:
        """Indices into the frames that the pool was made from, with replacement."""
        return rng.choice(self._rows, count, p=self._chances) if count else self._rows[:0]
