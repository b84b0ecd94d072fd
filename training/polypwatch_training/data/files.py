"""Find the image that a label speaks of."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path, PureWindowsPath

from polypwatch.errors import BadInputError
from polypwatch_training.data.names import original_stem


def nearest(candidates: Sequence[Path], to: Path) -> list[Path]:
    """Those that share the most folders with `to`: first from the top, then by name anywhere."""

    def closeness(path: Path) -> tuple[int, int]:
        shared = len(Path(os.path.commonpath([path, to])).parts)
        return shared, len(set(path.parts[shared:-1]) & set(to.parts[shared:-1]))

    best = max(map(closeness, candidates), default=None)
    return [path for path in candidates if closeness(path) == best]


class FileIndex:
    """Finds a file by the end of its path, whatever the slashes, the case and the suffix."""

    def __init__(self, files: Iterable[Path]) -> None:
        self.files = list(files)
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        self._by_original_stem: dict[str, list[Path]] = defaultdict(list)
        for file in self.files:
            self._by_stem[_folded(file.stem)].append(file)
            self._by_original_stem[original_stem(_folded(file.stem))].append(file)

    def with_stem(self, stem: str) -> list[Path]:
        """The files of this stem or, failing that, those that a labelling tool renamed."""
        folded = _folded(stem)
        if folded in self._by_stem:
            return self._by_stem[folded]
        # Two changed names of one original may be two copies, each with boxes of its own.
        original = original_stem(folded)
        return (self._by_original_stem if folded == original else self._by_stem).get(original, [])

    def has(self, name: str) -> bool:
        return bool(self._candidates(name))

    def find(self, name: str, where: str, near: Path | None = None) -> Path:
        """The one file that fits `name` best.

        Args:
            name: As a label file spells it, perhaps with the folders of another machine.
            where: The place in that file, for errors.
            near: Of files that fit equally well, the nearest to this one is taken.
        """
        wanted = PureWindowsPath(name.lower())
        candidates = self._candidates(name)
        if not candidates:
            raise BadInputError(f"{where}: there is no image {name}")

        def likeness(file: Path) -> tuple[int, bool]:
            """How many folders agree, counted from the file upwards, and whether its name does."""
            folders = zip(file.parts[-2::-1], wanted.parts[-2::-1], strict=False)
            shared = takewhile(lambda pair: pair[0].lower() == pair[1], folders)
            return len(list(shared)), file.name.lower() == wanted.name

        best = max(map(likeness, candidates))
        found = [file for file in candidates if likeness(file) == best]
        if near:
            found = nearest(found, near)
        if len(found) > 1:
            raise BadInputError(f"{where}: {name} could be {found[0]} or {found[1]}")
        return found[0]

    def _candidates(self, name: str) -> list[Path]:
        wanted = PureWindowsPath(name.rpartition("?d=")[2])  # Label Studio's address of a file
        return self.with_stem(wanted.name) or self.with_stem(wanted.stem)


def _folded(stem: str) -> str:
    """macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", stem).lower()
