"""The folder of public data sets behind the default weights. See docs/data.md for its layout."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from polypwatch.errors import BadInputError
from polypwatch_training.data.importers.classes import FRAME_LABELS, import_classes
from polypwatch_training.data.importers.common import Import, image_size
from polypwatch_training.data.importers.masks import import_masks
from polypwatch_training.data.manifest import Box, Frame, Manifest, Split
from polypwatch_training.data.splits import apply_table, row_labels
from polypwatch_training.data.tables import read_table

_import_plain_masks = partial(import_masks, colours={})
_SETS: dict[str, Callable[[Import], None]] = {
    "kvasir-seg": _import_plain_masks,
    "cvc-clinicdb": _import_plain_masks,
    "bkai-neopolyp": partial(
        import_masks, colours={"red": "neoplastic", "green": "non_neoplastic"}
    ),
    "polypgen": _import_plain_masks,
    "polypgen-stills": _import_plain_masks,
    "polypgen-negatives": partial(import_classes, label="normal"),
    "gastrovision": import_classes,
    "hyperkvasir": partial(import_classes, label="normal"),
    "photographs": import_classes,
}
# HyperKvasir's classes. BBPS is the Boston bowel preparation score, on which 3 is clean.
_LABELS = FRAME_LABELS | {
    "bbps-0-1": FRAME_LABELS["feces"],
    "impacted-stool": FRAME_LABELS["feces"],
    "bbps-2-3": FRAME_LABELS["clear"],
    "normal-cecum": FRAME_LABELS["clear"],
}
_MESEJO_CLASSES = {"adenoma": "neoplastic", "hyperplastic": "non_neoplastic"}
_MESEJO_SOURCES = {"WL": "mesejo-white-light", "NBI": "mesejo-narrow-band"}
_MESEJO_TEST_CLIPS = {"adenoma_01", "adenoma_06", "hyperplastic_04", "hyperplastic_07"}


def load_data(path: Path) -> Manifest:
    """A manifest file, or a folder of the public sets."""
    return _load_public(path.resolve()) if path.is_dir() else Manifest.load(path)


def _load_public(root: Path) -> Manifest:
    frames: dict[Path, Frame] = {}
    repairs: list[str] = []
    for name, importer in _SETS.items():
        if (root / name).is_dir():
            found = Import(root / name, name)
            importer(found)
            listed = apply_table(found.frames, root / name / "index.csv", _LABELS)
            named = map(_with_centre if name == "polypgen-stills" else _with_set_name, listed)
            frames |= {frame.file: frame for frame in named if frame.split}
            repairs += found.repairs
    frames |= {frame.file: frame for frame in _mesejo(root / "mesejo-crops")}
    if not frames:
        raise BadInputError(
            f"{root} has none of the public sets ({', '.join(_SETS)}); "
            "for your own data, give a manifest from `polypwatch data import`"
        )
    _add_qualities(frames, root / "frame-quality" / "index.csv")
    return Manifest(frames=tuple(frames.values()), repairs=tuple(repairs))


def _with_set_name(frame: Frame) -> Frame:
    """The sets number their sequences alike, and share no patient by that."""
    return frame.replace(group=f"{frame.source}/{frame.group}")


def _with_centre(frame: Frame) -> Frame:
    """PolypGen's stills are grouped by hospital and have no patients. A hospital is a source."""
    return frame.replace(source=f"polypgen-{frame.group}", group=f"images/{frame.file.stem}")


def _mesejo(folder: Path) -> Iterator[Frame]:
    """Crops of adenomas and hyperplastic polyps. Each light is a source of its own."""
    if not folder.is_dir():
        return
    for _, row in read_table(folder / "index.csv", ["file", "group", "label", "light"]):
        if row["label"] not in _MESEJO_CLASSES:
            continue
        lesion = row["group"]
        split: Split = "val" if int(lesion.rpartition("_")[2]) % 3 == 0 else "train"
        file = folder / row["file"]
        yield Frame(
            file=file,
            source=_MESEJO_SOURCES[row["light"]],
            group=f"mesejo/{lesion}",
            split="test" if lesion in _MESEJO_TEST_CLIPS else split,
            boxes=(Box(xyxy=(0, 0, *image_size(file)), label=_MESEJO_CLASSES[row["label"]]),),
            is_crop=True,
        )


def _add_qualities(frames: dict[Path, Frame], table: Path) -> None:
    """This table labels frames of the other sets, and brings Nerthus's as well."""
    if not table.is_file():
        return
    for where, row in read_table(table, ["file", "group", "split", "label"]):
        file = Path(os.path.normpath(table.parent.resolve() / row["file"]))
        if file.is_file():
            labels = row_labels(row, where)
            frame = frames.get(file) or Frame(file=file, source="nerthus", **labels)
            frames[file] = frame.replace(quality=labels.get("quality"))
