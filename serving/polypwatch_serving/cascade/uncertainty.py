"""Monte Carlo dropout, temperature scaling and rejection (Tian et al., eqs. 10 to 15)."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from polypwatch.contract import Array
from polypwatch_serving.weights.format import Calibration

SAMPLES = 32


class Evidence(NamedTuple):
    """What is known of one polyp before calibration."""

    logits: Array
    """`[samples, classes]`."""
    aleatoric: float = 0.0
    """The standard deviation that the head predicts for its own logits."""
    distance: float = 0.0
    """From the training data, by `Novelty`."""
    embedding: Array | None = None


class Diagnosis(NamedTuple):
    probabilities: Array
    entropy: float
    novelty: float
    accepted: bool


class _DropoutLayer(NamedTuple):
    masks: Array  # [SAMPLES, inputs], already scaled by 1 / (1 - rate)
    weight: Array  # [inputs, outputs]
    bias: Array  # [outputs]

    def __call__(self, values: Array) -> Array:
        return np.asarray((values * self.masks) @ self.weight + self.bias)


class SampledHead:
    """The classifier's last two layers, under a fixed set of dropout masks.

    Drawing the masks once makes an answer repeatable and independent of its batch.
    """

    def __init__(self, tensors: Mapping[str, Array]) -> None:
        random = np.random.RandomState(0)  # the one generator whose stream NumPy never changes

        def layer(name: str) -> _DropoutLayer:
            weight = tensors[f"{name}.linear.weight"].T.copy()
            rate_logit = tensors.get(f"{name}.rate_logit", -np.inf)  # a plain head has no dropout
            rate = 1 / (1 + np.exp(-rate_logit))
            masks = (random.random_sample((SAMPLES, len(weight))) >= rate) / (1 - rate)
            return _DropoutLayer(masks.astype(np.float32), weight, tensors[f"{name}.linear.bias"])

        self._hidden = layer("head.hidden")
        self._output = layer("head.output")

    def sample(self, features: Array) -> Evidence:
        """From one crop's `[features]`."""
        outputs = self._output(np.maximum(self._hidden(features), 0))
        logits, log_variances = np.split(outputs, 2, axis=1)
        return Evidence(logits, aleatoric=float(np.sqrt(np.exp(log_variances).mean())))


def calibrated(logits: Array, temperature: float) -> Array:
    """Eq. 14: `[..., samples, classes]` logits to `[..., classes]` probabilities."""
    odds = np.exp((logits - logits.max(axis=-1, keepdims=True)) / temperature)
    return np.asarray((odds / odds.sum(axis=-1, keepdims=True)).mean(axis=-2))


def entropy(probabilities: Array) -> Array:
    """Eq. 13, in nats."""
    return np.asarray(-(probabilities * np.log(np.maximum(probabilities, 1e-12))).sum(axis=-1))


def diagnose(evidence: Evidence, calibration: Calibration) -> Diagnosis:
    """Calibrate one polyp's logits, and decide whether to answer or to abstain."""
    probabilities = calibrated(evidence.logits, calibration.temperature)
    uncertainty = float(entropy(probabilities))
    novelty = evidence.distance / calibration.max_distance
    accepted = (
        calibration.classifier_is_calibrated
        and probabilities.max() >= calibration.min_confidence  # eq. 15
        and uncertainty <= calibration.max_entropy
        and novelty <= 1
    )
    return Diagnosis(probabilities, uncertainty, novelty, bool(accepted))
