"""The manifest: every labelled frame of a site, whatever format it came in."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, Self, get_args

import numpy as np
from pydantic import Field, model_validator

from polypwatch.contract import XYXY, Array
from polypwatch_serving.files.records import Record, load_versioned
from polypwatch_serving.files.whole import write_text

FORMAT_VERSION = 2  # version 1 lacks only outlines

Split = Literal["train", "val", "test", "unused"]
Quality = Literal["clear", "feces", "water", "blur", "outside"]
SPLITS: tuple[Split, ...] = get_args(Split)
QUALITIES: tuple[Quality, ...] = get_args(Quality)

_INVISIBLE = "\u00ad\u200b\u200e\u200f\u202a\u202c\u2060\ufeff"
_DASHES = "\u2010\u2011\u2012\u2013\u2014\u2212"
_LOOK_ALIKES = str.maketrans(_DASHES, "-" * len(_DASHES), _INVISIBLE)


class Box(Record):
    xyxy: XYXY
    label: str | None = None
    outline: str | None = Field(default=None, pattern=r"^([0-9]{1,6},[0-9]{1,6}( |$))+$")
    """The corners of the polyp's edge, where a mask gave it: `x,y x,y ...`, as SVG has them."""

    @property
    def corners(self) -> Array:
        return np.array([pair.split(",") for pair in (self.outline or "").split()], int)

    @model_validator(mode="after")
    def _has_area(self) -> Self:
        if self.xyxy[2] <= self.xyxy[0] or self.xyxy[3] <= self.xyxy[1]:
            raise ValueError("a box is left, top, right, bottom, and must have an area")
        return self


class Frame(Record):
    """One image and all that is known of it. None means not labelled, never "no"."""

    file: Path
    source: str
    group: str
    """The patient, or the nearest thing known. A group lies on one side of any split."""
    split: Split | None = None
    boxes: tuple[Box, ...] | None = None
    polyp: bool | None = None
    """For a frame that was labelled as a whole, without boxes."""
    quality: Quality | None = None
    is_crop: bool = False
    """The image is a cut-out of one polyp, so it serves only the classifier."""

    @property
    def patient(self) -> str:
        """The group's name, which is the same in every source however its id was typed."""
        return tidy(unicodedata.normalize("NFKC", self.group)).casefold()

    @property
    def is_own_group(self) -> bool:
        """No patient was given, so the group is named after the file."""
        return self.file.with_suffix("").as_posix().endswith(f"/{self.group}")

    @property
    def has_polyp(self) -> bool | None:
        if self.is_crop:
            return None
        return self.polyp if self.boxes is None else bool(self.boxes)

    @property
    def is_boxed(self) -> bool:
        """Whether every polyp of this whole frame has a box."""
        return self.boxes is not None and not self.is_crop

    @property
    def is_obscured(self) -> bool | None:
        return {"clear": False, "feces": True, "water": True}.get(self.quality or "")

    @property
    def is_outside(self) -> bool:
        return self.quality == "outside"

    @property
    def xyxy(self) -> Array:
        return np.array([box.xyxy for box in self.boxes or ()], np.float32).reshape(-1, 4)


class Manifest(Record):
    format_version: int = FORMAT_VERSION
    frames: tuple[Frame, ...] = ()
    repairs: tuple[str, ...] = ()
    """What the importers mended, each with its file."""

    def split(self, split: Split) -> list[Frame]:
        return [frame for frame in self.frames if frame.split == split]

    @property
    def classes(self) -> tuple[str, ...]:
        """The labels that the training split has."""
        boxes = (box for frame in self.split("train") for box in frame.boxes or ())
        return tuple(sorted({box.label for box in boxes if box.label}))

    @classmethod
    def load(cls, path: Path) -> Self:
        manifest = load_versioned(cls, path, FORMAT_VERSION)
        folder = path.resolve().parent
        frames = (f.replace(file=Path(os.path.normpath(folder / f.file))) for f in manifest.frames)
        return manifest.replace(frames=tuple(frames), format_version=FORMAT_VERSION)

    def save(self, path: Path) -> None:
        """Paths are stored relative to the manifest, so that the two can move together."""
        folder = path.resolve().parent
        frames = (f.replace(file=Path(os.path.relpath(f.file, folder))) for f in self.frames)
        text = self.replace(frames=tuple(frames)).model_dump_json(indent=1, exclude_none=True)
        write_text(path, text + "\n")


def tidy(name: str) -> str:
    """A name without the differences that no one can see, such as a no-break space."""
    plain = unicodedata.normalize("NFC", name).translate(_LOOK_ALIKES)
    return " ".join(plain.split())


def count_by_source(frames: Iterable[Frame]) -> dict[str, int]:
    return dict(sorted(Counter(frame.source for frame in frames).items()))
