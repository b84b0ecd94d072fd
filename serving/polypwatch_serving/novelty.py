"""How unlike the training data a polyp crop is, by its features and by its colour."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import cv2
import numpy as np

from polypwatch.contract import Array

_COMPONENTS = 32
_USUAL = 0.99  # the share of the training crops that lie within a distance of 1


class Gaussian(NamedTuple):
    """Probabilistic PCA: the main axes have a spread each, and all the others share one."""

    mean: Array
    axes: Array
    spreads: Array

    @classmethod
    def fit(cls, points: Array) -> Self:
        mean = points.mean(axis=0)
        _, singular, axes = np.linalg.svd(points - mean, full_matrices=False)
        variances = singular**2 / len(points)
        kept = min(_COMPONENTS, len(axes) - 1)
        spreads = np.sqrt(np.r_[variances[:kept], variances[kept:].mean()] + 1e-6)
        unscaled = cls(mean, axes[:kept], spreads)
        scale = max(float(np.quantile(unscaled.distance(points), _USUAL)), 1e-3)
        return unscaled._replace(spreads=spreads * scale)

    def distance(self, points: Array) -> Array:
        """The Mahalanobis distance of each row."""
        centred = points - self.mean
        along = centred @ self.axes.T
        across = np.square(centred - along @ self.axes).sum(axis=-1)
        squared = np.square(along / self.spreads[:-1]).sum(axis=-1) + across / self.spreads[-1] ** 2
        return np.asarray(np.sqrt(squared))


def colour(crop: Array) -> Array:
    """The crop's tint, whatever its brightness. It tells the kinds of light apart."""
    blue, green, red = np.log(np.array(cv2.mean(crop)[:3]) + 8)
    return np.array([red - green, green - blue], np.float32)


class Novelty(NamedTuple):
    features: Gaussian
    colours: Gaussian

    def distance(self, features: Array, crop: Array) -> float:
        return float(max(self.features.distance(features), self.colours.distance(colour(crop))))

    def tensors(self) -> dict[str, Array]:
        return {
            f"novelty.{part}.{field}": np.ascontiguousarray(value, np.float32)
            for part, gaussian in self._asdict().items()
            for field, value in gaussian._asdict().items()
        }

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Array]) -> Self:
        def gaussian(part: str) -> Gaussian:
            return Gaussian(*(tensors[f"novelty.{part}.{field}"] for field in Gaussian._fields))

        return cls(*map(gaussian, cls._fields))
