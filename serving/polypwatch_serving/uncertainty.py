"""MC dropout, temperature scaling, entropy and rejection (Tian et al., eqs. 10 to 15)."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from polypwatch.contract import Array
from polypwatch_serving.weights import Calibration

SAMPLES = 32


class Evidence(NamedTuple):
    """What is known of one polyp before calibration."""

    logits: Array
    """`[samples, classes]`."""
    aleatoric: float = 0.0
    distance: float = 0.0


class Diagnosis(NamedTuple):
    probabilities: Array
    entropy: float
    novelty: float
    accepted: bool


class SampledHead:
    """The classifier's last two layers, under a fixed set of dropout masks.

    Drawing the masks once makes an answer repeatable and independent of its batch.
    """

    def __init__(self, tensors: Mapping[str, Array]) -> None:
        random = np.random.RandomState(0)  # the one generator whose stream NumPy never changes
        self._layers = []
        for name in ("head.hidden", "head.output"):
            weight = tensors[f"{name}.linear.weight"]
            rate = 1 / (1 + np.exp(-tensors.get(f"{name}.rate_logit", -np.inf)))
            masks = (random.random_sample((SAMPLES, weight.shape[1])) >= rate) / (1 - rate)
            self._layers.append(
                (masks.astype(np.float32), weight.T.copy(), tensors[f"{name}.linear.bias"])
            )

    def sample(self, features: Array) -> Evidence:
        values = features
        for index, (masks, weight, bias) in enumerate(self._layers):
            values = ((np.maximum(values, 0) if index else values) * masks) @ weight + bias
        logits, log_variances = np.split(values, 2, axis=1)
        return Evidence(logits, float(np.sqrt(np.exp(log_variances).mean())))


def calibrated(logits: Array, temperature: float) -> Array:
    """Eq. 14: `[..., samples, classes]` logits to `[..., classes]` probabilities."""
    odds = np.exp((logits - logits.max(axis=-1, keepdims=True)) / temperature)
    return np.asarray((odds / odds.sum(axis=-1, keepdims=True)).mean(axis=-2))


def entropy(probabilities: Array) -> Array:
    """Eq. 13, in nats."""
    return np.asarray(-(probabilities * np.log(np.maximum(probabilities, 1e-12))).sum(axis=-1))


def diagnose(evidence: Evidence, calibration: Calibration) -> Diagnosis:
    probabilities = calibrated(evidence.logits, calibration.temperature)
    uncertainty = float(entropy(probabilities))
    novelty = evidence.distance / calibration.max_distance
    accepted = (
        probabilities.max() >= calibration.min_confidence  # eq. 15
        and uncertainty <= calibration.max_entropy
        and novelty <= 1
    )
    return Diagnosis(probabilities, uncertainty, novelty, bool(accepted))
