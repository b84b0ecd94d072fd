"""Import folders that are named after what their images show."""

from typing import Any

from polypwatch.errors import BadInputError
from polypwatch_training.data.importers.common import Import, image_size
from polypwatch_training.data.importers.splits import split_named
from polypwatch_training.data.manifest import QUALITIES, Box, tidy

FRAME_LABELS: dict[str, dict[str, Any]] = {
    "normal": {"boxes": ()},
    "polyp": {"polyp": True},
    "unsure": {},
    **{quality: {"quality": quality} for quality in QUALITIES},
}


def import_classes(into: Import, label: str | None = None) -> None:
    """`label` names the class of every image; without it, each top folder does.

    A name from `FRAME_LABELS` describes whole frames. Any other is the diagnosis of polyp crops.
    A folder inside a class is a patient. One that is named after a split is neither.
    """
    for path in into.images.files:
        below = [name for name in into.relative(path).parts[:-1] if not split_named(name)]
        folders = [label, *below] if label else below
        if not folders:
            raise BadInputError(f"{path}: it is not in a class folder")
        name = folders[0]
        patient = folders[1] if len(folders) > 1 else None
        if name.lower() in FRAME_LABELS:
            into.add(path, patient, **FRAME_LABELS[name.lower()])
        else:
            whole = Box(xyxy=(0, 0, *image_size(path)), label=tidy(name))
            into.add(path, patient, boxes=(whole,), is_crop=True)
