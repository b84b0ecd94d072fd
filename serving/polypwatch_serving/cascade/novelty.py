"""How unlike the training data a polyp crop is, by its features, its tint and its light."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import cv2
import numpy as np

from polypwatch.contract import Array

_COMPONENTS = 32
_USUAL = 0.99  # the share of the training crops that lie within a distance of 1
_USUAL_LIGHT = 0.95  # stricter, because pale polyps under the two lights overlap


class Gaussian(NamedTuple):
    """Probabilistic PCA: the main axes have a spread each, and all the others share one."""

    mean: Array  # [features]
    axes: Array  # [components, features]
    spreads: Array  # [components + 1], in units at which the usual crops lie within 1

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
        centred = points - self.mean  # [..., features]
        along = centred @ self.axes.T
        across = np.square(centred - along @ self.axes).sum(axis=-1)
        squared = np.square(along / self.spreads[:-1]).sum(axis=-1) + across / self.spreads[-1] ** 2
        return np.asarray(np.sqrt(squared))


def colour(crop: Array) -> Array:
    """The crop's tint, whatever its brightness."""
    blue, green, red = np.log(np.array(cv2.mean(crop)[:3]) + 8)
    return np.array([red - green, green - blue], np.float32)


def white_light_signs(crop: Array) -> Array:
    """The crop's redness, and how far its redder pixels are also the yellower.

    Narrow-band light lowers both: it shows vessels as brown, and one band as both green and blue.
    """
    pixels = cv2.resize(crop, (28, 28), interpolation=cv2.INTER_AREA).reshape(-1, 3)
    blue, green, red = np.log(pixels.T + 8.0)
    tints = np.array([red - green, green - blue])
    means = tints.mean(axis=1, keepdims=True)
    covariance = (tints - means) @ (tints - means).T / (len(pixels) - 1)
    correlation = covariance[0, 1] / np.sqrt((covariance.diagonal() + 1e-5).prod())
    return np.array([means[0, 0], correlation], np.float32)


class IlluminationScore(NamedTuple):
    """How far the signs of white light lie below their usual values, each in its own spread."""

    median: Array
    spreads: Array

    @classmethod
    def fit(cls, points: Array) -> Self:
        unscaled = cls(np.median(points, axis=0), points.std(axis=0) + 1e-3)
        scale = max(float(np.quantile(unscaled.distance(points), _USUAL_LIGHT)), 1e-3)
        return unscaled._replace(spreads=unscaled.spreads * scale)

    def distance(self, points: Array) -> Array:
        return np.asarray(((self.median - points) / self.spreads).sum(axis=-1))


class Novelty(NamedTuple):
    """Three distances from the training crops, of which the largest counts."""

    features: Gaussian
    colours: Gaussian
    light: IlluminationScore

    def distance(self, features: Array, crop: Array) -> float:
        return max(
            float(self.features.distance(features)),
            float(self.colours.distance(colour(crop))),
            float(self.light.distance(white_light_signs(crop))),
        )

    def tensors(self) -> dict[str, Array]:
        """As they are stored beside the classifier's own."""
        return {
            f"novelty.{part}.{field}": np.ascontiguousarray(value, np.float32)
            for part, model in self._asdict().items()
            for field, value in model._asdict().items()
        }

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Array]) -> Self:
        def read(part: str, fields: tuple[str, ...]) -> list[Array]:
            return [tensors[f"novelty.{part}.{field}"] for field in fields]

        return cls(
            Gaussian(*read("features", Gaussian._fields)),
            Gaussian(*read("colours", Gaussian._fields)),
            IlluminationScore(*read("light", IlluminationScore._fields)),
        )
