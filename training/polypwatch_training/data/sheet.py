"""A contact sheet: a glance shows whether the boxes sit on the polyps."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from polypwatch.contract import Array
from polypwatch.imaging import bound
from polypwatch_serving.files.stills import read_image, write_image
from polypwatch_training.data.manifest import Frame

TRUE_BOX = (255, 255, 0)  # BGR
_TILE = 200  # px
_CAPTION = 18  # px
_COLUMNS = 8


def write_sheet(frames: Sequence[Frame], path: Path) -> None:
    """A row of evenly spaced frames for each source and split."""
    rows = defaultdict(list)
    for frame in frames:
        rows[frame.source, frame.split or ""].append(frame)
    sheet = np.full((max(len(rows), 1) * (_TILE + _CAPTION), _COLUMNS * _TILE, 3), 32, np.uint8)
    for row, ((source, split), in_row) in enumerate(sorted(rows.items())):
        top = row * (_TILE + _CAPTION) + _CAPTION
        _write(sheet, f"{source} / {split}: {len(in_row)} frames", 4, top - 5)
        chosen = np.unique(np.linspace(0, len(in_row) - 1, _COLUMNS, dtype=int))
        for column, index in enumerate(chosen):
            tile = _tile(in_row[index])
            left = column * _TILE
            sheet[top : top + tile.shape[0], left : left + tile.shape[1]] = tile
    write_image(path, sheet)


def _tile(frame: Frame) -> Array:
    image = read_image(frame.file)
    tile = bound(image, _TILE - 4)
    for box, xyxy in zip(frame.boxes or (), frame.xyxy * len(tile) / len(image), strict=True):
        left, top, right, bottom = xyxy.round().astype(int).tolist()
        cv2.rectangle(tile, (left, top), (right, bottom), TRUE_BOX)
        _write(tile, box.label or "", left + 2, top + 12)
    return tile


def _write(image: Array, text: str, x: int, y: int) -> None:
    cv2.putText(image, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.42, TRUE_BOX, 1, cv2.LINE_AA)
