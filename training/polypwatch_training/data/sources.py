"""Add one more source of labelled frames to a manifest."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from polypwatch.errors import BadInputError
from polypwatch_training.data.check import shared_patients
from polypwatch_training.data.importers.classes import import_classes
from polypwatch_training.data.importers.coco import import_coco
from polypwatch_training.data.importers.common import Import
from polypwatch_training.data.importers.masks import import_masks
from polypwatch_training.data.importers.splits import brought_splits
from polypwatch_training.data.importers.voc import import_voc
from polypwatch_training.data.importers.yolo import import_yolo
from polypwatch_training.data.manifest import Frame, Manifest, tidy
from polypwatch_training.data.splits import (
    apply_table,
    group_by_pattern,
    spelt_alike,
    split_by_patient,
)
from polypwatch_training.data.videos import in_its_video, not_replaced, with_whole_videos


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
    images: Path | None = None
    new_splits: bool = False


class Added(NamedTuple):
    frames: int
    replaced: int
    """How many earlier frames they took the place of."""
    repairs: int
    leaks: list[str]
    """A line for each patient of the manifest who is now in two splits."""


def add_source(path: Path, source: Source) -> Added:
    """The manifest at `path` changes only if the whole source can be read."""
    manifest = Manifest.load(path) if path.exists() else Manifest()
    found = _read(source)
    earlier, frames = with_whole_videos(manifest.frames, _described(found, source))
    frames = split_by_patient(spelt_alike(frames, known=earlier), known=earlier)
    kept = not_replaced(earlier, frames)
    files = {frame.file for frame in kept}
    for frame in frames:
        if frame.file in files:
            raise BadInputError(f"{frame.file} is labelled twice, or is already in {path}")
        files.add(frame.file)
    manifest = Manifest(frames=(*kept, *frames), repairs=(*manifest.repairs, *found.repairs))
    manifest.save(path)
    return Added(
        len(frames), len(earlier) - len(kept), len(found.repairs), shared_patients(manifest)
    )


def _described(found: Import, source: Source) -> list[Frame]:
    """The frames with what the export says of them, and then what the user says."""
    splits = {} if source.new_splits else brought_splits(found)
    frames = [in_its_video(frame.replace(split=splits.get(frame.file))) for frame in found.frames]
    frames = [_renamed(frame, source.renames) for frame in frames]
    if source.patient_pattern:
        folder = found.image_folder or found.folder
        frames = group_by_pattern(frames, folder, source.patient_pattern)
    return apply_table(frames, source.table) if source.table else frames


def _read(source: Source) -> Import:
    if (source.colours and source.kind != "masks") or (source.label and source.kind != "classes"):
        raise BadInputError("--colour is only for masks, and --label only for classes")
    if source.images and source.kind == "classes":
        raise BadInputError("--images is not for classes, whose folders hold the images")
    importers: dict[str, Callable[[Import], None]] = {
        "masks": lambda into: import_masks(into, source.colours),
        "coco": import_coco,
        "yolo": import_yolo,
        "voc": import_voc,
        "classes": lambda into: import_classes(into, source.label),
    }
    found = Import(source.folder, source.name, source.images)
    importers[source.kind](found)
    if not found.frames:
        raise BadInputError(
            f"{source.folder} holds no images with labels in the format {source.kind}"
        )
    return found


def _renamed(frame: Frame, renames: Mapping[str, str]) -> Frame:
    if not frame.boxes:
        return frame
    renames = {tidy(old): tidy(new) for old, new in renames.items()}
    boxes = (
        box.replace(label=renames.get(box.label or "", box.label) or None) for box in frame.boxes
    )
    return frame.replace(boxes=tuple(boxes))
