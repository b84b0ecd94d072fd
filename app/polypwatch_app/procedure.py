"""Keep the record of one procedure as it goes: its polyps and its timeline."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from polypwatch import Result, Status, Track
from polypwatch.contract import XYXY, Array
from polypwatch.imaging import bound
from polypwatch_app.overlay import draw_marker

FORMAT_VERSION = 1
KINDS = ("clear", "blurry", "obscured", "unanalysed")
_LONGEST_FRAME_S = 1.0  # a longer silence is time that nobody analysed
_PICTURE_SIDE = 560


@dataclass
class _Finding:
    track: Track
    alert_s: float
    merit: float = -math.inf
    picture_s: float = 0.0
    jpeg: bytes = b""


class Procedure:
    """Times are on the clock of the tracks, and are reported from `start_s`."""

    def __init__(self, name: str, start_s: float = 0.0, started_at: str | None = None) -> None:
        self._name, self._start_s, self._started_at = name, start_s, started_at
        self._findings: dict[int, _Finding] = {}
        self._changes = [(start_s, "unanalysed")]
        self._last_s = start_s
        self._versions: dict[str, None] = {}

    @property
    def polyps(self) -> int:
        return len(self._findings)

    def add(
        self, frame: Array, time_s: float, result: Result | None, tracks: Sequence[Track]
    ) -> None:
        """`frame` is the one that `result` answers, unmarked. No result means no assistance."""
        self._advance(time_s, _kind(result))
        if result is None or result.picture is None:
            return
        self._versions[result.model_version] = None
        for track in tracks:
            finding = self._findings.setdefault(track.id, _Finding(track, time_s))
            finding.track = track
            # The best is a sure detection in a sharp frame. A track that coasts has only a guess.
            seen = next((polyp for polyp in result.polyps if polyp.score == track.score), None)
            merit = seen.score * math.log1p(result.sharpness) if seen else -1
            if merit > finding.merit:
                finding.merit, finding.picture_s = merit, track.last_seen_s
                finding.jpeg = _picture(frame, result, (seen or track).xyxy)

    def summary(self, end_s: float, note: str | None = None) -> dict[str, Any]:
        """The report's content. `note` says why a record is incomplete."""
        self._advance(end_s, "unanalysed")
        ends = [start for start, _ in self._changes[1:]] + [end_s]
        spans = [
            (kind, self._since(start), self._since(end))
            for (start, kind), end in zip(self._changes, ends, strict=True)
            if end > start
        ]
        return {
            "format_version": FORMAT_VERSION,
            "name": self._name,
            "started_at": self._started_at,
            "duration_s": self._since(end_s),
            "model_versions": list(self._versions),
            "note": note,
            "polyps": [self._describe(finding) for finding in self._findings.values()],
            "seconds": {
                kind: round(sum(end - start for k, start, end in spans if k == kind), 3)
                for kind in KINDS
            },
            "timeline": [{"kind": k, "start_s": start, "end_s": end} for k, start, end in spans],
        }

    def _advance(self, time_s: float, kind: str) -> None:
        if time_s - self._last_s > _LONGEST_FRAME_S:
            self._advance(self._last_s + _LONGEST_FRAME_S / 2, "unanalysed")
        if kind != self._changes[-1][1]:
            self._changes.append((time_s, kind))
        self._last_s = time_s

    def _describe(self, finding: _Finding) -> dict[str, Any]:
        track = finding.track
        return {
            "id": track.id,
            "label": track.label,
            "confidence": track.confidence and round(track.confidence, 4),
            "first_seen_s": self._since(track.first_seen_s),
            "alert_s": self._since(finding.alert_s),
            "last_seen_s": self._since(track.last_seen_s),
            "picture_s": self._since(finding.picture_s),
            "picture": "data:image/jpeg;base64," + base64.b64encode(finding.jpeg).decode(),
        }

    def _since(self, time_s: float) -> float:
        return round(max(time_s - self._start_s, 0), 3)


def _kind(result: Result | None) -> str:
    if result is None or result.picture is None:
        return "unanalysed"
    return str(result.gate) if result.gate in (Status.BLURRY, Status.OBSCURED) else "clear"


def _picture(frame: Array, result: Result, xyxy: XYXY) -> bytes:
    """The endoscope's picture alone: the rest of the screen may name the patient."""
    assert result.picture
    image = bound(result.picture.crop(frame), _PICTURE_SIDE).copy()
    box = (np.array(xyxy) - result.picture[:2] * 2) * len(image) / result.picture.height
    draw_marker(image, tuple(box))
    return cv2.imencode(".jpg", image)[1].tobytes()
