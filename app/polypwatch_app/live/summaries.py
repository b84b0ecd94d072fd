"""Procedures and markers as the page shows them, already in the words of the report."""

from typing import Any

from polypwatch import Track
from polypwatch_app.media.overlay import in_words, style_of
from polypwatch_app.reports import Report, wording
from polypwatch_app.reports.findings import LOCATIONS, Lesion, group_lesions
from polypwatch_app.reports.quality import STANDARD_WITHDRAWAL_S, Quality

Summary = dict[str, Any]

_USUAL_DIAGNOSES = ("neoplastic", "non_neoplastic")


def summarise_track(track: Track) -> Summary:
    return {"id": track.id} | _diagnosis(track.label)


def summarise_procedure(name: str, report: Report) -> Summary:
    """The pictures are left out, and are asked for when their `picture_key` changes."""
    withdrawal = report.withdrawal
    return {
        "name": name,
        "case": report.case,
        "caecum": None if report.caecum_s is None else wording.clock(report.caecum_s),
        "withdrawal": _withdrawal(withdrawal) if withdrawal else None,
        "findings": [_lesion(lesion) for lesion in group_lesions(report.polyps)],
    }


def review_choices(report: Report) -> Summary:
    """What the endoscopist can choose from. That includes a site's own classes, once they occur."""
    labels = [label for each in report.polyps for label in (each.label, each.review.diagnosis)]
    diagnoses = dict.fromkeys((*_USUAL_DIAGNOSES, *filter(None, labels)))
    return {
        "diagnoses": [{"value": label} | _diagnosis(label) for label in diagnoses],
        "locations": [{"value": place, "title": wording.title(place)} for place in LOCATIONS],
    }


def _diagnosis(label: str | None) -> Summary:
    return {"title": wording.title(label), "shape": style_of(label).shape}


def _withdrawal(quality: Quality) -> Summary:
    soiled_share = quality.soiled_share
    return {
        "time": wording.clock(quality.duration_s),
        "share_of_standard": quality.duration_s / STANDARD_WITHDRAWAL_S,
        "good_view": wording.clock(quality.clear_s),
        "soiled": None if soiled_share is None else wording.percent(soiled_share),
    }


def _lesion(lesion: Lesion) -> Summary:
    first = lesion.findings[0]
    review = lesion.review
    return _diagnosis(None if lesion.is_dismissed else lesion.diagnosis) | {
        "id": lesion.id,
        "merged": [finding.id for finding in lesion.findings[1:]],
        "model": "; ".join(wording.model_answer(finding) for finding in lesion.findings),
        "model_briefly": _model_briefly(lesion),
        "seen": wording.clock(lesion.first_seen_s),
        "size_and_location": wording.size_and_location(review),
        "picture_key": f"{first.picture_s} {first.label}",
        "picture_box": first.picture_box,
        "review": review.model_dump(),
    }


def _model_briefly(lesion: Lesion) -> str:
    """For a line under the lesion's title, which it need not repeat."""
    label = lesion.model_label
    if label is None:
        has_labels = any(finding.label for finding in lesion.findings)
        return "answers differ" if has_labels else "not sure"
    confidence = next(each.confidence or 0 for each in lesion.findings if each.label)
    if lesion.review.diagnosis or lesion.is_dismissed:
        return f"{in_words(label)}, {wording.percent(confidence)}"
    return f"{wording.percent(confidence)} confidence"
