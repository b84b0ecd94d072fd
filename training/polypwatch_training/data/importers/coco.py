"""Import COCO JSON."""

from collections import defaultdict
from pathlib import Path

from pydantic import BaseModel

from polypwatch.errors import BadInputError
from polypwatch_serving.files.records import read_json, validate
from polypwatch_training.data.importers.common import Import, image_size


class _Image(BaseModel):
    id: int | str
    file_name: str
    width: int | None = None
    height: int | None = None


class _Annotation(BaseModel):
    image_id: int | str
    category_id: int
    bbox: tuple[float, float, float, float]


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
        file = into.images.find(image.file_name, entry, near=path)
        size = image_size(file, (image.width, image.height), entry)
        boxes = []
        for where, annotation in by_image[str(image.id)]:
            x, y, width, height = annotation.bbox
            label = names[annotation.category_id]
            boxes.append(into.box((x, y, x + width, y + height), label, size, where))
        into.add(file, boxes=tuple(boxes))
