"""How a polyp looks, as a vector by which a room knows it again."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from polypwatch.contract import Array

_PREFIX = "embedding."


class Embedder(NamedTuple):
    """A linear map of the classifier's features, onto a sphere."""

    mean: Array
    """`[features]`."""
    projection: Array
    """`[features, EMBEDDING_SIZE]`. It shrinks the directions in which one polyp's views vary."""
    radius: Array
    """`[1]`. It is chosen so that two polyps less than 1 apart look alike, whatever the weights."""

    def embed(self, features: Array) -> Array:
        """From `[..., features]` to `[..., EMBEDDING_SIZE]`."""
        projected = (features - self.mean) @ self.projection
        length = np.linalg.norm(projected, axis=-1, keepdims=True)
        return np.asarray(self.radius * projected / np.maximum(length, 1e-9))

    def tensors(self) -> dict[str, Array]:
        """As they are stored beside the classifier's own."""
        return {
            _PREFIX + name: np.ascontiguousarray(value, np.float32)
            for name, value in self._asdict().items()
        }

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Array]) -> Self | None:
        """None for weights that have no embedding."""
        if _PREFIX + "projection" not in tensors:
            return None
        return cls(*(tensors[_PREFIX + name] for name in cls._fields))
