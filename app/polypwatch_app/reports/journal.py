"""A live procedure's journal, from which its report is written if the process does not survive.

Each line is the report at one moment, less the pictures and the part of the timeline that earlier
lines hold. A lock that ends with the process tells a journal in use from one that was left behind.
"""

import logging
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from polypwatch_app.line_log import LineLog, read_lines
from polypwatch_app.reports.report import Report
from polypwatch_app.reports.timeline import Span
from polypwatch_app.reports.writing import PAGE_ENDING, write_report

ENDING = ".journal"
RECOVERED = "PolypWatch ended without warning, and this report was recovered from its journal"

Entry = dict[str, Any]

logger = logging.getLogger(__name__)


class Journal:
    """The journal of the procedure whose report will be written at `stem`."""

    def __init__(self, stem: Path, first: Report) -> None:
        stem.parent.mkdir(parents=True, exist_ok=True)
        self._path = Path(f"{stem}{ENDING}")
        self._lock = _lock_of(self._path)
        self._lock.acquire()
        self._log = LineLog(self._path)
        self._written = first.replace(polyps=[], timeline=[])
        self.write(first)

    def write(self, report: Report) -> None:
        # Only the end of a timeline is ever revised.
        kept = min(len(report.timeline), len(self._written.timeline))
        while kept and report.timeline[kept - 1] != self._written.timeline[kept - 1]:
            kept -= 1
        entry = report.replace(timeline=report.timeline[kept:]).model_dump(exclude_defaults=True)
        pictures = {finding.id: finding.picture for finding in self._written.polyps}
        for finding in entry["polyps"]:
            if finding["picture"] == pictures.get(finding["id"]):
                finding["picture"] = None
        self._log.append(entry | {"kept_spans": kept})
        self._written = report
        self._log.sync()

    def discard(self) -> None:
        """Call this once the report is written."""
        self._log.close()
        _remove(self._path, self._lock)


def recover_reports(folder: Path) -> None:
    """Write an incomplete report for each journal that no running process holds."""
    for path in sorted(folder.glob(f"*{ENDING}")):
        lock = _lock_of(path)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            continue
        stem = path.with_suffix("")
        try:
            report = _replay(path)
        except (ValueError, LookupError, TypeError, AttributeError):
            logger.warning("%s is damaged, or is no journal of ours. It is left as it is", path)
            _unlock(lock)
            continue
        if report and not Path(f"{stem}{PAGE_ENDING}").exists():
            page = write_report(report, stem, RECOVERED)
            logger.warning("Recovered a procedure that was never ended: %s", page)
        _remove(path, lock)


def _replay(path: Path) -> Report | None:
    last = None
    timeline: list[Entry] = []
    pictures: dict[int, str] = {}
    for last in _upgraded(read_lines(path)):
        timeline[last.pop("kept_spans") :] = last["timeline"]
        for finding in last["polyps"]:
            finding["picture"] = finding["picture"] or pictures[finding["id"]]
            pictures[finding["id"]] = finding["picture"]
    if last is None:
        if path.stat().st_size:
            raise ValueError("it has no whole entry")
        return None
    spans = [span for span in timeline if span["end_s"] > span["start_s"]]
    return Report.model_validate(last | {"timeline": spans})


def _upgraded(entries: Iterator[Entry]) -> Iterator[Entry]:
    """Release 0.2.0 wrote `findings` for `polyps`, and only the start and kind of each span."""
    changes: list[Any] = []
    for entry in entries:
        if "changes" in entry:
            kept = entry.pop("kept_changes")
            changes[kept:] = entry.pop("changes")
            kept = max(kept - 1, 0)  # the last span that is kept has a new end
            ends_s = [start_s for start_s, _ in changes[kept + 1 :]] + [entry["duration_s"]]
            entry["timeline"] = [
                asdict(Span.of(view, round(start_s, 3), round(end_s, 3)))
                for (start_s, view), end_s in zip(changes[kept:], ends_s, strict=True)
            ]
            entry["kept_spans"] = kept
            entry["polyps"] = entry.pop("findings")
        yield entry


def _lock_of(journal: Path) -> FileLock:
    return FileLock(journal.with_name(f".{journal.name}.lock"), thread_local=False)


def _remove(journal: Path, lock: FileLock) -> None:
    journal.unlink(missing_ok=True)
    _unlock(lock)


def _unlock(lock: FileLock) -> None:
    lock.release()
    Path(lock.lock_file).unlink(missing_ok=True)
