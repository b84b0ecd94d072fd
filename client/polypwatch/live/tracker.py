"""From a box for each frame to one identity, one alert and one diagnosis for each polyp."""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from polypwatch.contract import XYXY, Array, Status
from polypwatch.errors import BadInputError
from polypwatch.live.appearance import Appearance
from polypwatch.live.identity import Identities, Identity
from polypwatch.live.track_state import Sighting, TrackState
from polypwatch.picture.screen import ScreenState
from polypwatch.results import CLEAR_OBSTRUCTION, CLEAR_SHARPNESS, Polyp, Result

HOLD_OFF_MS = 120.0
STALE_MS = 500.0
FORCE_INTERVAL_S = 0.5
STILL_OUTSIDE_S = 0.5  # after a frame from outside the body, in case the gate misses the next
_SPARSE_S = 0.45  # with answers this far apart, a second sighting may never come


@dataclass(frozen=True)
class Track:
    """The marker of a polyp that has outlasted the hold-off.

    Example:
        >>> for track in room.submit(frame).tracks:
        ...     print(f"#{track.id}", track.xyxy, track.label or "no diagnosis")
    """

    id: int
    """Counts from 1. A new id is an alert."""
    xyxy: XYXY
    """Left, top, right and bottom, smoothed and moved on to the present."""
    score: float
    label: str | None
    """The pooled diagnosis, or None for an abstention."""
    confidence: float | None
    """The label's mean probability."""
    first_seen_s: float
    last_seen_s: float
    detection: Polyp | None = field(default=None, repr=False)
    """The sighting at `last_seen_s`."""
    merged_ids: tuple[int, ...] = ()
    """Later ids that turned out to be this polyp. They are never shown again."""


