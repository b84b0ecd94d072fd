"""The files in which a labelling tool says what the values of its masks mean."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from polypwatch.contract import Array
from polypwatch.errors import BadInputError
from polypwatch_serving.files.records import read_text
from polypwatch_training.data.importers.common import Import, diagnosis
from polypwatch_training.data.tables import read_table

_LINE = re.compile(r"(?P<name>.+?):\s*(\d{1,3})\s*,\s*(\d{1,3})\s*,\s*(\d{1,3})\s*(:.*)?")
_VOID = (224, 224, 192)  # the rim that Pascal VOC leaves undecided


class MaskClass(NamedTuple):
    name: str
    number: int
    """Its value in a grey mask."""
    rgb: tuple[int, ...] | None = None


def read_label_maps(into: Import) -> dict[Path, list[MaskClass]]:
    """CVAT's labelmap.txt and Roboflow's _classes.csv, by their paths."""
    readers = {"labelmap.txt": _read_cvat, "_classes.csv": _read_roboflow}
    files = (path for path in into.files(".txt", ".csv") if path.name.lower() in readers)
    return {path: readers[path.name.lower()](path) for path in files}


def mapped_regions(
    mask: Array, classes: Sequence[MaskClass], path: Path
) -> dict[str | None, Array]:
    """For each diagnosis, the pixels that a BGR mask gives it."""
    by_colour = {each.rgb: each.name for each in classes if each.rgb}
    by_number: dict[tuple[int, ...], str] = {(each.number,) * 3: each.name for each in classes}
    codes = colour_codes(mask)
    found = {code: tuple(code.to_bytes(3, "big")) for code in np.unique(codes).tolist()}
    colours = set(found.values())
    is_numbered = colours <= by_number.keys() and not colours <= by_colour.keys()
    names = {_VOID: "background"} | (by_number if is_numbered else by_colour)
    regions: dict[str | None, Array] = {}
    for code, rgb in found.items():
        name = names.get(rgb) if code else "background"  # whatever the map calls black
        if name is None:
            raise BadInputError(f"{path}: the label map has no class for its colour {rgb}")
        if name.lower() != "background":
            regions[diagnosis(name)] = regions.get(diagnosis(name), False) | (codes == code)
    return regions


def colour_codes(mask: Array) -> Array:
    """Each pixel of a BGR image as the number 0xRRGGBB."""
    return np.asarray(mask.astype(np.int32) @ np.array([1, 1 << 8, 1 << 16], np.int32))


def _read_cvat(path: Path) -> list[MaskClass]:
    classes: list[MaskClass] = []
    for number, line in enumerate(map(str.strip, read_text(path).splitlines()), start=1):
        if not line or line.startswith("#"):
            continue
        found = _LINE.fullmatch(line)
        if found is None:
            raise BadInputError(f"{path}:{number}: expected NAME:RED,GREEN,BLUE:: but got {line!r}")
        rgb = tuple(map(int, found.group(2, 3, 4)))
        if any(each.rgb == rgb for each in classes):
            raise BadInputError(f"{path}:{number}: an earlier class has the colour {rgb} too")
        classes.append(MaskClass(found["name"].strip(), len(classes), rgb))
    return classes


def _read_roboflow(path: Path) -> list[MaskClass]:
    classes = []
    for where, row in read_table(path, ["pixel_value", "class"]):
        if not row["pixel_value"].isdecimal():
            raise BadInputError(f"{where}: the pixel value {row['pixel_value']!r} is no number")
        classes.append(MaskClass(row["class"], int(row["pixel_value"])))
    return classes
