"""Import COCO JSON."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from polypwatch.contract import XYXY
from polypwatch.errors import BadInputError
from polypwatch_serving.files.records import read_json, validate
from polypwatch_training.data.importers.common import Import, image_size
from polypwatch_training.data.importers.splits import split_named

# Fields with which other tools change a box, and the values that leave it as COCO defines it.
_UNREAD_FIELDS: dict[str, tuple[object, ...]] = {
    "rotation": (0,),
    "angle": (0,),
    "ignore": (0,),
    "bbox_mode": (1, "xywh", "XYWH_ABS"),
}


class _Image(BaseModel):
    id: int | str
    file_name: str
    width: int | None = None
    height: int | None = None


class _Attributes(BaseModel):
    rotation: float = 0
    """CVAT's: degrees about the box's centre."""


class _Annotation(BaseModel):
    model_config = ConfigDict(extra="allow")

    image_id: int | str
    category_id: int
    bbox: list[float] | None = None
    segmentation: Any = None
    attributes: _Attributes = _Attributes()


class _Category(BaseModel):
    id: int
    name: str


class _Coco(BaseModel):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def import_coco(into: Import) -> None:
    """Every COCO file in the folder. An image that is listed without annotations is polyp-free."""
    for path in into.files(".json"):
        content = read_json(path)
        if isinstance(content, dict) and "images" in content:
            _import_file(into, path, validate(_Coco, content, path))


def _import_file(into: Import, path: Path, coco: _Coco) -> None:
    names = {category.id: category.name for category in coco.categories}
    ids = {str(image.id) for image in coco.images}
    if len(ids) < len(coco.images):
        raise BadInputError(f"{path}: two images have the same id")
    split = split_named(path.stem)
    by_image = defaultdict(list)
    for index, annotation in enumerate(coco.annotations):
        where = f"{path}: annotations.{index}"
        if str(annotation.image_id) not in ids:
            raise BadInputError(f"{where}: no image has the id {annotation.image_id}")
        if annotation.category_id not in names:
            raise BadInputError(f"{where}: no category has the id {annotation.category_id}")
        by_image[str(annotation.image_id)].append((where, annotation))
    for index, image in enumerate(coco.images):
        entry = f"{path}: images.{index}"
        if not into.images.files:
            raise BadInputError(f"{path}: the export holds no images. Give theirs with --images")
        file = into.images.find(image.file_name, entry, near=path)
        size = image_size(file, (image.width, image.height), entry)
        boxes = []
        for where, annotation in by_image[str(image.id)]:
            label = names[annotation.category_id]
            boxes.append(
                into.box(
                    _corners(annotation, where), label, size, where, annotation.attributes.rotation
                )
            )
        into.add(file, boxes=tuple(boxes))
        if split:
            into.splits[file] = split


def _corners(annotation: _Annotation, where: str) -> XYXY:
    for name, value in (annotation.model_extra or {}).items():
        if name in _UNREAD_FIELDS and value not in (None, *_UNREAD_FIELDS[name]):
            raise BadInputError(
                f"{where}: {name} is {value!r}, which changes the box in a way that COCO does not "
                "define. Export plain upright boxes"
            )
    if annotation.bbox:
        if len(annotation.bbox) != 4:
            raise BadInputError(f"{where}.bbox: it has {len(annotation.bbox)} numbers, and not 4")
        x, y, width, height = annotation.bbox
        return x, y, x + width, y + height
    try:
        points = np.concatenate(annotation.segmentation).astype(float).reshape(-1, 2)
        left, top, right, bottom = np.r_[points.min(axis=0), points.max(axis=0)].tolist()
    except (TypeError, ValueError):
        raise BadInputError(f"{where}: it has neither a bbox nor a polygon") from None
    return left, top, right, bottom
