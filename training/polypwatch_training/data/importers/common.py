"""What every importer shares: collecting frames, and checking boxes against their image."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from polypwatch.contract import XYXY, Array
from polypwatch.errors import BadInputError
from polypwatch_serving.files.folders import walk
from polypwatch_serving.files.stills import IMAGE_SUFFIXES, count_pages, read_image
from polypwatch_training.data.files import FileIndex, nearest
from polypwatch_training.data.manifest import Box, Frame, Split, tidy
from polypwatch_training.data.names import copied_from

CLASS_MASKS = "SegmentationClass"
OBJECT_MASKS = "SegmentationObject"
"""The folders of masks in Pascal VOC's layout, which CVAT uses."""

_SLACK = 0.05  # of the image: a box further outside is a mistake, not rounding
_NO_DIAGNOSIS = {"", "polyp", "polyps", "lesion"}


@dataclass
class Import:
    """The frames of one source, as an importer finds them."""

    folder: Path
    source: str
    image_folder: Path | None = None
    """Where the images are, for an export that holds only labels."""
    frames: list[Frame] = field(default_factory=list)
    repairs: list[str] = field(default_factory=list)
    splits: dict[Path, Split] = field(default_factory=dict)
    """The images whose split the export states."""

    def __post_init__(self) -> None:
        for folder in (self.folder, self.image_folder):
            if folder and not folder.is_dir():
                raise BadInputError(f"{folder} is not a folder")
        self.folder = self.folder.resolve()
        self.image_folder = self.image_folder and self.image_folder.resolve()

    def files(self, *suffixes: str) -> list[Path]:
        return [path for path in self._all_files if path.suffix.lower() in suffixes]

    @cached_property
    def _all_files(self) -> list[Path]:
        return walk(self.folder)

    @cached_property
    def images(self) -> FileIndex:
        files = walk(self.image_folder) if self.image_folder else self._all_files
        return FileIndex(
            path
            for path in files
            if path.suffix.lower() in IMAGE_SUFFIXES
            and {CLASS_MASKS, OBJECT_MASKS}.isdisjoint(self.relative(path).parts)
        )

    def relative(self, image: Path) -> Path:
        return image.relative_to(self.image_folder or self.folder)

    def pair(
        self, images: FileIndex, labels: Mapping[Path, str], if_unpaired: str | None = None
    ) -> list[tuple[Path, Path | None]]:
        """Each image with its label file. A label file without an image is an error.

        Where sequences repeat a stem, a label belongs to the image in the nearest folder.

        Args:
            images: Those to pair.
            labels: Each label file, with the stem of its image.
            if_unpaired: The error for an image without a label file, if that is one.
        """
        paired: dict[Path, Path] = {}
        orphans = []
        for label, stem in labels.items():
            owners = nearest(images.with_stem(stem), label)
            if not owners:
                orphans.append(label)
            elif len(owners) > 1:
                raise BadInputError(f"{label} fits both {owners[0]} and {owners[1]}")
            elif paired.setdefault(owners[0], label) != label:
                raise BadInputError(f"both {paired[owners[0]]} and {label} fit {owners[0]}")
        # A folder of images that is given apart may hold more than these labels are about.
        wanted = [image for image in images.files if image in paired or not self.image_folder]
        unpaired = [image for image in wanted if image not in paired]
        if unpaired and if_unpaired:
            raise BadInputError(f"{unpaired[0]}: {if_unpaired}")
        if orphans:
            raise BadInputError(
                f"{orphans[0]}: no image has its stem, and {len(orphans)} of {len(labels)} label "
                "files have none. Export the images with the labels, or give --images"
            )
        return [(image, paired.get(image)) for image in wanted]

    def add(self, file: Path, group: str | None = None, **labels: Any) -> None:
        """Until its patient is known, a frame is a group of its own, with any copies of it."""
        pages = count_pages(file) if file.suffix.lower() in (".tif", ".tiff") else 1
        if pages > 1:
            raise BadInputError(f"{file}: it has {pages} pages; save a file for each, with labels")
        if labels.get("boxes"):
            labels["boxes"] = self._without_repeats(labels["boxes"], file)
        own = copied_from(file, self.source) or self.relative(file).with_suffix("").as_posix()
        self.frames.append(Frame(file=file, source=self.source, group=group or own, **labels))

    def repaired(self, where: object, what: str) -> None:
        self.repairs.append(f"{where}: {what}".replace(str(self.folder), self.source))

    def box(
        self, xyxy: XYXY, label: str, size: tuple[int, int], where: str, degrees: float = 0.0
    ) -> Box:
        """A box clamped to its image.

        Args:
            xyxy: Left, top, right and bottom, in pixels.
            label: Its class.
            size: The image's width and height.
            where: The place in the label file, for errors.
            degrees: How far it is turned about its centre. The upright box around it is kept.
        """
        limits = (*size, *size)
        if not all(map(math.isfinite, (*xyxy, degrees))):
            raise BadInputError(f"{where}: the box {xyxy} is not made of numbers")
        shown = ", ".join(f"{value:g}" for value in xyxy)
        if xyxy[2] <= xyxy[0] or xyxy[3] <= xyxy[1]:
            raise BadInputError(f"{where}: the box {shown} has no area")
        upright = _around_turned(xyxy, degrees) if degrees else np.array(xyxy)
        clamped = np.clip(upright, 0, limits)
        left, top, right, bottom = clamped.tolist()
        shift = (abs(clamped - upright) / limits).max()
        # The corners of a turned box may stick out, though its polyp does not.
        if (shift > _SLACK and not degrees) or right <= left or bottom <= top:
            raise BadInputError(
                f"{where}: the box {shown} is outside the {size[0]}x{size[1]} image"
            )
        if max(right, bottom) <= 1.5:
            raise BadInputError(f"{where}: the box {shown} is in shares of the image, not pixels")
        if shift > 1e-5:
            self.repaired(where, "clamped a box to the image")
        return Box(xyxy=(left, top, right, bottom), label=diagnosis(label))

    def _without_repeats(self, boxes: Sequence[Box], file: Path) -> tuple[Box, ...]:
        kept: dict[tuple[float, ...], Box] = {}
        for box in boxes:
            place = tuple(round(value, 1) for value in box.xyxy)
            first = kept.setdefault(place, box)
            if box.label and first.label not in (None, box.label):
                raise BadInputError(f"{file}: one box is both {first.label} and {box.label}")
            if box.label and not first.label:
                kept[place] = box
        if len(kept) < len(boxes):
            self.repaired(file, f"dropped {len(boxes) - len(kept)} repeats of a box")
        return tuple(kept.values())


def diagnosis(label: str) -> str | None:
    """A class such as "polyp" is no diagnosis."""
    name = tidy(label)
    return None if name.lower() in _NO_DIAGNOSIS else name


def _around_turned(xyxy: XYXY, degrees: float) -> Array:
    corners = np.reshape(xyxy, (2, 2))
    cos = abs(math.cos(math.radians(degrees)))
    sin = abs(math.sin(math.radians(degrees)))
    extent = np.array([[cos, sin], [sin, cos]]) @ (corners[1] - corners[0])
    centre = corners.mean(axis=0)
    return np.asarray(np.r_[centre - extent / 2, centre + extent / 2].round(6))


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