class Tracker:
    """Times are in seconds on any one clock, and are those of a frame's capture."""

    def __init__(self, hold_off_ms: float = HOLD_OFF_MS, stale_ms: float = STALE_MS) -> None:
        if not (hold_off_ms >= 0 and stale_ms > 0):
            raise BadInputError("hold_off_ms must be 0 or more, and stale_ms above 0")
        self._hold_off_s = hold_off_ms / 1000
        self._stale_s = stale_ms / 1000
        self._tentative: list[TrackState] = []
        self._identities = Identities()
        self._answered_s = -math.inf
        self._intervals_s: deque[float] = deque(maxlen=3)
        self._forced_s = -math.inf
        self._outside_s = -math.inf

    def emptied(self) -> Self:
        """A tracker with these settings, and no polyps."""
        return type(self)(1000 * self._hold_off_s, 1000 * self._stale_s)

    def force_detect(self, time_s: float) -> bool:
        """Whether to send this frame past the gates: while a polyp is in play, and at intervals."""
        tracks = (*self._confirmed(), *self._tentative)
        is_following = any(time_s - track.last.time_s <= self._stale_s for track in tracks)
        if not is_following and time_s - self._forced_s < FORCE_INTERVAL_S:
            return False
        self._forced_s = time_s
        return True

    def update(self, result: Result, time_s: float, screen: ScreenState | None = None) -> None:
        """Take the next answer."""
        if self._answered_s > -math.inf:
            self._intervals_s.append(time_s - self._answered_s)
        self._answered_s = time_s
        # The shortest of the last few intervals is the source's own, and not a pause.
        interval_s = min(self._intervals_s, default=0.0)

        # 1. A track ends when it has gone unseen for too long, in time and in answers.
        self._end_tracks(unseen_since_s=time_s - max(self._stale_s, 1.5 * interval_s))
        if result.outside:
            self._end_tracks(unseen_since_s=time_s)
            self._outside_s = time_s
        if time_s - self._outside_s < STILL_OUTSIDE_S:
            return

        # 2. Each track goes on with the nearest sighting that also looks like it.
        unmatched = self._follow(_sightings(result, time_s, screen), time_s)

        # 3. Any other sighting starts a track, unless it is a part of one that has a marker.
        for sighting in unmatched:
            if not self._is_accounted_for(sighting):
                self._start_track(sighting, seen_for_s=interval_s if interval_s > _SPARSE_S else 0)

        # 4. A track that outlasts the hold-off becomes an earlier polyp, or a new one.
        for track in list(self._tentative):
            unseen_s = time_s - track.last.time_s
            if unseen_s == 0 and track.evidence_s >= self._hold_off_s - 1e-6:
                self._identities.admit(track)
                self._tentative.remove(track)
            elif unseen_s > 0 and unseen_s >= self._hold_off_s:
                self._tentative.remove(track)
        self._identities.review(time_s)

    def rescale(self, factors: Array) -> None:
        """Carry the tracks over to frames that are `[across, down]` times as large."""
        for track in (*self._confirmed(), *self._tentative):
            track.rescale(factors)

    def tracks(self, time_s: float) -> tuple[Track, ...]:
        """The markers for the frame that was captured at `time_s`."""
        return tuple(
            _marker(identity, track, time_s)
            for identity, track in self._identities.in_view()
            if not track.is_displaced and time_s - track.last.time_s <= self._stale_s
        )

    def _confirmed(self) -> list[TrackState]:
        return [track for _, track in self._identities.in_view()]

    def _end_tracks(self, unseen_since_s: float) -> None:
        self._tentative = [t for t in self._tentative if t.last.time_s >= unseen_since_s]
        for identity, track in self._identities.in_view():
            if track.last.time_s < unseen_since_s:
                identity.end_track()

    def _follow(self, sightings: list[Sighting], time_s: float) -> list[Sighting]:
        """Match greedily, confirmed tracks first. Returns the sightings that are left."""
        left = list(sightings)
        for tracks in (self._confirmed(), self._tentative):
            jumps = {(track, seen): track.jump(seen) for track in tracks for seen in left}
            waiting = list(tracks)
            for track, seen in sorted(jumps, key=jumps.__getitem__):
                is_free = track in waiting and seen in left
                if is_free and jumps[track, seen] < 1 and track.looks_like(seen):
                    track.follow(seen)
                    waiting.remove(track)
                    left.remove(seen)
            for track in waiting:
                track.miss(time_s)
        return left

    def _is_accounted_for(self, sighting: Sighting) -> bool:
        confirmed = self._confirmed()
        sighted = [t for t in (*confirmed, *self._tentative) if t.last.time_s == sighting.time_s]
        if any(track.is_nested_with(sighting) for track in sighted):
            return True
        # A processor shows the live view as an inset in a frozen one, with the same polyp in it.
        if sighting.is_repeat and any(track in confirmed for track in sighted):
            return True
        return any(track.contains(sighting) and not track.is_displaced for track in confirmed)

    def _start_track(self, sighting: Sighting, seen_for_s: float) -> None:
        # A marker must not coast, with its caption, over something that looks different.
        for track in self._confirmed():
            if track.last.time_s < sighting.time_s and track.jump(sighting) < 1:
                track.is_displaced = True
        track = TrackState(sighting)
        track.evidence_s = seen_for_s
        self._tentative.append(track)


def _sightings(result: Result, time_s: float, screen: ScreenState | None) -> list[Sighting]:
    is_clear = (
        result.gate not in (Status.BLURRY, Status.OBSCURED)
        and result.sharpness >= CLEAR_SHARPNESS
        and result.obstruction <= CLEAR_OBSTRUCTION
    )
    return [
        Sighting(
            polyp=polyp,
            box=np.array(polyp.xyxy),
            appearance=Appearance.of(polyp.embedding),
            time_s=time_s,
            is_clear=is_clear,
            is_repeat=screen is not None and screen.repeated,
            is_frozen=screen is not None and screen.frozen_since_s is not None,
        )
        for polyp in result.polyps
    ]


def _marker(identity: Identity, track: TrackState, time_s: float) -> Track:
    detection = track.last.polyp
    diagnosis = identity.diagnosis
    # With no embedding to vouch that this is still the same polyp, the frame must say so itself.
    if diagnosis and detection.embedding is None and detection.label != diagnosis.label:
        diagnosis = None
    return Track(
        id=identity.id,
        xyxy=tuple(track.box_at(time_s).tolist()),
        score=detection.score,
        label=diagnosis.label if diagnosis else None,
        confidence=diagnosis.confidence if diagnosis else None,
        first_seen_s=identity.first_seen_s,
        last_seen_s=track.last.time_s,
        detection=detection,
        merged_ids=identity.merged_ids,
    )
