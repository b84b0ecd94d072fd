"""Find what would make an evaluation lie: leaks across splits, and missing negatives."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from polypwatch.contract import Array
from polypwatch.errors import BadInputError
from polypwatch.imaging import resize
from polypwatch_serving.progress import track
from polypwatch_training.data.manifest import Frame, Manifest
from polypwatch_training.data.names import copied_from
from polypwatch_training.data.pictures import load_picture

_SIDE = 32
_SAME = 0.95  # the correlation of two fingerprints from which they are one picture
_CHUNK = 1024


@dataclass(frozen=True)
class Findings:
    counts: dict[tuple[str, str], Counter[str]]
    """By source and split."""
    errors: list[str]
    warnings: list[str]
    readable: list[Frame]


def check(manifest: Manifest) -> Findings:
    """Read every frame that is in use."""
    frames = [frame for frame in manifest.frames if frame.split != "unused"]
    errors = shared_patients(manifest)
    readable = []
    fingerprints = []
    for frame in track(frames, "frames"):
        try:
            fingerprints.append(_fingerprint(load_picture(frame).image))
            readable.append(frame)
        except BadInputError as error:
            errors.append(str(error))
    if readable:
        errors += _duplicates_across_splits(readable, np.stack(fingerprints))
    return Findings(_counts(manifest.frames), errors, _warnings(frames), readable)


def shared_patients(manifest: Manifest) -> list[str]:
    """A line for each patient who is in two splits, within one source or across sources."""
    places: dict[str, dict[tuple[str, str], Frame]] = defaultdict(dict)
    for frame in manifest.frames:
        if frame.split and frame.split != "unused":
            places[frame.patient][frame.split, frame.source] = frame
    leaks = []
    for found in places.values():
        splits = sorted({split for split, _ in found})
        # Two sources may well have files of one name, which says nothing of their patients.
        if len(splits) > 1 and not all(frame.is_own_group for frame in found.values()):
            group = next(iter(found.values())).group
            sources = " and ".join(sorted({source for _, source in found}))
            leaks.append(f"patient {group} of {sources} is in {' and '.join(splits)}")
    return leaks


def refuse_shared_patients(manifest: Manifest) -> None:
    leaks = shared_patients(manifest)
    if leaks:
        raise BadInputError(
            f"{leaks[0]}: a patient must lie on one side of a split. If these are two people, "
            "give them different ids"
        )


def _fingerprint(image: Array) -> Array:
    """The picture's middle, less its lighting: it survives resizing and compression."""
    height, width = image.shape[:2]
    middle = image[height // 6 : -height // 6, width // 6 : -width // 6]
    grey = cv2.cvtColor(resize(middle, 2 * _SIDE, 2 * _SIDE), cv2.COLOR_BGR2GRAY)
    small = cv2.pyrDown(grey.astype(np.float32))
    detail = (small - cv2.GaussianBlur(small, (0, 0), 2)).ravel()
    return np.asarray(detail / max(float(np.linalg.norm(detail)), 1e-3))


def _duplicates_across_splits(frames: Sequence[Frame], fingerprints: Array) -> list[str]:
    splits = np.array([frame.split or "" for frame in frames])
    leaks = []
    for start in range(0, len(frames), _CHUNK):
        rows = slice(start, start + _CHUNK)
        same = (fingerprints[rows] @ fingerprints.T >= _SAME) & (splits[rows, None] < splits)
        for row in np.flatnonzero(same.any(axis=1)):
            first = frames[start + row]
            second = frames[same[row].argmax()]
            leaks.append(
                f"duplicate across splits: {first.file} ({first.split}) "
                f"and {second.file} ({second.split})"
            )
    return leaks


def _counts(frames: Sequence[Frame]) -> dict[tuple[str, str], Counter[str]]:
    counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for source, split, _ in {(frame.source, frame.split or "", frame.patient) for frame in frames}:
        counts[source, split]["patients"] += 1
    for frame in frames:
        row = counts[frame.source, frame.split or ""]
        row.update(frames=1, boxes=len(frame.boxes or ()))
        row["polyp-free"] += frame.has_polyp is False
        row["obscured"] += bool(frame.is_obscured)
        row.update(f"class {box.label}" for box in frame.boxes or () if box.label)
    return dict(sorted(counts.items()))


def _warnings(frames: Sequence[Frame]) -> list[str]:
    warnings = []
    for split in ("train", "val", "test"):
        present = [frame for frame in frames if frame.split == split]
        if not present:
            warnings.append(f"the {split} split is empty")
        elif not any(frame.has_polyp is False for frame in present):
            warnings.append(f"the {split} split has no polyp-free frames (negatives)")
    for source, count in Counter(frame.source for frame in frames).items():
        own = [frame for frame in frames if frame.source == source]
        are_copies = all(frame.group == copied_from(frame.file, source) for frame in own)
        if are_copies or len({frame.patient for frame in own}) == count:
            warnings.append(f"{source} has no patient ids, so one patient may be in two splits")
    return warnings
