"""Write a report as JSON and as a self-contained page."""

import json
from datetime import datetime
from os import PathLike, fspath
from pathlib import Path

from polypwatch_app.reports.page import render_page
from polypwatch_app.reports.report import Report, report_content
from polypwatch_serving.files.whole import write_text

JSON_ENDING = ".report.json"
PAGE_ENDING = ".report.html"


def write_report(report: Report, stem: str | PathLike[str], note: str | None = None) -> Path:
    """Write `STEM.report.json` and `STEM.report.html`, and return the path of the page.

    Args:
        report: From `Procedure.record` or `load_report`.
        stem: The files' path, without their endings. Its folder is made if need be.
        note: Why the record is incomplete, if it is.

    Example:
        >>> page = write_report(procedure.record(), "results/colon")
    """
    report = report.replace(
        note=note or report.note,
        written_at=report.written_at or timestamp(datetime.now()),
    )
    html = render_page(report)
    page = Path(fspath(stem) + PAGE_ENDING)
    content = json.dumps(report_content(report), indent=1)
    write_text(Path(fspath(stem) + JSON_ENDING), content + "\n")
    write_text(page, html)
    return page


def timestamp(moment: datetime) -> str:
    """Local time with its offset, as `2027-01-04 09:30:00+01:00`."""
    return moment.astimezone().isoformat(" ", "seconds")
