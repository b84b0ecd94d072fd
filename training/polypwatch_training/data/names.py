"""What an image's file name says of where it came from, after a labelling tool has changed it."""

import re
from pathlib import Path, PureWindowsPath
from typing import NamedTuple
from urllib.parse import unquote

_LABEL_STUDIO = re.compile(r"^([0-9a-f]{8}(-|__))+")
_ROBOFLOW = re.compile(r"(_(jpe?g|png|bmp|webp|tiff?))?\.rf\.[0-9a-z]+$")
_OURS = re.compile(r"(video-[0-9a-f]{12})-(\d{7})")


class VideoFrame(NamedTuple):
    """A frame that `polypwatch data export` took. Its name is all that comes back from a tool."""

    video: str
    """`video-` and the start of a digest of its content, which names no patient."""
    number: int

    @classmethod
    def of(cls, digest: str, number: int) -> "VideoFrame":
        return cls(f"video-{digest[:12]}", number)

    @property
    def stem(self) -> str:
        return f"{self.video}-{self.number:07d}"


def video_frame(file: Path) -> VideoFrame | None:
    found = _OURS.search(file.name)
    return VideoFrame(found[1], int(found[2])) if found else None


def original_stem(stem: str) -> str:
    """In lower case, without what Label Studio puts before it and Roboflow after it."""
    name = PureWindowsPath(unquote(stem)).name.lower()
    return _ROBOFLOW.sub("", _LABEL_STUDIO.sub("", name))


def copied_from(file: Path, source: str) -> str | None:
    """The group of a frame of which Roboflow may have made altered copies."""
    original, is_copy = _ROBOFLOW.subn("", file.stem.lower())
    return f"{source}/{original}" if is_copy else None
