"""JSON Lines files that grow by whole lines, also on a full disk or after a crash."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self


class LineLog:
    """Appends to a file that no other process writes meanwhile."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = path.open("a+b", buffering=0)
        self._mend_last_line()

    def append(self, entry: Mapping[str, Any]) -> None:
        line = memoryview(json.dumps(entry).encode() + b"\n")
        length = self._file.seek(0, os.SEEK_END)
        try:
            while line:
                line = line[self._file.write(line) :]
        except OSError as error:
            self._file.truncate(length)
            raise OSError(error.errno, error.strerror, str(self.path)) from None

    def sync(self) -> None:
        """Make the lines so far outlast a power cut."""
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _mend_last_line(self) -> None:
        """End it if it is whole, and drop it if a crash cut it short."""
        length = self._file.seek(0, os.SEEK_END)
        self._file.seek(max(0, length - 2**20))
        last = self._file.read().rpartition(b"\n")[2]
        if not last:
            return
        if _parsed(last) is None:
            self._file.truncate(length - len(last))
        else:
            self._file.write(b"\n")


def read_lines(path: Path) -> Iterator[dict[str, Any]]:
    """The entries that are whole."""
    with path.open("rb") as file:
        yield from (entry for entry in map(_parsed, file) if entry is not None)


def _parsed(line: bytes) -> Any:
    try:
        return json.loads(line)
    except ValueError:
        return None
