"""The polyps of a procedure. Only its appearance can make a track one of the earlier ones."""

import itertools
from dataclasses import dataclass, field

from polypwatch.live.appearance import ALIKE, Appearance
from polypwatch.live.diagnosis import Diagnosis, DiagnosisHistory
from polypwatch.live.track_state import TrackState

# Distances between appearances. The more speaks against a join, the nearer they must be.
_AFTER_BRIEF_LOSS = 1.1 * ALIKE
_AFTER_LONG_ABSENCE = 0.9 * ALIKE
_DESPITE_OTHER_DIAGNOSIS = 0.8 * ALIKE
_CLEARLY_UNLIKE = 1.15 * ALIKE  # a join is harder to undo than to make, so that no id flickers
_BRIEF_LOSS_S = 1.5  # the detector often loses a polyp for this long, while it is still in view
_LONG_ABSENCE_S = 60.0  # by then the scope has moved on, and the polyps of one colon look alike
_ENOUGH_TO_REVISE_S = 1.0


@dataclass(eq=False)
class Identity:
    """One polyp, over all its tracks."""

    id: int
    first_seen_s: float
    track: TrackState | None
    """The track that shows it now."""
    past_appearance: Appearance = field(default_factory=Appearance)
    past_history: DiagnosisHistory = field(default_factory=DiagnosisHistory)
    past_seen_s: float = 0.0
    """The last sighting of its earlier tracks."""
    diagnosis: Diagnosis | None = None
    merged_ids: tuple[int, ...] = ()
    others: set[int] = field(default_factory=set)
    """The ids of polyps that are known to be other ones, as those in view beside it are."""

    @property
    def appearance(self) -> Appearance:
        return self.past_appearance + self.track.appearance if self.track else self.past_appearance

    @property
    def history(self) -> DiagnosisHistory:
        return self.past_history + self.track.history if self.track else self.past_history

    @property
    def last_seen_s(self) -> float:
        return self.track.last.time_s if self.track else self.past_seen_s

    def end_track(self) -> None:
        self.past_appearance = self.appearance
        self.past_history = self.history
        self.past_seen_s = self.last_seen_s
        self.track = None


class Identities:
    """Numbers the polyps from 1, and keeps each track with the polyp that it looks like."""

    def __init__(self) -> None:
        self._known: list[Identity] = []
        self._last_id = 0

    def in_view(self) -> list[tuple[Identity, TrackState]]:
        return [(identity, identity.track) for identity in self._known if identity.track]

    def admit(self, track: TrackState) -> None:
        """Take a track that has outlasted the hold-off. When in doubt, it is a new polyp."""
        earlier = self._most_alike(Identity(0, track.first_seen_s, track))
        if earlier is None:
            self._add_new(track)
        else:
            earlier.end_track()
            earlier.track = track

    def review(self, time_s: float) -> None:
        """Correct earlier decisions by the sightings that have come since."""
        sighted = [pair for pair in self.in_view() if pair[1].last.time_s == time_s]
        for (identity, track), (other, other_track) in itertools.permutations(sighted, 2):
            # A frozen picture may hold the live one as an inset, with the same polyp in it.
            if not track.last.is_repeat and not track.is_nested_with(other_track.last):
                identity.others.add(other.id)
        for identity, track in sighted:
            if _was_mistaken(identity, track):
                identity.track = None
                self._add_new(track)
            else:
                self._merge_if_alike(identity, track)
        for identity, _ in self.in_view():
            identity.diagnosis = identity.history.diagnosis(shown=identity.diagnosis)

    def _add_new(self, track: TrackState) -> None:
        self._last_id += 1
        self._known.append(Identity(self._last_id, track.first_seen_s, track))

    def _merge_if_alike(self, identity: Identity, track: TrackState) -> None:
        """The first frames of a track are often poor, and later ones show that it is known."""
        other = self._most_alike(identity)
        if other is None:
            return
        other.end_track()
        kept, gone = sorted((identity, other), key=lambda each: each.id)
        kept.track = track
        kept.past_appearance += gone.past_appearance
        kept.past_history += gone.past_history
        kept.merged_ids += (gone.id, *gone.merged_ids)
        kept.others |= gone.others
        self._known.remove(gone)

    def _most_alike(self, present: Identity) -> Identity | None:
        """The polyp that `present` may be, among those that are not in view just now."""
        appearance = present.appearance
        distances = {}
        for known in self._known:
            is_other = not present.others.isdisjoint((known.id, *known.merged_ids))
            if is_other or known.last_seen_s == present.last_seen_s:
                continue
            distance = appearance.distance(known.appearance)
            if distance < _AFTER_BRIEF_LOSS and distance < _limit(present, known):
                distances[known] = distance
        return min(distances, key=distances.__getitem__, default=None)


def _limit(present: Identity, known: Identity) -> float:
    if _contradict(present.history, known.history):
        return _DESPITE_OTHER_DIAGNOSIS
    absent_s = present.first_seen_s - known.last_seen_s
    if absent_s < _BRIEF_LOSS_S:
        return _AFTER_BRIEF_LOSS
    return _AFTER_LONG_ABSENCE if absent_s > _LONG_ABSENCE_S else ALIKE


def _was_mistaken(identity: Identity, track: TrackState) -> bool:
    """Whether a track that was taken for this polyp has since shown itself to be another."""
    if not identity.past_appearance.is_known or track.evidence_s < _ENOUGH_TO_REVISE_S:
        return False
    is_contradicted = _contradict(track.history, identity.past_history)
    limit = _DESPITE_OTHER_DIAGNOSIS if is_contradicted else _CLEARLY_UNLIKE
    return track.appearance.distance(identity.past_appearance) >= limit


def _contradict(one: DiagnosisHistory, other: DiagnosisHistory) -> bool:
    first = one.diagnosis()
    second = other.diagnosis()
    return first is not None and second is not None and first.label != second.label
