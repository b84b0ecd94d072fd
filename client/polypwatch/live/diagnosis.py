"""Pool a polyp's diagnoses over time into one steady label."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from polypwatch.results import Polyp

MIN_SEEN_S = 1.0
_LONGEST_SIGHTING_S = 0.5  # so that no two frames alone make a diagnosis


class _Bar(NamedTuple):
    probability: float
    """The least mean probability, over the time in which the classifier answered."""
    answered_share: float
    """The least share of the time in which it did."""


# A label is harder to win than to keep, so that it does not flicker.
_TO_WIN = _Bar(probability=0.75, answered_share=0.4)
_TO_KEEP = _Bar(probability=0.6, answered_share=0.2)


class Diagnosis(NamedTuple):
    label: str
    confidence: float


@dataclass
class DiagnosisHistory:
    """Sums in seconds, so that the frame rate makes no difference."""

    seen_s: float = 0.0
    answered_s: float = 0.0
    probability_s: Counter[str] = field(default_factory=Counter)
    """For each class, its probability times the time."""

    def add(self, polyp: Polyp, duration_s: float) -> None:
        """Count a clear sighting that stands for `duration_s`."""
        duration_s = min(duration_s, _LONGEST_SIGHTING_S)
        self.seen_s += duration_s
        if polyp.label is not None:
            self.answered_s += duration_s
            self.probability_s.update({k: p * duration_s for k, p in polyp.probabilities.items()})

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.seen_s + other.seen_s,
            self.answered_s + other.answered_s,
            self.probability_s + other.probability_s,
        )

    @property
    def leaning(self) -> str | None:
        """The likeliest class so far, however little speaks for it."""
        return self.probability_s.most_common(1)[0][0] if self.answered_s else None

    def diagnosis(self, shown: Diagnosis | None = None) -> Diagnosis | None:
        """What the sightings add up to, given what is `shown` already."""
        label = self.leaning
        if label is None or self.seen_s < MIN_SEEN_S - 1e-6:
            return None
        bar = _TO_KEEP if shown and shown.label == label else _TO_WIN
        confidence = self.probability_s[label] / self.answered_s
        if confidence < bar.probability or self.answered_s < bar.answered_share * self.seen_s:
            return None
        return Diagnosis(label, confidence)
