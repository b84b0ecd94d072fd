"""From a box for each frame to one identity, one alert and one diagnosis for each polyp."""

import math
from dataclasses import dataclass

import numpy as np

from polypwatch.boxes import areas, centres
from polypwatch.contract import XYXY, Array
from polypwatch.errors import BadInputError
from polypwatch.pooling import Ballot
from polypwatch.results import Polyp, Result

HOLD_OFF_MS = 120
STALE_MS = 500
FORCE_INTERVAL_S = 0.5
MEMORY_S = 3.0  # a polyp that comes back within this time keeps its id
_COAST_S = 0.15  # a scope turns too abruptly to guess further ahead
_REACH = 0.6  # of a box's size: how far its centre may jump between answers
_DRIFT = 2.0  # box sizes a second that are added to the reach while it is unseen
_MAX_REACH = 2.5  # further off, it is another polyp, which needs its own alert and diagnosis
_GROWTH = 3.0  # the most that a box's size may change between sightings


@dataclass(frozen=True)
class Track:
    """A polyp that has outlasted the hold-off."""

    id: int
    """Counts from 1. A new id is an alert."""
    xyxy: XYXY
    score: float
    label: str | None
    """The pooled diagnosis, or None for an abstention."""
    confidence: float | None
    first_seen_s: float
    last_seen_s: float


class _Trail:
    def __init__(self, polyp: Polyp, time_s: float) -> None:
        self.id: int | None = None
        self.box, self.velocity = np.array(polyp.xyxy), np.zeros(2)
        self.score = polyp.score
        self.first_seen_s = self.seen_s = time_s
        self.evidence_s = 0.0
        self.ballot = Ballot()

    def box_at(self, time_s: float) -> Array:
        coasted_s = min(max(time_s - self.seen_s, 0), _COAST_S)
        return np.asarray(self.box + np.tile(self.velocity * coasted_s, 2))

    def cost(self, box: Array, time_s: float) -> float:
        """Under 1 where `box` can be the same polyp."""
        smaller, larger = sorted(math.sqrt(areas(b)) for b in (box, self.box))
        if larger >= _GROWTH * smaller:
            return math.inf
        jump = float(np.linalg.norm(centres(box) - centres(self.box_at(time_s))))
        return jump / (larger * min(_REACH + _DRIFT * (time_s - self.seen_s), _MAX_REACH))

    def follow(self, polyp: Polyp, time_s: float) -> None:
        box, elapsed = np.array(polyp.xyxy), time_s - self.seen_s
        moved = centres(box) - centres(self.box)
        if elapsed > 0:
            self.velocity += 0.5 * (moved / elapsed - self.velocity)
        # The position is taken as it comes, and the shape is smoothed.
        self.box = (box + self.box + np.tile(moved, 2)) / 2
        self.score, self.seen_s = polyp.score, time_s


class Tracker:
    """Times are in seconds on any one clock, and are those of a frame's capture."""

    def __init__(self, hold_off_ms: float = HOLD_OFF_MS, stale_ms: float = STALE_MS) -> None:
        if not (hold_off_ms >= 0 and stale_ms > 0):
            raise BadInputError("hold_off_ms must be 0 or more, and stale_ms above 0")
        self._hold_off_s, self._stale_s = hold_off_ms / 1000, stale_ms / 1000
        self._active: list[_Trail] = []
        self._lost: list[_Trail] = []
        self._alerts = 0
        self._answered_s = self._forced_s = -math.inf

    def force_detect(self, time_s: float) -> bool:
        """Whether to send this frame past the gates: while a polyp is in play, and at intervals."""
        following = any(time_s - trail.seen_s <= self._stale_s for trail in self._active)
        if due := following or time_s - self._forced_s >= FORCE_INTERVAL_S:
            self._forced_s = time_s
        return due

    def update(self, result: Result, time_s: float, frozen: bool = False) -> None:
        """Take the next answer. A frozen picture keeps a marker, but proves nothing."""
        self._retire(time_s)
        for polyp, trail in self._pair(result.polyps, time_s):
            if trail is None:
                if any(
                    _holds(other.box, polyp.xyxy)
                    for other in self._active
                    if other.id or other.seen_s == time_s
                ):
                    continue  # a part of a polyp that has its marker
                self._active.append(trail := _Trail(polyp, time_s))
            else:
                trail.follow(polyp, time_s)
                trail.evidence_s += 0 if frozen else time_s - self._answered_s
            if not frozen:
                trail.ballot.add(polyp)
            if trail.id is None and trail.evidence_s >= self._hold_off_s - 1e-6:
                self._confirm(trail, time_s)
        self._active = [
            trail
            for trail in self._active
            if trail.id is not None or time_s - trail.seen_s < max(self._hold_off_s, 1e-6)
        ]
        self._answered_s = time_s

    def tracks(self, time_s: float) -> tuple[Track, ...]:
        """The markers for the frame that was captured at `time_s`."""
        return tuple(
            Track(
                trail.id,
                tuple(trail.box_at(time_s).tolist()),
                trail.score,
                trail.ballot.label,
                trail.ballot.confidence,
                trail.first_seen_s,
                trail.seen_s,
            )
            for trail in self._active
            if trail.id is not None and time_s - trail.seen_s <= self._stale_s
        )

    def _retire(self, time_s: float) -> None:
        stale = [trail for trail in self._active if time_s - trail.seen_s > self._stale_s]
        self._active = [trail for trail in self._active if trail not in stale]
        self._lost = [
            trail
            for trail in (*self._lost, *stale)
            if trail.id is not None and time_s - trail.seen_s <= MEMORY_S
        ]

    def _pair(self, polyps: tuple[Polyp, ...], time_s: float) -> list[tuple[Polyp, _Trail | None]]:
        """Confirmed trails choose first, then the closest pairs. Unpaired polyps come last."""
        costs = sorted(
            (trail.id is None, cost, index, order)
            for index, polyp in enumerate(polyps)
            for order, trail in enumerate(self._active)
            if (cost := trail.cost(np.array(polyp.xyxy), time_s)) < 1
        )
        paired: dict[int, _Trail] = {}
        for *_, index, order in costs:
            if index not in paired and self._active[order] not in paired.values():
                paired[index] = self._active[order]
        order_of_polyps = sorted(range(len(polyps)), key=lambda index: index not in paired)
        return [(polyps[index], paired.get(index)) for index in order_of_polyps]

    def _confirm(self, trail: _Trail, time_s: float) -> None:
        """Give the trail a new id, unless it is a known polyp that was out of sight."""
        unseen = [
            old
            for old in (*self._lost, *self._active)
            if old.id and old.seen_s < trail.first_seen_s
        ]
        known = min(unseen, key=lambda old: old.cost(trail.box, time_s), default=None)
        if known is None or known.cost(trail.box, time_s) >= 1:
            trail.id = self._alerts = self._alerts + 1
            return
        trail.id, trail.ballot, trail.first_seen_s = known.id, known.ballot, known.first_seen_s
        (self._lost if known in self._lost else self._active).remove(known)


def _holds(box: Array, other: XYXY) -> bool:
    centre = centres(np.array(other))
    return bool(((box[:2] <= centre) & (centre <= box[2:])).all())
