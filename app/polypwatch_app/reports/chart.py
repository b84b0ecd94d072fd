"""Lay out a report's timeline. Each thing has a row of its own, so no label can cover another."""

from collections import defaultdict
from dataclasses import dataclass

from polypwatch_app.reports.report import Report
from polypwatch_app.reports.timeline import Span

WIDTH = 1000
"""Of a row, in the units of its paths."""

_LANE_NAMES = {
    "clear": "Good view",
    "blurry": "Blurred",
    "obscured": "Soiled",
    "gap": "No assistance",
    "outside": "Outside the body",
}
_NARROWEST_GAP = 1.5  # so that a short gap in a long procedure still shows
_MAX_TICKS = 6
_TICK_STEPS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)


@dataclass(frozen=True)
class Lane:
    """The row of one kind of view."""

    kind: str
    name: str
    total_s: float
    path: str
    """An SVG path that is `WIDTH` wide and 1 high."""


def lanes(report: Report) -> list[Lane]:
    """One for each kind of view that the procedure had."""
    by_kind: dict[str, list[Span]] = defaultdict(list)
    for span in report.timeline:
        if not span.is_lead_in:
            by_kind[span.view if span.view in _LANE_NAMES else "gap"].append(span)
    return [
        Lane(
            kind=kind,
            name=name,
            total_s=sum(span.duration_s for span in by_kind[kind]),
            path=_path(by_kind[kind], report.duration_s, _NARROWEST_GAP if kind == "gap" else 0),
        )
        for kind, name in _LANE_NAMES.items()
        if by_kind[kind]
    ]


def ticks_s(duration_s: float) -> range:
    """Round times for the axis, few enough to stay apart on a narrow screen."""
    roomy = (step_s for step_s in _TICK_STEPS_S if duration_s / step_s < _MAX_TICKS)
    step_s = next(roomy, 3600 * int(1 + duration_s / 3600 / _MAX_TICKS))
    return range(0, int(duration_s) + 1, step_s)


def _path(spans: list[Span], duration_s: float, narrowest: float) -> str:
    scale = WIDTH / (duration_s or 1)
    bars = []
    for span in spans:
        width = max(span.duration_s * scale, narrowest)
        left = min(span.start_s * scale, WIDTH - width)
        bars.append(f"M{left:.2f} 0h{width:.2f}v1H{left:.2f}z")
    return "".join(bars)
