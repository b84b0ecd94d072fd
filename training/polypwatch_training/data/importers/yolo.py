"""Import YOLO text files, with boxes or polygons."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import yaml

from polypwatch.errors import BadInputError
from polypwatch_serving.files.records import read_text
from polypwatch_training.data.importers.common import Import, image_size
from polypwatch_training.data.manifest import Box

_NAME_FILES = ("classes.txt", "obj.names")


def import_yolo(into: Import) -> None:
    """An empty label file is a polyp-free frame. A missing one leaves its frame unlabelled."""
    names = _class_names(into)
    labels = [path for path in into.files(".txt") if path.name.lower() not in _NAME_FILES]
    if not labels:
        return
    for image, label in into.pair(into.images.files, {path: path.stem for path in labels}):
        if label is None:
            into.repaired(image, "left unlabelled: it has no label file, not even an empty one")
            into.add(image)
        else:
            into.add(image, boxes=tuple(_boxes(into, label, image_size(image), names)))


def _class_names(into: Import) -> dict[int, str]:
    for path in into.files(".txt", ".names", ".yaml", ".yml"):
        if path.name.lower() in _NAME_FILES:
            return dict(enumerate(line.strip() for line in read_text(path).strip().splitlines()))
        if path.suffix.lower() in (".yaml", ".yml"):
            try:
                content = yaml.safe_load(read_text(path))
            except yaml.YAMLError as error:
                raise BadInputError(f"{path}: not YAML: {error}") from None
            names = content.get("names") if isinstance(content, dict) else None
            if isinstance(names, list | dict):
                pairs = names.items() if isinstance(names, dict) else enumerate(names)
                return {int(index): str(name) for index, name in pairs}
    return {0: "polyp"}


def _boxes(
    into: Import, path: Path, size: tuple[int, int], names: Mapping[int, str]
) -> Iterator[Box]:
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
        if index not in names:
            raise BadInputError(f"{where}: class {index:g} has no name in classes.txt or data.yaml")
        if len(values) != 4 and (len(values) < 6 or len(values) % 2):
            raise BadInputError(f"{where}: {len(values)} values are neither a box nor a polygon")
        points = np.reshape(values, (-1, 2)) * size
        if len(points) == 2:
            centre, extent = points
            corners = np.r_[centre - extent / 2, centre + extent / 2]
        else:
            corners = np.r_[points.min(axis=0), points.max(axis=0)]
        yield into.box(tuple(corners.tolist()), names[int(index)], size, where)
