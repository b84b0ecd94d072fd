"""Write a procedure's record as JSON and as a self-contained page."""

import json
import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

from polypwatch_app.pages import templates
from polypwatch_app.reports.procedure import Record
from polypwatch_app.reports.timeline import ANALYSED_KINDS
from polypwatch_serving.files.whole import write_text

FORMAT_VERSION = 1
JSON_ENDING = ".report.json"
PAGE_ENDING = ".report.html"
REASONS = {
    "frozen": "the picture was frozen",
    "outside": "the scope was outside the body",
    "no_picture": "the screen showed no endoscope's picture",
    "no_assistance": "no frame was answered",
}
"""Why time can be unanalysed."""

_MIN_JUDGED_SHARE = 0.5  # with less, finding nothing says little
_DOUBTFUL_BOX_SHARE = 0.2  # of the frames: more boxes than that are no mere flicker


def write_report(record: Record, stem: Path, note: str | None = None) -> Path:
    """Write both files, and return the page. `note` says why the record is incomplete."""
    content = report_content(record, note)
    html = templates.get_template("procedure.html").render(clock=clock, reasons=REASONS, **content)
    page = Path(f"{stem}{PAGE_ENDING}")
    write_text(Path(f"{stem}{JSON_ENDING}"), json.dumps(content, indent=1) + "\n")
    write_text(page, html)
    return page


def report_content(record: Record, note: str | None = None) -> dict[str, Any]:
    timeline = []
    seconds = dict.fromkeys((*ANALYSED_KINDS, "unanalysed"), 0.0)
    unanalysed_seconds = dict.fromkeys(REASONS, 0.0)
    ends_s = [change.time_s for change in record.changes[1:]] + [record.duration_s]
    for (start_s, kind), end_s in zip(record.changes, ends_s, strict=True):
        if end_s <= start_s:
            continue
        span: dict[str, Any] = {
            "kind": kind,
            "start_s": round(start_s, 3),
            "end_s": round(end_s, 3),
        }
        if kind in REASONS:
            span |= {"kind": "unanalysed", "reason": kind}
            unanalysed_seconds[kind] += end_s - start_s
        seconds[span["kind"]] += end_s - start_s
        timeline.append(span)

    judged_share = seconds["clear"] / record.duration_s if record.duration_s else 0.0
    return {
        "format_version": FORMAT_VERSION,
        "headline": _headline(record, judged_share),
        "judged_share": round(judged_share, 4),
        "name": record.name,
        "source": record.source,
        "started_at": record.started_at,
        "duration_s": record.duration_s,
        "model_versions": record.model_versions,
        "note": note,
        "polyps": [asdict(finding) for finding in record.findings],
        "seconds": {kind: round(total, 3) for kind, total in seconds.items()},
        "unanalysed_seconds": {why: round(total, 3) for why, total in unanalysed_seconds.items()},
        "timeline": timeline,
    }


def clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    return f"{minutes}:{tenths / 10:04.1f}"


def _headline(record: Record, judged_share: float) -> str:
    """The report's first line: what was found, and in how much of the time it could have been."""
    percent = math.floor(100 * judged_share + 1e-6)
    judged = f"{percent}% of the time could be judged"
    count = len(record.findings)
    if count:
        return f"{count} polyp{'' if count == 1 else 's'} found; {judged}"
    if record.frames_with_a_box > _DOUBTFUL_BOX_SHARE * record.frames:
        boxed = f"{record.frames_with_a_box} of {record.frames} frames"
        return f"Inconclusive: {boxed} had a box that did not last; {judged}"
    if judged_share < _MIN_JUDGED_SHARE:
        return (
            f"Inconclusive: only {judged}" if percent else "Inconclusive: nothing could be judged"
        )
    return f"No polyps found; {judged}"
