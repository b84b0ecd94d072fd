"""From the paths that a user names to files, each with an output name of its own."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from polypwatch_app.video.reading import VIDEO_SUFFIXES
from polypwatch_serving.stills import IMAGE_SUFFIXES, find_files

ANNOTATED = ".annotated"
_LONGEST_STEM = 200  # bytes, which leaves room for our endings in a file name


class Input(NamedTuple):
    path: Path
    stem: Path
    """Where its outputs go, less their endings."""

    @property
    def is_image(self) -> bool:
        return self.path.suffix.lower() in IMAGE_SUFFIXES


def find_inputs(paths: Sequence[Path], out: Path) -> tuple[list[Input], list[str]]:
    """The inputs, and what is wrong with the paths that gave none."""
    inputs, problems, taken = [], [], set()
    for path in paths:
        if not path.exists():
            problems.append(f"{path}: there is no such file or folder")
            continue
        files = [path]
        if path.is_dir():
            files = find_files(path, IMAGE_SUFFIXES | VIDEO_SUFFIXES)
            files = [file for file in files if not file.stem.endswith(ANNOTATED)]
            if not files:
                problems.append(f"{path}: the folder holds no video or image")
        for file in files:
            folder = out / file.parent.relative_to(path) if path.is_dir() else out
            name = file.stem.encode(errors="replace")[:_LONGEST_STEM].decode(errors="ignore")
            stem, number = folder / name, 1
            while str(stem).lower() in taken:
                stem = folder / f"{name}-{(number := number + 1)}"
            taken.add(str(stem).lower())
            inputs.append(Input(file, stem))
    return inputs, problems
