"""Add one more source of labelled frames to a manifest."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from polypwatch.errors import BadInputError
from polypwatch_training.data.importers.classes import import_classes
from polypwatch_training.data.importers.coco import import_coco
from polypwatch_training.data.importers.common import Import
from polypwatch_training.data.importers.masks import import_masks
from polypwatch_training.data.importers.voc import import_voc
from polypwatch_training.data.importers.yolo import import_yolo
from polypwatch_training.data.manifest import Frame, Manifest
from polypwatch_training.data.splits import apply_table, group_by_pattern, split_by_patient


@dataclass(frozen=True)
class Source:
    """The arguments of `polypwatch data import`."""

    kind: Literal["masks", "coco", "yolo", "voc", "classes"]
    folder: Path
    name: str
    table: Path | None = None
    patient_pattern: str | None = None
    colours: Mapping[str, str] = field(default_factory=dict)
    renames: Mapping[str, str] = field(default_factory=dict)
    label: str | None = None


def add_source(path: Path, source: Source) -> Import:
    """The manifest at `path` changes only if the whole source can be read."""
    manifest = Manifest.load(path) if path.exists() else Manifest()
    found = _read(source)
    files = {frame.file for frame in manifest.frames}
    for frame in found.frames:
        if frame.file in files:
            raise BadInputError(f"{frame.file} is labelled twice, or is already in {path}")
        files.add(frame.file)
    frames = [_renamed(frame, source.renames) for frame in found.frames]
    if source.patient_pattern:
        frames = group_by_pattern(frames, found.folder, source.patient_pattern)
    if source.table:
        frames = apply_table(frames, source.table)
    frames = split_by_patient(frames, known=manifest.frames)
    repairs = (*manifest.repairs, *found.repairs)
    Manifest(frames=(*manifest.frames, *frames), repairs=repairs).save(path)
    return found


def _read(source: Source) -> Import:
    if (source.colours and source.kind != "masks") or (source.label and source.kind != "classes"):
        raise BadInputError("--colour is only for masks, and --label only for classes")
    importers: dict[str, Callable[[Import], None]] = {
        "masks": lambda into: import_masks(into, source.colours),
        "coco": import_coco,
        "yolo": import_yolo,
        "voc": import_voc,
        "classes": lambda into: import_classes(into, source.label),
    }
    found = Import(source.folder, source.name)
    importers[source.kind](found)
    if not found.frames:
        raise BadInputError(
            f"{source.folder} holds no images with labels in the format {source.kind}"
        )
    return found


def _renamed(frame: Frame, renames: Mapping[str, str]) -> Frame:
    if not frame.boxes:
        return frame
    boxes = (
        box.replace(label=renames.get(box.label or "", box.label) or None) for box in frame.boxes
    )
    return frame.replace(boxes=tuple(boxes))
