"""How a polyp has looked, from the embeddings of its sightings."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from polypwatch.contract import Array

ALIKE = 1.0
"""The server scales its embeddings so that polyps nearer than this look alike."""


@dataclass(frozen=True, eq=False)
class Appearance:
    """A weighted sum of embeddings, of which only the direction counts. It may be empty."""

    total: Array | None = None
    radius: float = 0.0
    """The length of one embedding."""

    @classmethod
    def of(cls, embedding: tuple[float, ...] | None) -> Self:
        if embedding is None:
            return cls()
        return cls(np.array(embedding), math.hypot(*embedding))

    @property
    def is_known(self) -> bool:
        return self.total is not None

    def __add__(self, other: Self) -> Self:
        if self.total is None or other.total is None:
            return other if self.total is None else self
        return type(self)(self.total + other.total, other.radius)

    def __mul__(self, weight: float) -> Self:
        return self if self.total is None else type(self)(weight * self.total, self.radius)

    def distance(self, other: Self) -> float:
        """In the units of `ALIKE`. What has no embedding is like nothing."""
        if self.total is None or other.total is None:
            return math.inf
        lengths = np.linalg.norm(self.total) * np.linalg.norm(other.total)
        cosine = float(self.total @ other.total / lengths)
        return self.radius * math.sqrt(max(2 - 2 * cosine, 0))
