"""The main figures, and which of two sets of weights is better on each.

Both sets see the same frames, so the difference is resampled in pairs. That interval is much
narrower than the two figures' own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypedDict

import numpy as np
from rich.table import Table

from polypwatch.contract import Array
from polypwatch_serving.cascade.uncertainty import diagnose
from polypwatch_serving.weights.format import WeightsInfo
from polypwatch_training.data.manifest import Frame
from polypwatch_training.evaluation.detection import counts
from polypwatch_training.evaluation.intervals import Estimate, estimate
from polypwatch_training.evaluation.measuring import gated
from polypwatch_training.evaluation.observing import Observation


class _Ratio(NamedTuple):
    """A figure that is one count divided by another."""

    parts: Array
    """`[frames, 2]`: what each frame adds to the numerator and to the denominator."""
    more_is_better: bool = True
    is_overall: bool = True


class Difference(TypedDict):
    change: Estimate
    """The later weights' figure less the first's."""
    verdict: Literal["better", "worse", "no clear difference"]
    is_overall: bool
    """False for a figure of one source."""


@dataclass(frozen=True)
class Summary:
    """The main figures of one set of weights, through the whole cascade."""

    frames: list[Frame]
    ratios: dict[str, _Ratio]

    def figures(self) -> dict[str, Estimate]:
        return {
            name: estimate(_value, self.frames, ratio.parts) for name, ratio in self.ratios.items()
        }

    def against(self, first: "Summary") -> dict[str, Difference]:
        """How these weights differ from the first, on each figure that both have."""
        differences = {}
        for name, ratio in self.ratios.items():
            if name not in first.ratios:
                continue
            change = estimate(_change, self.frames, first.ratios[name].parts, ratio.parts)
            difference = Difference(
                change=change, verdict="no clear difference", is_overall=ratio.is_overall
            )
            has_risen = (change["low"] or 0) > 0
            has_fallen = (change["high"] or 0) < 0
            if has_risen or has_fallen:
                difference["verdict"] = "better" if has_risen == ratio.more_is_better else "worse"
            differences[name] = difference
        return differences


def summarise(observations: Sequence[Observation], info: WeightsInfo) -> Summary:
    calibration = info.calibration
    frames = [seen.frame for seen in observations]
    is_boxed = np.array([frame.is_boxed for frame in frames])
    has_polyp = np.array([bool(frame.has_polyp) for frame in frames])
    is_stopped = np.array([seen.gate(calibration) is not None for seen in observations])
    true, false, missed = (
        counts(gated(observations, calibration), calibration.min_score).T * is_boxed
    )
    is_polyp_free = is_boxed & ~has_polyp
    right, answered, diagnosed = np.array([_diagnoses(seen, info) for seen in observations]).T

    f1 = np.c_[2 * true, 2 * true + false + missed]
    ratios = {
        "F1": _Ratio(f1),
        "recall": _Ratio(np.c_[true, true + missed]),
        "precision": _Ratio(np.c_[true, true + false]),
        "polyp-free frames with a box": _Ratio(
            np.c_[is_polyp_free & (false > 0), is_polyp_free], more_is_better=False
        ),
        "polyp frames lost to the gates": _Ratio(
            np.c_[has_polyp & is_stopped, has_polyp], more_is_better=False
        ),
        "polyps that get a diagnosis": _Ratio(np.c_[answered, diagnosed]),
        "diagnoses that are right": _Ratio(np.c_[right, answered]),
    }
    sources = sorted({frame.source for frame in frames if frame.is_boxed and frame.boxes})
    for source in sources if len(sources) > 1 else ():
        belongs = np.array([[frame.source == source] for frame in frames])
        ratios[f"F1, {source}"] = _Ratio(f1 * belongs, is_overall=False)
    return Summary(frames, {name: r for name, r in ratios.items() if r.parts[:, 1].any()})


def _diagnoses(seen: Observation, info: WeightsInfo) -> tuple[int, int, int]:
    """The numbers of right answers, of answers, and of polyps whose diagnosis is known."""
    polyps = [polyp for polyp in seen.polyps if polyp.label in info.classes]
    is_right = []
    for polyp in polyps:
        diagnosis = diagnose(polyp.evidence, info.calibration)
        if diagnosis.accepted:
            is_right.append(info.classes[diagnosis.probabilities.argmax()] == polyp.label)
    return sum(is_right), len(is_right), len(polyps)


def _value(parts: Array) -> float:
    numerator, denominator = parts.sum(axis=0)
    return float(numerator / denominator) if denominator else np.nan


def _change(first: Array, later: Array) -> float:
    return _value(later) - _value(first)


class Verdict:
    """The main figures of each set of weights, and each later set against the first."""

    def __init__(self, summaries: dict[str, Summary]) -> None:
        first, *later = summaries
        self.figures = {name: summary.figures() for name, summary in summaries.items()}
        self.differences = {name: summaries[name].against(summaries[first]) for name in later}
        self._first = first

    def losses(self) -> list[str]:
        """The overall figures on which a later set is clearly worse than the first."""
        return [
            figure
            for differences in self.differences.values()
            for figure, difference in differences.items()
            if difference["verdict"] == "worse" and difference["is_overall"]
        ]

    def tables(self) -> list[Table]:
        """One for a single set of weights, and otherwise one for each later set."""
        first = self.figures[self._first]
        if not self.differences:
            table = Table("", "value (95% interval)", box=None)
            for figure, value in first.items():
                table.add_row(figure, _text(value))
            return [table]
        tables = []
        for name, differences in self.differences.items():
            table = Table("", "A", "B", "B - A (95% interval)", "B is", box=None)
            for figure in first | self.figures[name]:
                values = [_number(each.get(figure)) for each in (first, self.figures[name])]
                difference = differences.get(figure)
                change = (
                    [_text(difference["change"], "+"), difference["verdict"]] if difference else []
                )
                table.add_row(figure, *values, *change)
            tables.append(table)
        return tables

    def sentences(self) -> list[str]:
        """One for each later set: which is better on what."""
        sentences = []
        for name, differences in self.differences.items():
            clauses = []
            for verdict in ("better", "worse"):
                figures = [key for key, each in differences.items() if each["verdict"] == verdict]
                if figures:
                    clauses.append(f"{verdict} on: {'; '.join(figures)}")
            said = ", and ".join(clauses) or "not clearly better or worse on any figure"
            sentences.append(f"Against {self._first} (A), {name} (B) is {said}.")
        return sentences


def _number(value: Estimate | None, sign: str = "") -> str:
    return "-" if value is None or value["value"] is None else f"{value['value']:{sign}.3f}"


def _text(value: Estimate, sign: str = "") -> str:
    if value["low"] is None:
        return _number(value, sign)
    return f"{_number(value, sign)} ({value['low']:{sign}.3f} to {value['high']:{sign}.3f})"
