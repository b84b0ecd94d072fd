"""What the pipeline says of one frame."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from polypwatch.contract import XYXY, Status
from polypwatch.picture.region import Rect

# The gates are lenient, so that they hide no polyp. Past these limits a frame may still be
# searched, but it counts as no clear view, and adds nothing to a polyp's pooled diagnosis.
CLEAR_SHARPNESS = 30.0
CLEAR_OBSTRUCTION = 0.9


@dataclass(frozen=True)
class Polyp:
    """One detection and its optical diagnosis.

    Example:
        >>> for polyp in client.analyze(frame).polyps:
        ...     print(polyp.xyxy, polyp.label or "no diagnosis")
    """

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
    """The calibrated probability of each class, by its name."""
    aleatoric: float
    """The predicted standard deviation of the logits: the noise in the picture itself."""
    novelty: float
    """Above 1, the crop is unlike the training data and the classifier abstains."""
    embedding: tuple[float, ...] | None = field(default=None, repr=False)
    """How it looks: two polyps less than 1 apart look alike. None if the weights have none."""


@dataclass(frozen=True)
class Result:
    """One frame's answer.

    Example:
        >>> result = client.analyze(frame)
        >>> if result.picture is None or result.outside:
        ...     print("there was no colon to look at")
    """

    status: Status
    """Why the frame stopped where it did."""
    polyps: tuple[Polyp, ...]
    """By falling score."""
    gate: Status | None
    """The gate that stopped the frame, or would have if detection had not been forced."""
    sharpness: float
    """The variance of the Laplacian. Low means blurry."""
    obstruction: float
    """The probability of feces or water."""
    anomaly: float
    """FSAD-Net's score: near 0 for normal frames, towards 6 for polyp frames."""
    picture: Rect | None
    """The part of the source that was sent, or None if no picture was certain."""
    model_version: str
    """A digest of the weights that answered."""
    outside: bool = False
    """The scope is outside the body. The status is then `obscured`, and there are no polyps."""
