"""Import Pascal VOC XML, and REAL-Colon with its histology table."""

import re
from collections.abc import Mapping
from pathlib import Path

from lxml import etree

from polypwatch.errors import BadInputError
from polypwatch_training.data.importers.common import Import, image_size
from polypwatch_training.data.manifest import Box
from polypwatch_training.data.tables import read_table

HISTOLOGY_TABLE = "lesion_info.csv"
# What was removed and turned out to be something else still has to be found, but has no diagnosis.
_HISTOLOGY = {"AD": "AD", "HP": "HP", "SSL": "SSL", "TSA": "TSA", "OTHER": "", "NO POLYP": ""}
_REAL_COLON_VIDEO = re.compile(r"(\d+-\d+)_frames")
_PARSER = etree.XMLParser(resolve_entities=False)


def import_voc(into: Import) -> None:
    """Every XML file in the folder. An image without one stays unlabelled."""
    histology = _read_histology(into)
    labels = {path: path.stem for path in into.files(".xml") if _holds_labels(path, into)}
    if not labels:
        return
    for image, label in into.pair(into.images, labels):
        video = _REAL_COLON_VIDEO.fullmatch(image.parent.name)
        boxes = _boxes(into, label, image, histology) if label else None
        if boxes is None:
            into.repaired(image, "left unlabelled: it has no XML file")
        into.add(image, video[1] if video else None, boxes=boxes)


def _holds_labels(path: Path, into: Import) -> bool:
    """An export may have other XML files, such as a tool's settings."""
    return bool(into.images.with_stem(path.stem)) or b"<annotation>" in path.read_bytes()


def _read_histology(into: Import) -> dict[str, str] | None:
    tables = [path for path in into.files(".csv") if path.name.lower() == HISTOLOGY_TABLE]
    if not tables:
        return None
    histology: dict[str, str] = {}
    for where, row in read_table(tables[0], ["unique_object_id", "histology_class"]):
        lesion = row["unique_object_id"]
        found = row["histology_class"].upper()
        if found not in _HISTOLOGY:
            raise BadInputError(f"{where}: {found!r} is none of {', '.join(_HISTOLOGY)}")
        if histology.setdefault(lesion, _HISTOLOGY[found]) != _HISTOLOGY[found]:
            raise BadInputError(f"{where}: an earlier row says otherwise of {lesion}")
    return histology


def _boxes(
    into: Import, path: Path, image: Path, histology: Mapping[str, str] | None
) -> tuple[Box, ...]:
    try:
        root = etree.fromstring(path.read_bytes(), _PARSER)
    except etree.XMLSyntaxError as error:
        raise BadInputError(f"{path}:{error.lineno}: not XML: {error.msg}") from None
    if root.tag != "annotation":
        raise BadInputError(f"{path}:{root.sourceline}: expected <annotation>, not <{root.tag!s}>")
    stated: tuple[float | None, float | None] = None, None
    size_tag = root.find("size")
    if size_tag is not None:
        stated = _number(size_tag, "width", path), _number(size_tag, "height", path)
    size = image_size(image, stated, str(path))
    boxes = []
    for found in root.iterfind("object"):
        where = f"{path}:{found.sourceline}"
        label = found.findtext("name", "")
        if histology is not None:
            lesion = found.findtext("unique_id", "").strip()
            if lesion not in histology:
                raise BadInputError(f"{where}: {HISTOLOGY_TABLE} has no lesion {lesion!r}")
            label = histology[lesion]
        left, top, right, bottom = (  # by name, since REAL-Colon orders them otherwise
            _number(found, f"bndbox/{tag}", path) for tag in ("xmin", "ymin", "xmax", "ymax")
        )
        boxes.append(
            into.box((left, top, right, bottom), label, size, where, _degrees(found, path))
        )
    return tuple(boxes)


def _degrees(found: etree._Element, path: Path) -> float:
    """How far CVAT has turned a box about its centre. Other tools' angles have other meanings."""
    for tag in ("angle", "rotation", "bndbox/angle", "bndbox/rotation", "robndbox/angle"):
        if found.find(tag) is not None and _number(found, tag, path):
            raise BadInputError(
                f"{path}:{found.sourceline}: <{tag}> turns the box in a way that Pascal VOC does "
                "not define. Export plain upright boxes"
            )
    for attribute in found.iterfind("attributes/attribute"):
        if attribute.findtext("name", "").strip() == "rotation":
            return _number(attribute, "value", path)
    return 0.0


def _number(parent: etree._Element, tag: str, path: Path) -> float:
    try:
        return float(parent.findtext(tag, ""))
    except ValueError:
        raise BadInputError(f"{path}:{parent.sourceline}: {tag} is missing or no number") from None
