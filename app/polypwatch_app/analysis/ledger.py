"""The ledger of an output folder: which input gave which files, with which model and options."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from polypwatch_app.line_log import read_lines

LEDGER_FILE = ".polypwatch-ledger.jsonl"
Stat = list[int]
"""A file's size, and when it was last changed."""


@dataclass(frozen=True)
class Entry:
    """The results of one input. The ledger gets a line when they are begun, and when they end."""

    output: str
    """Their name below the folder, less the endings. No two entries share one."""
    source: str
    """The input's absolute path."""
    source_stat: Stat
    source_digest: str
    settings: str
    """The model version and the options."""
    files: dict[str, Stat] = field(default_factory=dict)
    """What was written, by ending."""
    lines: int | None = None
    """How many `frames.jsonl` got, or None until the input is finished."""
    damage: str | None = None
    """What was wrong with an input that could be read only in part, or not at all."""

    @classmethod
    def begun(cls, output: str, source: Path, settings: str) -> Self:
        return cls(output, str(source.absolute()), _stat(source), _digest(source), settings)

    @property
    def has_failed(self) -> bool:
        """Its input is at fault, where any other unfinished entry was interrupted."""
        return self.lines is None and self.damage is not None

    def is_of(self, source: Path) -> bool:
        """Whether the file still has the content that was analysed."""
        return _stat(source) == self.source_stat or _digest(source) == self.source_digest

    def made(self, folder: Path, ending: str) -> bool:
        """Whether that file is the one which was written for this entry."""
        path = folder / f"{self.output}{ending}"
        return path.is_file() and not path.is_symlink() and _stat(path) == self.files.get(ending)

    def with_files(self, folder: Path, endings: Iterable[str]) -> Self:
        paths = {ending: folder / f"{self.output}{ending}" for ending in endings}
        files = {ending: _stat(path) for ending, path in paths.items() if path.exists()}
        return replace(self, files=self.files | files)


def read_entries(folder: Path) -> dict[str, Entry]:
    """A folder's entries, with the newest last.

    The keys are the output names in lower case, since some file systems know no difference.
    """
    entries: dict[str, Entry] = {}
    if os.access(folder / LEDGER_FILE, os.R_OK):
        for line in read_lines(folder / LEDGER_FILE):
            entries.pop(line["output"].lower(), None)
            entries[line["output"].lower()] = Entry(**line)
    return entries


def written_files(folder: Path) -> set[Path]:
    """The files that `analyze` wrote with `folder` for its output folder."""
    entries = read_entries(folder).values()
    return {folder / f"{entry.output}{ending}" for entry in entries for ending in entry.files}


def _stat(path: Path) -> Stat:
    found = path.stat()
    return [found.st_size, found.st_mtime_ns]


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
