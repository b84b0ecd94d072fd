"""One unbroken run of sightings: its box, its motion, its appearance and its diagnoses."""

import math
from dataclasses import dataclass

import numpy as np

from polypwatch.boxes import areas, centres, share_inside
from polypwatch.contract import Array
from polypwatch.live.appearance import ALIKE, Appearance
from polypwatch.live.diagnosis import DiagnosisHistory
from polypwatch.results import Polyp

_COAST_S = 0.15  # a scope turns too abruptly to guess further ahead
_REACH = 0.6  # of a box's size: how far its centre may jump between answers
_DRIFT = 2.0  # box sizes a second that are added to the reach while it is unseen
_MAX_REACH = 2.5
_MAX_GROWTH = 3.0  # the most that a box's size may change between sightings
_NESTED_SHARE = 0.7
_FRAGMENT_SHARE = 0.4  # of a polyp's area
_RECENT_S = 0.3  # the time constant of the appearance that the next sighting is compared with
_MIN_SCORE = 0.6  # a box that the detector doubts shows too little for a diagnosis
_LEAST_WEIGHT_S = 0.02
_LEAST_INTERVAL_S = 0.004  # no endoscope gives frames faster, so less is an error in the times


@dataclass(frozen=True, eq=False)
class Sighting:
    """A detection, with what its frame says of it."""

    polyp: Polyp
    box: Array
    appearance: Appearance
    time_s: float
    is_clear: bool
    """The frame is sharp and clean."""
    is_repeat: bool
    """The frame is the same as the one before."""
    is_frozen: bool


class TrackState:
    def __init__(self, first: Sighting) -> None:
        self.last = first
        self.first_seen_s = first.time_s
        self.box = first.box
        self.evidence_s = 0.0
        """For how long it has been seen, towards the hold-off."""
        self.appearance = first.appearance * _LEAST_WEIGHT_S
        self.history = DiagnosisHistory()
        self.is_displaced = False
        """Something else was last seen in its place."""
        self._recent = first.appearance
        self._velocity = np.zeros(2)  # px a second
        self._counted_until_s = first.time_s

    def box_at(self, time_s: float) -> Array:
        """The box, moved on at its last speed."""
        coasted_s = min(max(time_s - self.last.time_s, 0), _COAST_S)
        return np.asarray(self.box + np.tile(self._velocity * coasted_s, 2))

    def jump(self, sighting: Sighting) -> float:
        """How far away a sighting is, where 1 is the most that this polyp could have moved."""
        smaller, larger = sorted(math.sqrt(areas(box)) for box in (sighting.box, self.box))
        if larger >= _MAX_GROWTH * smaller and not self.is_nested_with(sighting):
            return math.inf
        distance = np.linalg.norm(centres(sighting.box) - centres(self.box_at(sighting.time_s)))
        unseen_s = sighting.time_s - self.last.time_s
        return float(distance / (larger * min(_REACH + _DRIFT * unseen_s, _MAX_REACH)))

    def looks_like(self, sighting: Sighting) -> bool:
        if sighting.appearance.is_known:
            return self._recent.distance(sighting.appearance) < ALIKE
        # Without an embedding, only the diagnosis says anything of how a polyp looks.
        pooled = self.history.diagnosis()
        return pooled is None or sighting.polyp.label in (None, pooled.label)

    def is_nested_with(self, sighting: Sighting) -> bool:
        """Whether one of the two boxes lies mostly within the other."""
        boxes = self.box, sighting.box
        return max(share_inside(*boxes), share_inside(*boxes[::-1])) >= _NESTED_SHARE

    def contains(self, sighting: Sighting) -> bool:
        """Whether the sighting shows a small part of this polyp, if it shows this polyp."""
        is_small = areas(sighting.box) < _FRAGMENT_SHARE * areas(self.box)
        return bool(is_small and share_inside(sighting.box, self.box) >= _NESTED_SHARE)

    def follow(self, sighting: Sighting) -> None:
        self._count(sighting)
        moved = centres(sighting.box) - centres(self.box)
        elapsed_s = sighting.time_s - self.last.time_s
        if elapsed_s >= _LEAST_INTERVAL_S:
            self._velocity += 0.5 * (moved / elapsed_s - self._velocity)
        # The position is taken as it comes, and the shape is smoothed.
        self.box = (sighting.box + self.box + np.tile(moved, 2)) / 2
        kept = math.exp(-max(elapsed_s, _LEAST_WEIGHT_S) / _RECENT_S)
        self._recent = self._recent * kept + sighting.appearance * (1 - kept)
        self.last = sighting
        self.is_displaced = False

    def rescale(self, factors: Array) -> None:
        """The frames have become `[across, down]` times as large."""
        self.box = self.box * np.tile(factors, 2)
        self._velocity *= factors

    def miss(self, time_s: float) -> None:
        """An answer came without this polyp, so the time until then is no evidence."""
        self._counted_until_s = time_s

    def _count(self, sighting: Sighting) -> None:
        # A repeat waits for the next new frame, which then stands for the time of both. A frozen
        # picture may never change, so it raises its alert, but it is one view and no diagnosis.
        if sighting.is_repeat and not sighting.is_frozen:
            return
        duration_s = sighting.time_s - self._counted_until_s
        self._counted_until_s = sighting.time_s
        self.evidence_s += duration_s
        if sighting.is_frozen:
            return
        self.appearance += sighting.appearance * (min(duration_s, _RECENT_S) * sighting.polyp.score)
        is_well_seen = sighting.polyp.score >= _MIN_SCORE and not self.contains(sighting)
        if sighting.is_clear and is_well_seen:
            self.history.add(sighting.polyp, duration_s)
