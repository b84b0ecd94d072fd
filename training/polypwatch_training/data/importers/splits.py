"""The splits that an export brings: in the names of its folders and files, and in its lists."""

import re
from pathlib import Path

from polypwatch.errors import BadInputError
from polypwatch_serving.files.records import read_text
from polypwatch_training.data.importers.common import Import
from polypwatch_training.data.manifest import Split

# As in valid, train2017, TestDataset, obj_train_data, images_val and instances_test.
_NAME = re.compile(
    r"((obj|instances|annotations?|images?)[_ -])?"
    r"(?P<word>train(ing)?|val(id(ation)?)?|test(ing)?)"
    r"[_ -]?(\d{4}|data|set|dataset|images|annotations?)?(\.coco)?",
    re.IGNORECASE,
)
_SPLITS: dict[str, Split] = {"tra": "train", "val": "val", "tes": "test"}


def split_named(name: str) -> Split | None:
    """The split that a folder's name or a file's stem stands for, if any."""
    found = _NAME.fullmatch(name)
    return _SPLITS[found["word"][:3].lower()] if found else None


def is_list(path: Path, into: Import) -> bool:
    """Whether this is a list of images such as train.txt, and not the labels of train.jpg."""
    return split_named(path.stem) is not None and not into.images.with_stem(path.stem)


def brought_splits(into: Import) -> dict[Path, Split]:
    """The split of each image that has one. What the export states overrules its folders."""
    lists = [path for path in into.files(".txt") if is_list(path, into)]
    for path in lists:
        _read_list(into, path)
    splits = {}
    for frame in into.frames:
        folders = into.relative(frame.file).parts[:-1]
        split = into.splits.get(frame.file) or next(filter(None, map(split_named, folders)), None)
        if split:
            splits[frame.file] = split
    if not splits:
        # The user may have named one part of an export, as its siblings show.
        own = split_named(into.folder.name)
        siblings = (split_named(path.name) for path in into.folder.parent.iterdir())
        if own and set(siblings) - {own, None}:
            return {frame.file: own for frame in into.frames}
    # In CVAT's YOLO layouts, frames that were never split are all listed in train.txt.
    return {} if lists and set(splits.values()) == {"train"} else splits


def _read_list(into: Import, path: Path) -> None:
    split = split_named(path.stem)
    assert split
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        name = line.strip()
        where = f"{path}:{number}"
        if not name or name.startswith("#"):
            continue
        if not into.images.has(name):
            into.repaired(where, f"ignored: there is no image {name}")
            continue
        image = into.images.find(name, where, near=path)
        if into.splits.setdefault(image, split) != split:
            raise BadInputError(f"{where}: {name} is in {into.splits[image]} as well")
