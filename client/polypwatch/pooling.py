"""Pool a polyp's diagnoses over time into one steady label."""

from collections import defaultdict

from polypwatch.results import Polyp

_LEAST_VOTES = 3
# A label is harder to win than to keep, so that it does not flicker.
_TO_WIN = (0.75, 0.4)  # mean probability, and the share of frames that did not abstain
_TO_KEEP = (0.6, 0.2)


class Ballot:
    def __init__(self) -> None:
        self.label: str | None = None
        self._sums: dict[str, float] = defaultdict(float)
        self._votes = self._frames = 0

    @property
    def confidence(self) -> float | None:
        """The label's mean probability, over the frames that did not abstain."""
        return None if self.label is None else self._sums[self.label] / self._votes

    def add(self, polyp: Polyp) -> None:
        self._frames += 1
        if polyp.label is not None:
            self._votes += 1
            for name, probability in polyp.probabilities.items():
                self._sums[name] += probability
        if self._votes >= _LEAST_VOTES:
            best = max(self._sums, key=self._sums.__getitem__)
            probability, turnout = _TO_KEEP if best == self.label else _TO_WIN
            sure = self._sums[best] >= probability * self._votes
            self.label = best if sure and self._votes >= turnout * self._frames else None
