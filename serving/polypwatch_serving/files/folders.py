"""List a user's folder."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from polypwatch.errors import BadInputError

_SYSTEM_NAMES = {"__macosx", "thumbs.db", "desktop.ini", "$recycle.bin", "lost+found"}


def _refuse(error: OSError) -> None:
    raise BadInputError(f"{error.filename}: {error.strerror}")


def walk(folder: Path, on_error: Callable[[OSError], object] = _refuse) -> list[Path]:
    """The files below `folder`, less hidden ones, in their natural order.

    Links to folders are followed. One that leads back into `folder`, or to a folder that was
    listed already, is not, so no file comes twice.

    Args:
        folder: Where to start.
        on_error: Gets the error for each folder that cannot be listed.
    """
    files = []
    listed = set()
    linked = [folder]
    while linked:  # each link waits until the real folders have been listed
        for parent, folders, names in os.walk(linked.pop(0), onerror=on_error):
            here = Path(parent)
            if here.resolve() in listed:
                folders.clear()
                continue
            listed.add(here.resolve())
            folders[:] = sorted(filter(_is_shown, folders))
            linked += [here / name for name in folders if (here / name).is_symlink()]
            files += [here / name for name in filter(_is_shown, names)]
    # Reading a pipe would hang. A broken link stays, so that whoever reads it says so.
    files = [file for file in files if file.is_file() or not file.exists()]
    return sorted(files, key=natural_order)


def natural_order(name: Path | str) -> str:
    """A key by which frame_2 comes before frame_10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), str(name))


def _is_shown(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _SYSTEM_NAMES
