"""Import YOLO text files, with boxes or polygons."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from polypwatch.errors import BadInputError
from polypwatch_serving.files.records import read_text
from polypwatch_training.data.files import nearest
from polypwatch_training.data.importers.common import Import, image_size
from polypwatch_training.data.importers.splits import is_list, split_named
from polypwatch_training.data.manifest import Box

_NAME_LIST = re.compile(r"_?classes\.txt|.*\.(names|labels)", re.IGNORECASE)
_BOX_LINE = re.compile(r"^\s*\d\S*([ \t,;]+[-+.\d]\S*){4}", re.MULTILINE)


@dataclass(frozen=True)
class _Classes:
    names: Mapping[int, str] = field(default_factory=lambda: {0: "polyp"})
    has_keypoints: bool = False
    """Ultralytics' pose format, in which points follow each box."""


def import_yolo(into: Import) -> None:
    """An empty label file is a polyp-free frame. A missing one leaves its frame unlabelled."""
    labels = [path for path in into.files(".txt") if _holds_labels(path, into)]
    if not labels:
        return
    described = dict(_described_classes(into))

    @cache
    def classes_in(folder: Path) -> _Classes:
        return _nearest_classes(described, folder)

    for image, label in into.pair(into.images, {path: path.stem for path in labels}):
        if label is None:
            into.repaired(image, "left unlabelled: it has no label file, not even an empty one")
            into.add(image)
        else:
            boxes = _boxes(into, label, image_size(image), classes_in(label.parent))
            into.add(image, boxes=tuple(boxes))


def _holds_labels(path: Path, into: Import) -> bool:
    """Exports have other text files too: class names, lists of images, and notes."""
    if _NAME_LIST.fullmatch(path.name) or is_list(path, into):
        return False
    if into.images.with_stem(path.stem):
        return True
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    return not text.strip() or _BOX_LINE.search(text) is not None


def _described_classes(into: Import) -> Iterator[tuple[Path, _Classes]]:
    for path in into.files(".txt", ".names", ".labels"):
        if _NAME_LIST.fullmatch(path.name):
            names = filter(None, map(str.strip, read_text(path).splitlines()))
            yield path, _Classes(dict(enumerate(names)))
    for path in into.files(".yaml", ".yml"):
        try:
            content = yaml.load(read_text(path), yaml.BaseLoader)  # to which `no` is a name too
        except yaml.YAMLError as error:
            raise BadInputError(f"{path}: not YAML: {error}") from None
        if isinstance(content, dict) and "names" in content:
            _note_splits(into, content)
            yield path, _Classes(_names(content["names"], path), "kpt_shape" in content)


def _names(names: Any, path: Path) -> dict[int, str]:
    """A list, or a mapping between numbers and names in either direction."""
    pairs = list(enumerate(names)) if isinstance(names, list) else []
    if isinstance(names, dict):
        is_by_number = all(key.isdecimal() for key in names)
        pairs = [(key, value) if is_by_number else (value, key) for key, value in names.items()]
    numbered = {
        int(number): name
        for number, name in pairs
        if str(number).isdecimal() and isinstance(name, str)
    }
    if not pairs or len(numbered) < len(pairs):
        raise BadInputError(f"{path}: names must be a list, or give each class its own number")
    return numbered


def _note_splits(into: Import, content: Mapping[str, Any]) -> None:
    """data.yaml may give a split's folder any name."""
    folders = {
        tuple(part for part in Path(place).parts if part != ".."): split
        for key, places in content.items()
        for split in filter(None, [split_named(key)])
        for place in (places if isinstance(places, list) else [places])
        if isinstance(place, str)
    }
    if len(set(folders.values())) < 2:
        return  # one folder for all, which is no split
    for image in into.images.files:
        parts = into.relative(image).parts
        for folder, split in folders.items():
            if folder and parts[: len(folder)] == folder and split_named(folder[-1]) is None:
                into.splits[image] = split


def _nearest_classes(described: Mapping[Path, _Classes], folder: Path) -> _Classes:
    files = nearest(list(described), folder / "labels.txt")
    for other in files[1:]:
        if described[other].names != described[files[0]].names:
            raise BadInputError(f"{files[0]} and {other} name the classes differently")
    return described[files[-1]] if files else _Classes()


def _boxes(into: Import, path: Path, size: tuple[int, int], classes: _Classes) -> Iterator[Box]:
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        where = f"{path}:{number}"
        fields = line.partition("#")[0].split()
        if not fields:
            continue
        try:
            index, *values = map(float, fields)
        except ValueError:
            raise BadInputError(
                f"{where}: expected numbers with spaces between: {line!r}"
            ) from None
        if index not in classes.names:
            raise BadInputError(f"{where}: class {index:g} has no name in classes.txt or data.yaml")
        if classes.has_keypoints:
            values = values[:4]
        # A box with a score and a track's number would pass for a triangle.
        is_tracked = len(values) == 6 and fields[-1].isdecimal()
        if len(values) < 4 or len(values) % 2 or is_tracked:
            raise BadInputError(
                f"{where}: {len(values)} values are neither a box nor a polygon. Export without "
                "scores, angles and track numbers"
            )
        points = np.reshape(values, (-1, 2)) * size
        if len(points) == 2:
            centre, extent = points
            corners = np.r_[centre - extent / 2, centre + extent / 2]
        else:
            corners = np.r_[points.min(axis=0), points.max(axis=0)]
        yield into.box(tuple(corners.tolist()), classes.names[int(index)], size, where)
