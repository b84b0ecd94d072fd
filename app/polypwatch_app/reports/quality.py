"""The quality of an examination, from its timeline: the withdrawal, the view and the gaps."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from polypwatch_app.reports.timeline import ANALYSED_KINDS, Span, ViewKind

STANDARD_WITHDRAWAL_S = 360

_WITHOUT_PICTURE = ("no_picture", "no_signal")
_SAME_GAP_S = 1.0  # gaps of one kind that are nearer than this are listed as one


@dataclass(frozen=True)
class Quality:
    """Of a stretch of the procedure, less its time outside the body."""

    duration_s: float
    clear_s: float
    """The part of it with a clear view."""
    unanalysed_s: float
    """The part of it in which the view is not known."""
    soiled_share: float | None
    """Of the analysed frames, each weighted by its time. None if there were none."""


def measure_quality(timeline: Sequence[Span], from_s: float = 0.0) -> Quality:
    """From `from_s` to the end.

    While no frame is analysed, the scope is taken to stay where it was last seen. If the picture
    goes and never returns, the examination ended there, since the scope has been unplugged.
    """
    seconds: dict[ViewKind, float] = defaultdict(float)
    is_inside = True
    without_picture_s = 0.0
    for span in timeline:
        if span.end_s <= from_s:
            continue
        duration_s = span.end_s - max(span.start_s, from_s)
        view = span.view
        if view == "outside":
            is_inside = False
            without_picture_s = 0.0
        elif view in ANALYSED_KINDS:
            is_inside = True
            seconds[view] += duration_s
            seconds["no_picture"] += without_picture_s
            without_picture_s = 0.0
        elif is_inside and (view in _WITHOUT_PICTURE or without_picture_s):
            without_picture_s += duration_s
        elif is_inside:
            seconds[view] += duration_s

    inside_s = sum(seconds.values())
    analysed_s = sum(seconds[kind] for kind in ANALYSED_KINDS)
    return Quality(
        duration_s=round(inside_s, 3),
        clear_s=round(seconds["clear"], 3),
        unanalysed_s=round(max(inside_s - analysed_s, 0), 3),
        soiled_share=round(seconds["obscured"] / analysed_s, 4) if analysed_s else None,
    )


def find_gaps(timeline: Sequence[Span]) -> dict[ViewKind, list[Span]]:
    """The times in which a polyp could not have been marked, by their reason."""
    gaps: dict[ViewKind, list[Span]] = defaultdict(list)
    for span in timeline:
        if span.kind != "unanalysed" or span.reason == "outside" or span.is_lead_in:
            continue
        earlier = gaps[span.view]
        if earlier and span.start_s - earlier[-1].end_s < _SAME_GAP_S:
            earlier[-1] = Span.of(span.view, earlier[-1].start_s, span.end_s)
        else:
            earlier.append(span)
    return dict(gaps)
