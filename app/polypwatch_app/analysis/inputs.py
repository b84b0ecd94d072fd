"""From the paths that a user names to files."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from polypwatch_app.media.reading import VIDEO_SUFFIXES
from polypwatch_serving.files.stills import IMAGE_SUFFIXES, find_files

ANNOTATED = ".annotated"
_LONGEST_NAME = 200  # bytes, which leaves room for our endings in a file name


class Input(NamedTuple):
    path: Path
    """As the user gave it."""
    name: str
    """What its outputs should be called below the output folder, less their endings."""

    @property
    def is_image(self) -> bool:
        return self.path.suffix.lower() in IMAGE_SUFFIXES


def find_inputs(paths: Sequence[Path]) -> tuple[list[Input], list[str]]:
    """Each file once, and what is wrong with the paths that gave none."""
    inputs: dict[Path, Input] = {}
    problems = []
    for path in paths:
        if path.is_dir():
            files = find_files(path, IMAGE_SUFFIXES | VIDEO_SUFFIXES)
            found = [_named(file, path) for file in files if not file.stem.endswith(ANNOTATED)]
            if not found:
                problems.append(f"{path}: the folder holds no video or image")
        elif path.exists():
            found = [_named(path, path.parent)]
        else:
            found = []
            problems.append(f"{path}: there is no such file or folder")
        for each in found:
            inputs.setdefault(each.path.absolute(), each)
    return list(inputs.values()), problems


def _named(file: Path, root: Path) -> Input:
    stem = file.stem.encode(errors="replace")[:_LONGEST_NAME].decode(errors="ignore")
    return Input(file, (file.parent.relative_to(root) / stem).as_posix())
