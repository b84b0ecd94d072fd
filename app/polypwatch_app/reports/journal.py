"""A live procedure's journal, from which its report is written if the process does not survive.

Each line is the record at one moment, less the pictures and the part of the timeline that earlier
lines hold. A lock that ends with the process tells a journal in use from one that was left behind.
"""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from polypwatch_app.line_log import LineLog, read_lines
from polypwatch_app.reports.procedure import Finding, Record
from polypwatch_app.reports.timeline import Change
from polypwatch_app.reports.writing import PAGE_ENDING, write_report

ENDING = ".journal"
RECOVERED = "PolypWatch ended without warning, and this report was recovered from its journal"

logger = logging.getLogger(__name__)


class Journal:
    """The journal of the procedure whose report will be written at `stem`."""

    def __init__(self, stem: Path, first: Record) -> None:
        stem.parent.mkdir(parents=True, exist_ok=True)
        self._path = Path(f"{stem}{ENDING}")
        self._lock = _lock_of(self._path)
        self._lock.acquire()
        self._log = LineLog(self._path)
        self._written = replace(first, findings=[], changes=[])
        self.write(first)

    def write(self, record: Record) -> None:
        pictures = {finding.id: finding.picture for finding in self._written.findings}
        findings = [
            vars(finding) | {"picture": None} if finding.picture == pictures.get(finding.id)
            else vars(finding)
            for finding in record.findings
        ]  # fmt: skip
        # Only the end of a timeline is ever revised.
        kept = min(len(record.changes), len(self._written.changes))
        while kept and record.changes[kept - 1] != self._written.changes[kept - 1]:
            kept -= 1
        news = {"findings": findings, "kept_changes": kept, "changes": record.changes[kept:]}
        self._log.append(vars(record) | news)
        self._log.sync()
        self._written = record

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
        record = _replay(path)
        if record and not Path(f"{stem}{PAGE_ENDING}").exists():
            page = write_report(record, stem, RECOVERED)
            logger.warning("Recovered a procedure that was never ended: %s", page)
        _remove(path, lock)


def _replay(path: Path) -> Record | None:
    record = None
    changes: list[Change] = []
    pictures: dict[int, str] = {}
    entry: dict[str, Any]
    for entry in read_lines(path):
        changes[entry.pop("kept_changes") :] = map(Change._make, entry["changes"])
        pictures |= {each["id"]: each["picture"] for each in entry["findings"] if each["picture"]}
        findings = [
            Finding(**each | {"picture": pictures[each["id"]]}) for each in entry["findings"]
        ]
        entry.update(findings=findings, changes=changes)
        record = Record(**entry)
    return record


def _lock_of(journal: Path) -> FileLock:
    return FileLock(journal.with_name(f".{journal.name}.lock"), thread_local=False)


def _remove(journal: Path, lock: FileLock) -> None:
    journal.unlink(missing_ok=True)
    lock.release()
    Path(lock.lock_file).unlink(missing_ok=True)
