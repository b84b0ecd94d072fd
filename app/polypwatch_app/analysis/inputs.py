"""From the paths that a user names to files."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from polypwatch import BadInputError
from polypwatch_app.analysis.ledger import written_files
from polypwatch_app.media.dicom import is_dicom
from polypwatch_app.media.reading import VIDEO_SUFFIXES
from polypwatch_app.media.stills import count_pages
from polypwatch_serving.files.folders import walk
from polypwatch_serving.files.stills import IMAGE_SUFFIXES
from polypwatch_serving.progress import console

ANNOTATED = ".annotated"
_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES
_LONGEST_NAME = 200  # bytes, which leaves room for our endings in a file name


class Input(NamedTuple):
    path: Path
    """As the user gave it."""
    name: str
    """What its outputs should be called below the output folder, less their endings."""
    pages: int | None
    """How many stills it holds, or None for a video."""

    @property
    def is_image(self) -> bool:
        return self.pages is not None


def find_inputs(paths: Sequence[Path]) -> tuple[list[Input], list[str]]:
    """Each file once, and what is wrong with the paths that gave none."""
    inputs: dict[Path, Input] = {}
    problems: list[str] = []
    for path in paths:
        if path.is_dir():
            found = [_input(file, path) for file in _media_in(path, problems)]
            if not found:
                problems.append(f"{path}: the folder holds no video or image")
        elif path.exists():
            found = [_input(path, path.parent)]
        else:
            found = []
            problems.append(f"{path}: there is no such file or folder")
        for each in found:
            inputs.setdefault(each.path.absolute(), each)
    return list(inputs.values()), problems


def _media_in(folder: Path, problems: list[str]) -> list[Path]:
    """The videos and images below a folder, less our own copies. A warning counts the rest."""
    written_in = cache(written_files)
    media = []
    others: Counter[str] = Counter()
    for file in walk(folder, lambda error: problems.append(f"{error.filename}: {error.strerror}")):
        whole_path = file.absolute()
        if ANNOTATED in file.name and any(whole_path in written_in(p) for p in whole_path.parents):
            continue
        if file.suffix.lower() in _SUFFIXES or _is_dicom_image(file):
            media.append(file)
        else:
            others[file.suffix.lower() or "no ending"] += 1
    if others:
        counts = ", ".join(f"{suffix} ({count})" for suffix, count in others.most_common())
        console.print(f"warning: {folder}: passed over as no video or image: {counts}")
    return media


def _is_dicom_image(file: Path) -> bool:
    """Archives give their files any name, and list them in one called DICOMDIR."""
    with suppress(OSError):
        return file.name.upper() != "DICOMDIR" and is_dicom(file)
    return False


def _input(file: Path, root: Path) -> Input:
    try:
        pages = count_pages(file)
    except BadInputError:  # its turn will come, and name the cause
        pages = 1 if file.suffix.lower() in IMAGE_SUFFIXES else None
    stem = file.name if file.suffix[1:].isdigit() else file.stem  # as in a DICOM identifier
    stem = stem.encode(errors="replace")[:_LONGEST_NAME].decode(errors="ignore")
    return Input(file, (file.parent.relative_to(root) / stem).as_posix(), pages)
