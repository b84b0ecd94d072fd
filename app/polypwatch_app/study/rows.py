"""The rows of a study's two tables. They say what stands after the endoscopist's review."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from polypwatch_app.study.videos import Video


class VideoRow(NamedTuple):
    """A video that failed has no numbers, so that it never counts as one without polyps."""

    video: str
    status: str
    result: str | None = None
    polyps: int | None = None
    neoplastic: int | None = None
    non_neoplastic: int | None = None
    other_diagnosis: int | None = None
    no_diagnosis: int | None = None
    dismissed: int | None = None
    duration_s: float | None = None
    judged_share: float | None = None
    clear_s: float | None = None
    blurry_s: float | None = None
    obscured_s: float | None = None
    unanalysed_s: float | None = None
    withdrawal_s: float | None = None
    case: str | None = None
    problem: str | None = None
    model_version: str | None = None
    report: str | None = None
    source: str | None = None


class PolypRow(NamedTuple):
    video: str
    polyp: int
    diagnosis: str | None
    endoscopist_diagnosis: str | None
    model_diagnosis: str | None
    model_confidence: float | None
    first_seen_s: float
    last_seen_s: float
    picture_s: float
    findings: int
    size_mm: float | None
    location: str | None
    remark: str | None


def video_row(video: Video) -> VideoRow:
    row = VideoRow(
        video.name, video.status, problem=video.problem, report=video.page, source=video.source
    )
    report = video.report
    if report is None:
        return row
    diagnoses = Counter(lesion.diagnosis for lesion in report.lesions)
    seconds = report.seconds
    withdrawal = report.withdrawal
    return row._replace(
        result=report.headline,
        polyps=diagnoses.total(),
        neoplastic=diagnoses.pop("neoplastic", 0),
        non_neoplastic=diagnoses.pop("non_neoplastic", 0),
        no_diagnosis=diagnoses.pop(None, 0),
        other_diagnosis=diagnoses.total(),
        dismissed=len(report.dismissed),
        duration_s=report.duration_s,
        judged_share=round(report.judged_share, 4),
        clear_s=seconds["clear"],
        blurry_s=seconds["blurry"],
        obscured_s=seconds["obscured"],
        unanalysed_s=seconds["unanalysed"],
        withdrawal_s=withdrawal.duration_s if withdrawal else None,
        case=report.case,
        model_version=" ".join(report.model_versions),
    )


def polyp_rows(video: Video) -> Iterator[PolypRow]:
    for lesion in video.report.lesions if video.report else ():
        agreeing = (each for each in lesion.findings if each.label == lesion.model_label)
        review = lesion.review
        yield PolypRow(
            video=video.name,
            polyp=lesion.id,
            diagnosis=lesion.diagnosis,
            endoscopist_diagnosis=review.diagnosis,
            model_diagnosis=lesion.model_label,
            model_confidence=next((each.confidence for each in agreeing), None),
            first_seen_s=lesion.first_seen_s,
            last_seen_s=lesion.last_seen_s,
            picture_s=lesion.findings[0].picture_s,
            findings=len(lesion.findings),
            size_mm=review.size_mm,
            location=review.location,
            remark=review.remark,
        )
