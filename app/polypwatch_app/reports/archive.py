"""A folder of reports: find them, open them, and store their review."""

import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote_to_bytes

from polypwatch import BadInputError
from polypwatch_app.reports.loading import load_report
from polypwatch_app.reports.report import Report
from polypwatch_app.reports.writing import JSON_ENDING, timestamp, write_report


class MissingReportError(BadInputError):
    """The folder has no report of this name."""


@dataclass(frozen=True)
class Listing:
    """What the list of reports says of one."""

    name: str
    date: str
    room: str | None = None
    """None for a recording."""
    recording: str | None = None
    case: str | None = None
    duration_s: float | None = None
    headline: str | None = None
    problem: str | None = None
    """Why the report is incomplete, or cannot be read."""

    def matches(self, day: str, room: str, case: str) -> bool:
        """An empty text matches all. A part of a case is enough, or of a recording's name."""
        has_case = (
            case.strip().casefold() in f"{self.case or ''}\n{self.recording or ''}".casefold()
        )
        return self.date.startswith(day) and room in ("", self.room) and has_case


class _Version(NamedTuple):
    """Tells whether a file has changed since it was read."""

    path: Path
    inode: int
    changed_ns: int


class Archive:
    """The files are the only record, so a report that is copied in or deleted shows at once.

    A report's name is its path in the folder without the ending, quoted as in a URL.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._listings: dict[_Version, Listing] = {}
        self._listing_lock = threading.Lock()
        self._editing_lock = threading.Lock()

    def name_of(self, stem: Path) -> str:
        return quote(os.fsencode(stem.relative_to(self._folder).as_posix()))

    def stem_of(self, name: str) -> Path:
        relative = Path(os.fsdecode(unquote_to_bytes(name)))
        if relative.anchor or not relative.name or ".." in relative.parts or "\0" in str(relative):
            raise MissingReportError("that is no name of a report")
        return self._folder / relative

    def listings(self) -> list[Listing]:
        """The newest first. Only new and changed files are read."""
        with self._listing_lock:
            versions = filter(None, map(_version_of, self._folder.rglob(f"*{JSON_ENDING}")))
            self._listings = {
                version: self._listings.get(version) or self._listing(version)
                for version in versions
            }
            listings = self._listings.values()
            return sorted(listings, key=lambda each: (each.date, each.name), reverse=True)

    def load(self, stem: Path) -> Report:
        version = _version_of(Path(f"{stem}{JSON_ENDING}"))
        if version is None:
            raise MissingReportError("this report is not in the folder. It may have been moved")
        return _load(version)

    def edit(self, stem: Path, finding: int | None, changes: Mapping[str, Any]) -> Report:
        """Change a finding's review, or else the details, and write both files again."""
        with self._editing_lock:
            report = self.load(stem)
            if finding is None:
                report = report.with_details(changes)
            else:
                report = report.with_review(finding, changes)
            write_report(report, stem)
            return report

    def _listing(self, version: _Version) -> Listing:
        path = version.path
        name = self.name_of(path.with_name(path.name.removesuffix(JSON_ENDING)))
        try:
            report = load_report(path)
        except (BadInputError, OSError) as error:
            changed = datetime.fromtimestamp(version.changed_ns / 1e9)
            return Listing(name, timestamp(changed), recording=path.name, problem=str(error))
        return Listing(
            name=name,
            date=report.date or "",
            room=report.name if report.started_at else None,
            recording=None if report.started_at else report.name,
            case=report.case,
            duration_s=report.duration_s,
            headline=report.headline,
            problem=report.note,
        )


def _version_of(path: Path) -> _Version | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return _Version(path, status.st_ino, status.st_mtime_ns)


@lru_cache(maxsize=4)  # a page asks for each picture of the report that it has just opened
def _load(version: _Version) -> Report:
    return load_report(version.path)
