"""Give frames their patient and their split."""

import hashlib
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from polypwatch.errors import BadInputError
from polypwatch_training.data.files import FileIndex
from polypwatch_training.data.importers.classes import FRAME_LABELS
from polypwatch_training.data.importers.splits import split_named
from polypwatch_training.data.manifest import SPLITS, Frame, Split, tidy
from polypwatch_training.data.tables import Row, read_table

Labels = Mapping[str, Mapping[str, Any]]
"""For each word that a table's `label` may hold, the fields of `Frame` that it sets."""

_SHARES: dict[Split, float] = {"train": 0.7, "val": 0.15, "test": 0.15}


def apply_table(frames: Sequence[Frame], table: Path, labels: Labels = FRAME_LABELS) -> list[Frame]:
    """Apply a table with the column `file`, and any of `patient` (or `group`), `split`, `label`."""
    index = FileIndex(frame.file for frame in frames)
    changes: dict[Path, dict[str, Any]] = {}
    for where, row in read_table(table, ["file"]):
        change = row_labels(row, where, labels)
        file = index.find(row["file"], where)
        if changes.setdefault(file, change) != change:
            raise BadInputError(f"{where}: an earlier row says otherwise of {row['file']}")
    if not any(changes.values()):
        raise BadInputError(f"{table}: no row has a patient, a split or a label")
    return [frame.replace(**changes.get(frame.file, {})) for frame in frames]


def row_labels(row: Row, where: str, labels: Labels = FRAME_LABELS) -> dict[str, Any]:
    """The fields of `Frame` that one row of a table sets."""
    change: dict[str, Any] = {}
    for column in ("group", "patient_id", "patient"):
        if column in row:
            if not row[column]:
                raise BadInputError(f"{where}: {column} is empty")
            change["group"] = tidy(row[column])
    split = row.get("split", "").lower()
    if split:
        change["split"] = split_named(split) or split
        if change["split"] not in SPLITS:
            raise BadInputError(f"{where}: the split {split!r} is none of {', '.join(SPLITS)}")
    label = row.get("label", "").lower()
    if label:
        if label not in labels:
            raise BadInputError(f"{where}: the label {label!r} is none of {', '.join(labels)}")
        change |= labels[label]
    return change


def group_by_pattern(frames: Sequence[Frame], folder: Path, pattern: str) -> list[Frame]:
    """The patient is what `pattern` (or its first group) matches in the path below `folder`."""
    try:
        patient = re.compile(pattern)
    except re.error as error:
        raise BadInputError(f"the patient pattern {pattern!r} is broken: {error}") from None
    grouped = []
    for frame in frames:
        match = patient.search(frame.file.relative_to(folder).as_posix())
        if match is None:
            raise BadInputError(f"{frame.file}: the patient pattern {pattern!r} does not match")
        grouped.append(frame.replace(group=match[1 if patient.groups else 0]))
    return grouped


def spelt_alike(frames: Sequence[Frame], known: Sequence[Frame]) -> list[Frame]:
    """The frames with each patient's id as it was first typed, here or in `known`."""
    spellings = {frame.patient: frame.group for frame in known if not frame.is_own_group}
    return [
        frame
        if frame.is_own_group
        else frame.replace(group=spellings.setdefault(frame.patient, tidy(frame.group)))
        for frame in frames
    ]


def split_by_patient(frames: Sequence[Frame], known: Sequence[Frame] = ()) -> list[Frame]:
    """Give a split to the frames that have none, by whole patients.

    A patient who already has a split, here or in `known`, keeps it. Each new one goes to the split
    that is furthest below 70/15/15, so it makes no difference how many are imported at a time.
    """
    chosen = {f.patient: f.split for f in (*known, *frames) if f.split in _SHARES}
    new_patients = {frame.patient for frame in frames if not frame.split} - chosen.keys()
    overall = Counter(chosen.values())
    # A large import must be split in itself too, whatever the manifest lacked before it.
    present = {frame.patient for frame in frames}
    here = Counter(split for patient, split in chosen.items() if patient in present)
    is_large = len(present) * min(_SHARES.values()) >= 1
    counts = here if is_large else overall
    for patient in sorted(new_patients, key=lambda name: hashlib.sha256(name.encode()).digest()):
        neediest = min(_SHARES, key=lambda split: counts[split] / _SHARES[split])
        chosen[patient] = neediest
        counts[neediest] += 1
    return [f if f.split else f.replace(split=chosen[f.patient]) for f in frames]
