"""What every importer shares: collecting frames, and checking boxes against their image."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from polypwatch.contract import XYXY
from polypwatch.errors import BadInputError
from polypwatch_serving.files.stills import IMAGE_SUFFIXES, find_files, read_image
from polypwatch_training.data.files import FileIndex, nearest
from polypwatch_training.data.manifest import Box, Frame

_SLACK = 0.05  # of the image: a box further outside is a mistake, not rounding
_NO_DIAGNOSIS = {"", "polyp", "polyps", "lesion"}


@dataclass
class Import:
    """The frames of one source, as an importer finds them."""

    folder: Path
    source: str
    frames: list[Frame] = field(default_factory=list)
    repairs: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not self.folder.is_dir():
            raise BadInputError(f"{self.folder} is not a folder")
        self.folder = self.folder.resolve()

    def files(self, *suffixes: str) -> list[Path]:
        return find_files(self.folder, set(suffixes))

    @cached_property
    def images(self) -> FileIndex:
        return FileIndex(self.files(*IMAGE_SUFFIXES))

    def pair(
        self, images: Sequence[Path], labels: Mapping[Path, str]
    ) -> list[tuple[Path, Path | None]]:
        """Each image with the label file that has its stem, given in `labels`.

        Where sequences repeat a stem, a label belongs to the image in the nearest folder.
        """
        by_stem = defaultdict(list)
        for image in images:
            by_stem[image.stem.lower()].append(image)
        paired: dict[Path, Path] = {}
        for label, stem in labels.items():
            owners = nearest(by_stem[stem.lower()], label)
            if not owners:
                self.repaired(label, "ignored: no image has its stem")
            elif len(owners) > 1:
                raise BadInputError(f"{label} fits both {owners[0]} and {owners[1]}")
            elif paired.setdefault(owners[0], label) != label:
                raise BadInputError(f"both {paired[owners[0]]} and {label} fit {owners[0]}")
        return [(image, paired.get(image)) for image in images]

    def add(self, file: Path, group: str | None = None, **labels: Any) -> None:
        """Until its patient is known, a frame is a group of its own."""
        own = file.relative_to(self.folder).with_suffix("").as_posix()
        self.frames.append(Frame(file=file, source=self.source, group=group or own, **labels))

    def repaired(self, where: object, what: str) -> None:
        self.repairs.append(f"{where}: {what}".replace(str(self.folder), self.source))

    def box(self, xyxy: XYXY, label: str, size: tuple[int, int], where: str) -> Box:
        """A box clamped to its image. A label such as "polyp" is no diagnosis."""
        limits = (*size, *size)
        if not all(map(math.isfinite, xyxy)):
            raise BadInputError(f"{where}: the box {xyxy} is not made of numbers")
        clamped = np.clip(xyxy, 0, limits)
        left, top, right, bottom = clamped.tolist()
        shift = (abs(clamped - xyxy) / limits).max()
        shown = ", ".join(f"{value:g}" for value in xyxy)
        if shift > _SLACK:
            raise BadInputError(
                f"{where}: the box {shown} is outside the {size[0]}x{size[1]} image"
            )
        if right <= left or bottom <= top:
            raise BadInputError(f"{where}: the box {shown} has no area")
        if shift > 1e-5:
            self.repaired(where, "clamped a box to the image")
        diagnosis = None if label.strip().lower() in _NO_DIAGNOSIS else label.strip()
        return Box(xyxy=(left, top, right, bottom), label=diagnosis)


def image_size(
    path: Path, stated: tuple[float | None, float | None] = (None, None), where: str = ""
) -> tuple[int, int]:
    """Upright width and height. Labels that state another size were drawn on another image."""
    size = _upright_size(path)
    if all(stated) and stated != size:
        raise BadInputError(
            f"{where}: the labels are for a {stated[0]:g}x{stated[1]:g} image, "
            f"but {path.name} is {size[0]}x{size[1]}"
        )
    return size


def _upright_size(path: Path) -> tuple[int, int]:
    """A JPEG's header saves decoding it."""
    try:
        with Image.open(path, formats=["JPEG"]) as image:
            turned = image.getexif().get(ExifTags.Base.Orientation, 1) > 4
            return (image.height, image.width) if turned else image.size
    except (OSError, Image.DecompressionBombError):
        height, width = read_image(path).shape[:2]
        return width, height
