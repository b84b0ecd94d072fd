"""A procedure's report: the facts that are stored, and what follows from them."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, field_serializer

from polypwatch import BadInputError
from polypwatch_app.reports.findings import (
    Finding,
    Lesion,
    ShortText,
    Stored,
    group_lesions,
    revise,
)
from polypwatch_app.reports.quality import Quality, measure_quality
from polypwatch_app.reports.timeline import ANALYSED_KINDS, REASONS, Span
from polypwatch_serving.files.records import validate

FORMAT_VERSION = 1
MIN_JUDGED_SHARE = 0.5  # with less, finding nothing says little
_DOUBTFUL_BOX_SHARE = 0.2  # of the frames: more boxes than that are no mere flicker


class Details(BaseModel):
    """What the endoscopist enters about a whole procedure."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    case: ShortText | None = None
    caecum_s: Annotated[float, Field(ge=0)] | None = None

    def changed(self, changes: Mapping[str, Any], duration_s: float) -> Self:
        details = validate(type(self), vars(self) | dict(changes), "the procedure")
        if details.caecum_s is not None and details.caecum_s > duration_s:
            raise BadInputError("the caecum cannot be marked after the end of the procedure")
        return details


class Report(Stored):
    """All that is known of a procedure. Times are seconds from its start.

    Example:
        >>> report = load_report("results/colon.report.json")
        >>> for lesion in report.lesions:
        ...     print(lesion.id, lesion.diagnosis, lesion.review.size_mm)
    """

    format_version: int = FORMAT_VERSION
    name: str
    """The room's, or the recording's."""
    source: str | None = None
    """A recording's path."""
    case: ShortText | None = None
    started_at: str | None = None
    """A live procedure's date and time."""
    written_at: str | None = None
    """When the report was first written."""
    duration_s: float
    caecum_s: float | None = None
    model_versions: tuple[str, ...] = ()
    frames: int = 0
    """How many were answered."""
    frames_with_a_box: int = 0
    note: str | None = None
    """Why the record is incomplete."""
    polyps: list[Finding]
    """Every finding of the model, each with its review."""
    timeline: list[Span]

    @property
    def lesions(self) -> list[Lesion]:
        """The polyps that stand after the review: merged, and without the dismissed ones."""
        return [lesion for lesion in group_lesions(self.polyps) if not lesion.is_dismissed]

    @property
    def dismissed(self) -> list[Lesion]:
        return [lesion for lesion in group_lesions(self.polyps) if lesion.is_dismissed]

    @property
    def date(self) -> str | None:
        """That of the procedure or, for a recording, of its analysis."""
        return self.started_at or self.written_at

    @property
    def seconds(self) -> dict[str, float]:
        """The total of each kind of time."""
        totals = dict.fromkeys((*ANALYSED_KINDS, "unanalysed"), 0.0)
        for span in self.timeline:
            totals[span.kind] += span.duration_s
        return {kind: round(total_s, 3) for kind, total_s in totals.items()}

    @property
    def unanalysed_seconds(self) -> dict[str, float]:
        """The total for each reason."""
        totals = dict.fromkeys(REASONS, 0.0)
        for span in self.timeline:
            if span.kind == "unanalysed":
                totals[span.reason or "no_assistance"] += span.duration_s
        return {reason: round(total_s, 3) for reason, total_s in totals.items()}

    @property
    def judged_share(self) -> float:
        """The share of the time with a clear view."""
        return self.seconds["clear"] / self.duration_s if self.duration_s else 0.0

    @property
    def withdrawal(self) -> Quality | None:
        """From the caecum on, if that was marked."""
        return None if self.caecum_s is None else measure_quality(self.timeline, self.caecum_s)

    @property
    def headline(self) -> str:
        """What was found, and in how much of the time it could have been."""
        share = self.judged_share
        percent = math.floor(100 * share + 1e-6)
        judged = f"{percent}% of the time could be judged"
        count = len(self.lesions)
        if count:
            return f"{count} polyp{'' if count == 1 else 's'} found; {judged}"
        if not self.polyps and self.frames_with_a_box > _DOUBTFUL_BOX_SHARE * self.frames:
            boxed = f"{self.frames_with_a_box} of {self.frames} frames"
            return f"Inconclusive: {boxed} had a box that did not last; {judged}"
        if not percent:
            return "Inconclusive: nothing could be judged"
        if share < MIN_JUDGED_SHARE:
            return f"Inconclusive: only {judged}"
        return f"No polyps found; {judged}"

    def with_review(self, number: int, changes: Mapping[str, Any]) -> Self:
        """A copy in which the review of finding `number` has these changes."""
        return self.replace(polyps=revise(self.polyps, number, changes))

    def with_details(self, changes: Mapping[str, Any]) -> Self:
        """A copy with another `case` or `caecum_s`."""
        details = Details(case=self.case, caecum_s=self.caecum_s)
        return self.replace(**vars(details.changed(changes, self.duration_s)))

    @field_serializer("timeline")
    def _without_empty_keys(self, timeline: list[Span]) -> list[dict[str, Any]]:
        spans = map(asdict, timeline)
        return [{key: value for key, value in span.items() if value is not None} for span in spans]


DERIVED_KEYS = ("headline", "judged_share", "seconds", "unanalysed_seconds", "withdrawal")


def report_content(report: Report) -> dict[str, Any]:
    """The JSON file's content. `DERIVED_KEYS` are there for other programs, and are never read."""
    withdrawal = report.withdrawal
    derived = {
        "format_version": report.format_version,
        "headline": report.headline,
        "judged_share": round(report.judged_share, 4),
        "seconds": report.seconds,
        "unanalysed_seconds": report.unanalysed_seconds,
        "withdrawal": asdict(withdrawal) if withdrawal else None,
    }
    return derived | report.model_dump()
