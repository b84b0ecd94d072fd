"""The report as a doctor reads it: one self-contained page."""

from collections import Counter

from polypwatch_app.media.overlay import STYLES, in_words, style_of
from polypwatch_app.pages import templates
from polypwatch_app.reports import chart, wording
from polypwatch_app.reports.quality import STANDARD_WITHDRAWAL_S, find_gaps, measure_quality
from polypwatch_app.reports.report import Report


def render_page(report: Report) -> str:
    lesions = report.lesions
    labels = [lesion.diagnosis for lesion in lesions]
    return templates.get_template("report/page.html").render(
        report=report,
        lesions=lesions,
        diagnoses=Counter(sorted(labels, key=lambda label: STYLES.index(style_of(label)))),
        quality=report.withdrawal or measure_quality(report.timeline),
        standard_s=STANDARD_WITHDRAWAL_S,
        gaps=find_gaps(report.timeline),
        chart=chart,
        words=wording,
        in_words=in_words,
        style_of=style_of,
        styles=STYLES,
    )


def render_diagnosis_styles() -> str:
    """The CSS of the diagnoses' colours and shapes, which the live page shares."""
    return templates.get_template("report/diagnoses.css").render(styles=STYLES)
