"""From a video's lines and its review to short lists of frames, before any frame is decoded."""

import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from polypwatch import Status
from polypwatch.boxes import share_inside
from polypwatch.contract import XYXY
from polypwatch.live.tracker import STILL_OUTSIDE_S
from polypwatch_app.reports import Report
from polypwatch_app.reports.findings import Lesion

Line = Mapping[str, Any]
"""Of `frames.jsonl`."""

_SURE_SCORE = 0.6
_SAME_POLYP_SHARE = 0.5  # of the smaller box, inside the larger
_CHOICE = 4  # candidates for each frame that is wanted, since some will be near-duplicates


class Quotas(NamedTuple):
    per_polyp: int
    """Also for each dismissed finding."""
    doubtful: int
    """For each video."""


class Proposal(NamedTuple):
    """A model-labelled box."""

    xyxy: XYXY
    label: str | None


@dataclass(frozen=True)
class Candidate:
    frame: int
    time_s: float
    boxes: tuple[Proposal, ...]
    reason: str
    merit: float
    """Among the candidates of one short list."""


class ShortList(NamedTuple):
    candidates: list[Candidate]
    wanted: int


class _Sighting(NamedTuple):
    xyxy: XYXY
    label: str | None
    score: float | None
    """None where a marker was shown, and the detector saw nothing."""
    lesion: Lesion | None


def short_lists(lines: Iterable[Line], report: Report, quotas: Quotas) -> list[ShortList]:
    """One for each dismissed finding, one for each polyp, and one of the doubtful frames."""
    lesions = [*report.dismissed, *report.lesions]
    of_lesion: dict[int, list[Candidate]] = defaultdict(list)
    doubtful = []
    for line in _usable(lines):
        sightings = list(_sightings(line, lesions))
        # What the endoscopist dismissed comes without its box, as the negative that it is.
        standing = [each for each in sightings if not (each.lesion and each.lesion.is_dismissed)]
        boxes = tuple(Proposal(each.xyxy, each.label) for each in standing)
        place = line["frame"], line["time_s"], boxes
        for _, _, score, lesion in sightings:
            if lesion and score is not None:
                reason = f"{'dismissed finding' if lesion.is_dismissed else 'polyp'} {lesion.id}"
                of_lesion[lesion.id].append(Candidate(*place, reason, score))
        doubt, reason = max((_doubt(each, line) for each in standing), default=(0.0, ""))
        if doubt:
            doubtful.append(Candidate(*place, reason, doubt))

    spread = (_best_of_runs(of_lesion[lesion.id], _CHOICE * quotas.per_polyp) for lesion in lesions)
    return [
        *(ShortList(candidates, quotas.per_polyp) for candidates in spread),
        ShortList(_best_of_seconds(doubtful, _CHOICE * quotas.doubtful), quotas.doubtful),
    ]


def _usable(lines: Iterable[Line]) -> list[Line]:
    """Those with a box, less any that may show the room: the gate can miss a frame of it."""
    boxed = []
    outside_s = []
    for line in lines:
        if line.get("outside"):
            outside_s.append(line["time_s"])
        elif line["picture"] and (line["polyps"] or line["tracks"]):
            boxed.append(line)

    def is_near_outside(time_s: float) -> bool:
        after = bisect.bisect(outside_s, time_s - STILL_OUTSIDE_S)
        return after < len(outside_s) and outside_s[after] < time_s + STILL_OUTSIDE_S

    return [line for line in boxed if not is_near_outside(line["time_s"])]


def _sightings(line: Line, lesions: Sequence[Lesion]) -> Iterator[_Sighting]:
    """The frame's detections, and its markers that have none."""
    unseen = list(line["tracks"])
    for polyp in line["polyps"]:
        track = max(line["tracks"], key=lambda each: _overlap(each, polyp), default=None)
        if track and _overlap(track, polyp) >= _SAME_POLYP_SHARE:
            lesion = _lesion_of(track["id"], lesions)
            unseen = [each for each in unseen if each is not track]
        else:
            lesion = _lesion_before_its_alert(line["time_s"], lesions)
        label = lesion.diagnosis if lesion else polyp["label"]
        yield _Sighting(tuple(polyp["xyxy"]), label, polyp["score"], lesion)
    for track in unseen:
        lesion = _lesion_of(track["id"], lesions)
        yield _Sighting(tuple(track["xyxy"]), lesion.diagnosis if lesion else None, None, lesion)


def _overlap(one: Line, other: Line) -> float:
    boxes = np.array(one["xyxy"]), np.array(other["xyxy"])
    return max(share_inside(*boxes), share_inside(*boxes[::-1]))


def _lesion_of(track_id: int, lesions: Sequence[Lesion]) -> Lesion | None:
    for lesion in lesions:
        if any(track_id in (each.id, *each.merged_ids) for each in lesion.findings):
            return lesion
    return None


def _lesion_before_its_alert(time_s: float, lesions: Sequence[Lesion]) -> Lesion | None:
    """A polyp has no marker during its hold-off. With two in theirs, a box could be either."""
    waiting = [
        lesion
        for lesion in lesions
        if any(each.first_seen_s <= round(time_s, 3) < each.alert_s for each in lesion.findings)
    ]
    return waiting[0] if len(waiting) == 1 else None


def _doubt(sighting: _Sighting, line: Line) -> tuple[float, str]:
    """How likely the model is to be wrong, from 0 to 1, and why."""
    if sighting.score is None:
        is_visible = line["gate"] not in (Status.BLURRY, Status.OBSCURED)
        return (0.6, "marker without a detection") if is_visible else (0.0, "")
    if sighting.lesion is None:
        return 0.5 + sighting.score / 2, "box that did not last"
    if sighting.score < _SURE_SCORE:
        return 1 - sighting.score, "low score"
    return (0.0, "") if sighting.label else (0.2, "no diagnosis")


def _best_of_runs(candidates: Sequence[Candidate], count: int) -> list[Candidate]:
    """The best from each of `count` equal runs, so that all of the time in view is covered."""
    runs = defaultdict(list)
    for index, candidate in enumerate(candidates if count else ()):
        runs[index * count // len(candidates)].append(candidate)
    return [max(run, key=lambda each: each.merit) for run in runs.values()]


def _best_of_seconds(candidates: Sequence[Candidate], count: int) -> list[Candidate]:
    """The best `count`, with at most one from each second."""
    rising = sorted(candidates, key=lambda each: each.merit)
    best = {int(each.time_s): each for each in rising}
    return sorted(best.values(), key=lambda each: -each.merit)[:count]
