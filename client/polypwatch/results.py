"""What the pipeline says of one frame."""

from collections.abc import Mapping
from dataclasses import dataclass

from polypwatch.contract import XYXY, Status
from polypwatch.picture import Rect


@dataclass(frozen=True)
class Polyp:
    """One detection and its optical diagnosis."""

    xyxy: XYXY
    """Left, top, right and bottom, in the source's pixels."""
    score: float
    """The detector's score, from 0 to 1."""
    label: str | None
    """The most probable class, or None when the classifier abstains."""
    confidence: float
    """The calibrated probability of the most probable class."""
    entropy: float
    """Of the calibrated probabilities, in nats."""
    probabilities: Mapping[str, float]
    aleatoric: float
    """The predicted standard deviation of the logits: the noise in the picture itself."""
    novelty: float
    """Above 1, the crop is unlike the training data and the classifier abstains."""


@dataclass(frozen=True)
class Result:
    """One frame's answer. `polyps` is sorted by falling score."""

    status: Status
    polyps: tuple[Polyp, ...]
    gate: Status | None
    """The gate that stopped the frame, or would have if detection had not been forced."""
    sharpness: float
    """The variance of the Laplacian. Low means blurry."""
    obstruction: float
    """The probability of feces or water."""
    anomaly: float
    """FSAD-Net's score: near 0 for normal frames, towards 6 for polyp frames."""
    picture: Rect | None
    """The part of the source that was sent, or None if it showed no picture."""
    model_version: str
