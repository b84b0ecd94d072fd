"""Give frames their patient and their split."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from polypwatch.errors import BadInputError
from polypwatch_training.data.classes import FRAME_LABELS
from polypwatch_training.data.files import FileIndex
from polypwatch_training.data.manifest import SPLITS, Frame, Split
from polypwatch_training.data.tables import Row, read_table

_SHARES: dict[Split, float] = {"train": 0.7, "val": 0.15, "test": 0.15}


def apply_table(frames: Sequence[Frame], table: Path) -> list[Frame]:
    """Apply a table with the column `file`, and any of `patient` (or `group`), `split`, `label`."""
    index = FileIndex(frame.file for frame in frames)
    changes: dict[Path, dict[str, Any]] = {}
    for where, row in read_table(table, ["file"]):
        change = row_labels(row, where)
        if changes.setdefault(index.find(row["file"], where), change) != change:
            raise BadInputError(f"{where}: an earlier row says otherwise of {row['file']}")
    if not any(changes.values()):
        raise BadInputError(f"{table}: no row has a patient, a split or a label")
    return [frame.replace(**changes.get(frame.file, {})) for frame in frames]


def row_labels(row: Row, where: str) -> dict[str, Any]:
    change: dict[str, Any] = {}
    for column in ("group", "patient_id", "patient"):
        if column in row:
            if not row[column]:
                raise BadInputError(f"{where}: {column} is empty")
            change["group"] = row[column]
    if split := row.get("split", "").lower():
        if split not in SPLITS:
            raise BadInputError(f"{where}: the split {split!r} is none of {', '.join(SPLITS)}")
        change["split"] = split
    if label := row.get("label", "").lower():
        if label not in FRAME_LABELS:
            raise BadInputError(
                f"{where}: the label {label!r} is none of {', '.join(FRAME_LABELS)}"
            )
        change |= FRAME_LABELS[label]
    return change


def group_by_pattern(frames: Sequence[Frame], folder: Path, pattern: str) -> list[Frame]:
    """The patient is what `pattern` (or its first group) matches in the path below `folder`."""
    try:
        patient = re.compile(pattern)
    except re.error as error:
        raise BadInputError(f"the patient pattern {pattern!r} is broken: {error}") from None
    grouped = []
    for frame in frames:
        if not (match := patient.search(frame.file.relative_to(folder).as_posix())):
            raise BadInputError(f"{frame.file}: the patient pattern {pattern!r} does not match")
        grouped.append(frame.replace(group=match[1 if patient.groups else 0]))
    return grouped


def split_by_group(frames: Sequence[Frame], known: Sequence[Frame] = ()) -> list[Frame]:
    """Split the frames that have no split, 70/15/15 by whole groups, in an order set by name.

    A group that already has a split, here or in `known`, keeps it.
    """
    given = (frame for frame in (*known, *frames) if frame.split in _SHARES)
    chosen = {frame.group: frame.split for frame in given}
    open_groups = {frame.group for frame in frames if not frame.split} - chosen.keys()
    counts = dict.fromkeys(_SHARES, 0)
    for group in sorted(open_groups, key=lambda name: hashlib.sha256(name.encode()).digest()):
        chosen[group] = neediest = min(counts, key=lambda split: counts[split] / _SHARES[split])
        counts[neediest] += 1
    return [frame if frame.split else frame.replace(split=chosen[frame.group]) for frame in frames]
