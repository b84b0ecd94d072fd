"""Keep the record of one procedure as it goes: its polyps and its timeline."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from polypwatch import Polyp, Track
from polypwatch.imaging import bound
from polypwatch.live.loop import Answer
from polypwatch_app.media.overlay import draw_marker
from polypwatch_app.reports.timeline import Change, Timeline, view_kind

_PICTURE_SIDE = 560


@dataclass(frozen=True)
class Finding:
    """One polyp. Times are seconds from the start of the procedure."""

    id: int
    merged_ids: Sequence[int]
    """The other ids that it was shown under, until it was recognised."""
    label: str | None
    confidence: float | None
    first_seen_s: float
    alert_s: float
    last_seen_s: float
    picture_s: float
    picture: str
    """Its best view, as a data URL."""


@dataclass(frozen=True)
class Record:
    """All that is known of a procedure at one moment. A report is written from it."""

    name: str
    source: str | None
    """A recording's path."""
    started_at: str | None
    """A live procedure's date and time."""
    duration_s: float
    model_versions: Sequence[str]
    frames: int
    """How many were answered."""
    frames_with_a_box: int
    findings: Sequence[Finding]
    changes: Sequence[Change]


@dataclass(frozen=True, order=True)
class _BestView:
    """A sure detection in a sharp frame."""

    merit: tuple[bool, float]
    time_s: float
    picture: str
    track: Track = field(compare=False)


class Procedure:
    """Takes a procedure's answers in order. Their times are on a clock that reads `start_s` now."""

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
        self._timeline = Timeline()
        self._findings: dict[int, Finding] = {}
        self._best_views: dict[int, _BestView] = {}
        self._versions: set[str] = set()
        self._frames = 0
        self._frames_with_a_box = 0

    @property
    def polyps(self) -> int:
        return len(self._findings)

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
        for track in tracks:
            # A track that coasts has only a guess.
            if track.detection and track.last_seen_s == capture.time_s:
                self._add_sighting(track, track.detection, answer)

    def pause(self, time_s: float) -> None:
        self._timeline.add(self._since(time_s), "no_assistance")

    def record(self, end_s: float) -> Record:
        duration_s = self._since(end_s)
        return Record(
            name=self._name,
            source=self._source,
            started_at=self._started_at,
            duration_s=duration_s,
            model_versions=sorted(self._versions),
            frames=self._frames,
            frames_with_a_box=self._frames_with_a_box,
            findings=[self._findings[number] for number in sorted(self._findings)],
            changes=self._timeline.changes(duration_s),
        )

    def _add_sighting(self, track: Track, detection: Polyp, answer: Answer) -> None:
        time_s = self._since(track.last_seen_s)
        ids = [number for number in (track.id, *track.merged_ids) if number in self._findings]
        earlier = [self._findings.pop(number) for number in ids]
        best = max((self._best_views.pop(number) for number in ids), default=None)

        # Without an embedding, a track may have slid onto another polyp. Its picture and its
        # diagnosis then come from one and the same sighting.
        is_anonymous = detection.embedding is None
        merit = (
            is_anonymous and track.label is not None,
            detection.score * math.log1p(answer.result.sharpness),
        )
        if best is None or merit > best.merit:
            best = _BestView(merit, time_s, _picture(answer, detection), track)
        diagnosed = best.track if is_anonymous else track

        self._best_views[track.id] = best
        self._findings[track.id] = Finding(
            id=track.id,
            merged_ids=sorted(track.merged_ids),
            label=diagnosed.label,
            confidence=diagnosed.confidence and round(diagnosed.confidence, 4),
            first_seen_s=self._since(track.first_seen_s),
            alert_s=min((finding.alert_s for finding in earlier), default=time_s),
            last_seen_s=time_s,
            picture_s=best.time_s,
            picture=best.picture,
        )

    def _since(self, time_s: float) -> float:
        return round(max(time_s - self._start_s, 0), 3)


def _picture(answer: Answer, detection: Polyp) -> str:
    """From what was sent, so that it shows nothing else of the screen."""
    sent = answer.request.image
    image = bound(sent, _PICTURE_SIDE).copy()
    box = answer.request.to_sent(np.array(detection.xyxy)) * len(image) / len(sent)
    draw_marker(image, tuple(box))
    _, jpeg = cv2.imencode(".jpg", image)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.data).decode()
