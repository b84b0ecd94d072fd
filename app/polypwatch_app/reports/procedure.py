"""Keep the record of one procedure as it goes: its polyps, their review and its timeline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from polypwatch import Outcome, Polyp, Track
from polypwatch.live.loop import Answer
from polypwatch_app.reports.best_view import BestView, merit_of
from polypwatch_app.reports.findings import Finding, Review, revise
from polypwatch_app.reports.report import Details, Report
from polypwatch_app.reports.timeline import LONGEST_FRAME_S, Cause, Timeline, view_kind


@dataclass
class _Seen:
    """One polyp so far. Times are on the procedure's clock."""

    track: Track
    """Its latest marker."""
    best_view: BestView
    alert_s: float
    merged_ids: set[int] = field(default_factory=set)
    """The ids that it has taken over."""
    apart_ids: set[int] = field(default_factory=set)
    """The ids that the tracker has given it, and that stay findings for the sake of a review."""
    review: Review = field(default_factory=Review)


class Procedure:
    """Collects the outcomes of a video's frames, in order, and makes their report.

    Args:
        name: The room's, or the recording's.
        start_s: The time of the start, on the clock of the frames.
        started_at: The date and time of the start, in ISO 8601.
        source: A recording's path.

    Example:
        >>> procedure = Procedure("colon.mp4")
        >>> for outcome in outcomes:
        ...     procedure.add_outcome(outcome)
        >>> write_report(procedure.record(), "results/colon")
    """

    def __init__(
        self,
        name: str,
        start_s: float = 0.0,
        started_at: str | None = None,
        source: str | None = None,
    ) -> None:
        self._name = name
        self._start_s = start_s
        self._started_at = started_at
        self._source = source
        self._details = Details()
        self._timeline = Timeline()
        self._seen: dict[int, _Seen] = {}
        self._versions: set[str] = set()
        self._frames = 0
        self._frames_with_a_box = 0
        self._last_frame_s = start_s
        self._frame_interval_s = 0.0

    @property
    def polyps(self) -> int:
        """How many the model has found so far."""
        return len(self._seen)

    def add_outcome(self, outcome: Outcome) -> None:
        """Take the next frame. One that was not analysed, or came before the start, is ignored."""
        if outcome.kind == "analysed" and outcome.answer and outcome.captured_s >= self._start_s:
            self.add(outcome.answer, outcome.tracks)

    def record(self, end_s: float | None = None) -> Report:
        """The report up to `end_s`, on the clock of the frames, or to the end of the last frame."""
        if end_s is None:
            end_s = self._last_frame_s + self._frame_interval_s
        duration_s = self._since(max(end_s, self._last_frame_s))
        return Report(
            name=self._name,
            source=self._source,
            case=self._details.case,
            started_at=self._started_at,
            duration_s=duration_s,
            caecum_s=self._details.caecum_s,
            model_versions=tuple(sorted(self._versions)),
            frames=self._frames,
            frames_with_a_box=self._frames_with_a_box,
            polyps=self._findings(),
            timeline=self._timeline.spans(duration_s),
        )

    # The methods from here on serve `analyze` and `watch`, and are not public.

    def add(self, answer: Answer, tracks: Sequence[Track]) -> None:
        """Take a frame's answer, and the markers for that frame."""
        capture = answer.capture
        kind = view_kind(answer.result)
        frozen_since_s = capture.screen.frozen_since_s
        if frozen_since_s is None or kind == "outside":
            self._timeline.add(self._since(capture.time_s), kind)
        else:
            self._timeline.freeze(self._since(frozen_since_s), self._since(capture.time_s))
        self._versions.add(answer.result.model_version)
        self._frames += 1
        self._frames_with_a_box += bool(answer.result.polyps)
        self._frame_interval_s = min(capture.time_s - self._last_frame_s, LONGEST_FRAME_S)
        self._last_frame_s = capture.time_s
        for track in tracks:
            # A track that coasts has only a guess.
            if track.detection and track.last_seen_s == capture.time_s:
                self._add_sighting(track, track.detection, answer)

    def explain_silence(self, time_s: float, cause: Cause) -> None:
        self._timeline.explain_silence(self._since(time_s), cause)

    def review(self, number: int, changes: Mapping[str, Any]) -> None:
        """Change the endoscopist's review of one finding."""
        for finding in revise(self._findings(), number, changes):
            self._seen[finding.id].review = finding.review

    def describe(self, changes: Mapping[str, Any], time_s: float) -> None:
        """Change the `case` or `caecum_s`, at `time_s`."""
        self._details = self._details.changed(changes, self._since(time_s))

    def _add_sighting(self, track: Track, detection: Polyp, answer: Answer) -> None:
        seen = self._seen.get(track.id)
        if seen is None:
            seen = _Seen(track, BestView(track, detection, answer), alert_s=track.last_seen_s)
            self._seen[track.id] = seen
        elif merit_of(track, detection, answer) > seen.best_view.merit:
            seen.best_view = BestView(track, detection, answer)
        seen.track = track
        for number in sorted(set(track.merged_ids) - seen.merged_ids - seen.apart_ids):
            self._recognise(number, seen)

    def _recognise(self, number: int, kept: _Seen) -> None:
        """The tracker has found that `number` is the polyp `kept`. That undoes no review."""
        later = self._seen.get(number)
        if later and (self._is_reviewed(later) or kept.review.dismissed):
            kept.apart_ids.add(number)
            if not any(e.review.dismissed or e.review.merged_into for e in (kept, later)):
                self.review(number, {"merged_into": kept.track.id})
            return
        kept.merged_ids.add(number)
        if later:
            del self._seen[number]
            kept.alert_s = min(kept.alert_s, later.alert_s)
            kept.best_view = max(kept.best_view, later.best_view, key=lambda view: view.merit)

    def _is_reviewed(self, seen: _Seen) -> bool:
        merge_targets = {other.review.merged_into for other in self._seen.values()}
        return seen.review.is_given or seen.track.id in merge_targets

    def _findings(self) -> list[Finding]:
        return [self._finding(self._seen[number]) for number in sorted(self._seen)]

    def _finding(self, seen: _Seen) -> Finding:
        track = seen.track
        has_embedding = track.detection is not None and track.detection.embedding is not None
        diagnosed = track if has_embedding else seen.best_view.track
        return Finding(
            id=track.id,
            merged_ids=tuple(sorted(seen.merged_ids)),
            label=diagnosed.label,
            confidence=diagnosed.confidence and round(diagnosed.confidence, 4),
            first_seen_s=self._since(track.first_seen_s),
            alert_s=self._since(seen.alert_s),
            last_seen_s=self._since(track.last_seen_s),
            picture_s=self._since(seen.best_view.track.last_seen_s),
            picture=seen.best_view.picture(diagnosed.label),
            picture_box=seen.best_view.box,
            review=seen.review,
        )

    def _since(self, time_s: float) -> float:
        return round(max(time_s - self._start_s, 0), 3)
