"""The videos of a results folder, each with what became of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from polypwatch import BadInputError
from polypwatch_app.analysis.ledger import Entry, read_entries
from polypwatch_app.reports import Report, load_report
from polypwatch_app.reports.writing import JSON_ENDING, PAGE_ENDING
from polypwatch_serving.files.folders import natural_order, walk
from polypwatch_serving.files.stills import IMAGE_SUFFIXES

Status = Literal["complete", "incomplete", "failed"]


@dataclass(frozen=True)
class Video:
    output: str
    """The name of its results below the folder, less their endings."""
    report: Report | None
    entry: Entry | None
    """None for a report that `analyze` did not write here."""
    problem: str | None

    @property
    def name(self) -> str:
        """No two videos of a folder share it. With its ending, no spreadsheet sees a number."""
        return self.output + Path(self.source or "").suffix

    @property
    def source(self) -> str | None:
        known = self.entry or self.report
        return known.source if known else None

    @property
    def status(self) -> Status:
        if self.report is None:
            return "failed"
        return "incomplete" if self.problem else "complete"

    @property
    def page(self) -> str | None:
        return self.output + PAGE_ENDING if self.report else None


def read_videos(folder: Path) -> Iterator[Video]:
    """In the order of their names, and one report at a time, so that memory stays flat."""
    entries = read_entries(folder)
    reported = {
        path.relative_to(folder).as_posix().removesuffix(JSON_ENDING)
        for path in walk(folder, on_error=lambda _: None)
        if path.name.endswith(JSON_ENDING)
    }
    current = {entry.output for entry in _newest(list(entries.values()))}
    unfinished = {
        entry.output
        for entry in entries.values()
        if entry.lines is None and Path(entry.source).suffix.lower() not in IMAGE_SUFFIXES
    }
    for output in sorted(reported | unfinished, key=natural_order):
        entry = entries.get(output.lower())
        if entry is None or output in current:
            yield _video(folder, output, entry, has_report=output in reported)


def _newest(entries: list[Entry]) -> list[Entry]:
    """A video that was analysed again, with other weights or options, counts once."""
    by_content = {(entry.source, entry.source_digest): entry for entry in entries}
    by_path = {entry.source: entry for entry in entries}
    return [e for e in by_content.values() if not e.has_failed or by_path[e.source] is e]


def _video(folder: Path, output: str, entry: Entry | None, has_report: bool) -> Video:
    problem = None
    if entry:
        problem = entry.damage or ("its analysis was interrupted" if entry.lines is None else None)
    if not has_report:
        return Video(output, None, entry, problem)
    try:
        report = load_report(folder / f"{output}{JSON_ENDING}")
    except BadInputError as error:
        return Video(output, None, entry, str(error))
    return Video(output, report, entry, report.note or problem)
