"""COCO and YOLO, each in one layout that both CVAT and Label Studio import."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from polypwatch_app.labelling.candidates import Proposal
from polypwatch_serving.files.whole import write_text

NO_DIAGNOSIS = "polyp"
_DEFAULT_CLASSES = {"neoplastic", "non_neoplastic"}


class Labelled(NamedTuple):
    """An image that has been written to its layout's folder."""

    name: str
    width: int
    height: int
    boxes: Sequence[Proposal]


class Layout(NamedTuple):
    images: str
    """Their folder."""
    write_labels: Callable[[Path, Sequence[Labelled]], None]


def class_names(images: Sequence[Labelled]) -> list[str]:
    """A labelling tool offers only these, so both default classes are there even if unused."""
    used = {box.label for image in images for box in image.boxes if box.label} - {NO_DIAGNOSIS}
    is_sites_own = used and used.isdisjoint(_DEFAULT_CLASSES)
    return [NO_DIAGNOSIS, *sorted(used if is_sites_own else used | _DEFAULT_CLASSES)]


def _write_coco(folder: Path, images: Sequence[Labelled]) -> None:
    """Ids count from 1, since pycocotools scores an annotation with id 0 as a miss."""
    category_ids = {name: number for number, name in enumerate(class_names(images), start=1)}
    entries = []
    annotations: list[dict[str, object]] = []
    for image_id, (name, width, height, boxes) in enumerate(images, start=1):
        entries.append({"id": image_id, "file_name": name, "width": width, "height": height})
        for (left, top, right, bottom), label in boxes:
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": category_ids[label or NO_DIAGNOSIS],
                    "bbox": [left, top, round(right - left, 1), round(bottom - top, 1)],
                    "area": round((right - left) * (bottom - top), 1),
                    "segmentation": [],  # which makes it a box in CVAT
                    "iscrowd": 0,
                }
            )
    content = {
        "info": {"description": "Model-labelled by PolypWatch, to be corrected"},
        "licenses": [],
        "categories": [{"id": number, "name": name} for name, number in category_ids.items()],
        "images": entries,
        "annotations": annotations,
    }
    write_text(folder / "annotations/instances_default.json", json.dumps(content, indent=1) + "\n")


def _write_yolo(folder: Path, images: Sequence[Labelled]) -> None:
    """The whole folder is CVAT's Ultralytics layout, and `train` alone is Label Studio's."""
    names = class_names(images)
    for name, width, height, boxes in images:
        lines = []
        for (left, top, right, bottom), label in boxes:
            centre = (left + right) / 2 / width, (top + bottom) / 2 / height
            size = (right - left) / width, (bottom - top) / height
            shares = " ".join(f"{share:.6f}" for share in (*centre, *size))
            lines.append(f"{names.index(label or NO_DIAGNOSIS)} {shares}\n")
        write_text((folder / "train/labels" / name).with_suffix(".txt"), "".join(lines))
    write_text(folder / "train/classes.txt", "".join(f"{name}\n" for name in names))
    write_text(folder / "train.txt", "".join(f"train/images/{image.name}\n" for image in images))
    quoted = (json.dumps(name, ensure_ascii=False) for name in names)  # JSON is YAML too
    numbered = "".join(f"  {number}: {name}\n" for number, name in enumerate(quoted))
    write_text(folder / "data.yaml", f"path: .\ntrain: train.txt\nnames:\n{numbered}")


LAYOUTS = {
    "coco": Layout("images/default", _write_coco),
    "yolo": Layout("train/images", _write_yolo),
}
