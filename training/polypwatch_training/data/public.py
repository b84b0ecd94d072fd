"""The folder of public data sets behind the default weights. See docs/data.md for its layout."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from polypwatch.errors import BadInputError
from polypwatch_training.data.classes import import_classes
from polypwatch_training.data.importing import Import
from polypwatch_training.data.manifest import Frame, Manifest
from polypwatch_training.data.masks import import_masks
from polypwatch_training.data.splits import apply_table, row_labels
from polypwatch_training.data.tables import read_table

_SETS: dict[str, Callable[[Import], None]] = {
    "kvasir-seg": partial(import_masks, colours={}),
    "cvc-clinicdb": partial(import_masks, colours={}),
    "bkai-neopolyp": partial(
        import_masks, colours={"red": "neoplastic", "green": "non_neoplastic"}
    ),
    "polypgen": partial(import_masks, colours={}),
    "polypgen-negatives": partial(import_classes, label="normal"),
    "gastrovision": import_classes,
}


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
            listed = apply_table(found.frames, root / name / "index.csv")
            frames |= {frame.file: frame for frame in listed if frame.split}
            repairs += found.repairs
    if not frames:
        raise BadInputError(
            f"{root} has none of the public sets ({', '.join(_SETS)}); "
            "for your own data, give a manifest from `polypwatch data import`"
        )
    if (qualities := root / "frame-quality" / "index.csv").is_file():
        for where, row in read_table(qualities, ["file", "group", "split", "label"]):
            if (file := Path(os.path.normpath(qualities.parent / row["file"]))).is_file():
                labels = row_labels(row, where)
                own = Frame(file=file, source="nerthus", **labels)
                frames[file] = frames.get(file, own).replace(quality=labels.get("quality"))
    return Manifest(frames=tuple(frames.values()), repairs=tuple(repairs))
