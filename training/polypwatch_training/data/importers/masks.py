"""Import images with segmentation masks."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import cv2
import numpy as np

from polypwatch.contract import Array
from polypwatch.errors import BadInputError
from polypwatch.picture.region import Rect
from polypwatch_serving.files.stills import IMAGE_SUFFIXES, read_image
from polypwatch_training.data.files import FileIndex, nearest
from polypwatch_training.data.importers.common import CLASS_MASKS, OBJECT_MASKS, Import, image_size
from polypwatch_training.data.importers.label_maps import (
    colour_codes,
    mapped_regions,
    read_label_maps,
)
from polypwatch_training.data.manifest import Box
from polypwatch_training.data.outlines import trace

COLOURS = {  # BGR
    "red": (0, 0, 1),
    "green": (0, 1, 0),
    "blue": (1, 0, 0),
    "yellow": (0, 1, 1),
    "cyan": (1, 1, 0),
    "magenta": (1, 0, 1),
    "white": (1, 1, 1),
}
_MASK_FOLDER = re.compile(r"(^|[\W_])(masks?|gt|ground.?truth)($|[\W_])", re.IGNORECASE)
_MASK_ENDING = re.compile(r"[-_. ](mask|gt|seg|segmentation|label)$", re.IGNORECASE)
_NO_MASK = (
    "no mask has its stem. Masks go in a folder named masks, or end in _mask; "
    "a frame without a polyp needs a black one"
)
_NOISE_LEVEL = 15  # what JPEG adds to black
_CLEAR_LEVEL = 32  # a mask's value that stands out from that
_SPECK_SHARE = 1e-4  # of the image


def import_masks(into: Import, colours: Mapping[str, str]) -> None:
    """`colours` maps a mask's colour to a class. Without it, an export's own label map does."""
    unknown = colours.keys() - COLOURS.keys()
    if unknown:
        raise BadInputError(f"unknown colour {min(unknown)!r}: choose from {', '.join(COLOURS)}")
    label_maps = {} if colours else read_label_maps(into)
    for image, mask_file in _pairs(into):
        size = image_size(image)
        mask = _read_mask(mask_file, size)
        if label_maps:
            classes = label_maps[nearest(list(label_maps), mask_file)[0]]
            regions = mapped_regions(mask, classes, mask_file)
        else:
            regions = _regions(mask, mask_file, colours)
        into.add(image, boxes=tuple(_boxes(regions, _objects(mask_file, size), mask_file, into)))


def _pairs(into: Import) -> Iterator[tuple[Path, Path]]:
    masks = {}
    for path in into.files(*IMAGE_SUFFIXES):
        folders = path.relative_to(into.folder).parts[:-1]
        if CLASS_MASKS in folders:
            masks[path] = path.stem
        elif _MASK_ENDING.search(path.stem) or any(map(_MASK_FOLDER.search, folders)):
            masks[path] = _MASK_ENDING.sub("", path.stem)
    images = FileIndex(path for path in into.images.files if path not in masks)
    for image, mask in into.pair(images, masks, if_unpaired=_NO_MASK):
        assert mask
        yield image, mask


def _read_mask(path: Path, size: tuple[int, int]) -> Array:
    mask = read_image(path)
    if mask.shape[1::-1] != size:
        raise BadInputError(
            f"{path}: the mask is {mask.shape[1]}x{mask.shape[0]}, "
            f"but its image is {size[0]}x{size[1]}"
        )
    return mask


def _objects(mask_file: Path, size: tuple[int, int]) -> Array | None:
    """A number for each polyp's pixels, from the mask that tells touching polyps apart."""
    twin = Path(*(OBJECT_MASKS if part == CLASS_MASKS else part for part in mask_file.parts))
    return colour_codes(_read_mask(twin, size)) if twin != mask_file and twin.exists() else None


def _regions(mask: Array, path: Path, colours: Mapping[str, str]) -> dict[str | None, Array]:
    """For each class, the pixels that the mask gives it."""
    level = np.maximum(np.maximum(mask[..., 0], mask[..., 1]), mask[..., 2])
    peak = level.max()
    is_lossy = path.suffix.lower() in (".jpg", ".jpeg")
    if is_lossy and 0 < peak < _CLEAR_LEVEL:
        raise BadInputError(f"{path}: JPEG noise has drowned this mask's values; save it as PNG")
    if is_lossy:
        marked = level > peak // 2
    elif peak >= _CLEAR_LEVEL:  # a lossless mask may still carry the noise of an earlier JPEG
        marked = level > _NOISE_LEVEL
    else:  # its values are class numbers
        marked = level > 0
    if not colours:
        return {None: marked}

    palette = np.array(list(COLOURS.values()))
    pixels = mask[marked] / level[marked][:, None]
    closest = np.full(level.shape, -1)
    closest[marked] = np.abs(pixels[:, None] - palette).sum(axis=2).argmin(axis=1)
    regions: dict[str | None, Array] = {}
    for index, name in enumerate(COLOURS):
        region = closest == index
        if name in colours:
            regions[colours[name]] = regions.get(colours[name], False) | region
        elif cv2.erode(region.astype(np.uint8), np.ones((5, 5))).any():
            raise BadInputError(f"{path}: it has a {name} region, and no class is given for {name}")
    return regions


def _boxes(
    regions: Mapping[str | None, Array], objects: Array | None, path: Path, into: Import
) -> Iterator[Box]:
    for label, region in regions.items():
        for polyp, (x, y, width, height) in _parts(region, objects):
            area = np.count_nonzero(polyp)
            if area < max(4, _SPECK_SHARE * region.size):
                into.repaired(path, f"dropped a speck of {area} px")
                continue
            corners = trace(polyp) + np.array([x, y])
            outline = " ".join(f"{across},{down}" for across, down in corners)
            yield Box(xyxy=(x, y, x + width, y + height), label=label, outline=outline)


def _parts(region: Array, objects: Array | None) -> Iterator[tuple[Array, Rect]]:
    """Each polyp's pixels within its box, and that box. Without `objects`, what touches is one."""
    if objects is None:
        _, parts, stats, _ = cv2.connectedComponentsWithStats(region.astype(np.uint8))
        for part, row in enumerate(stats[1:].tolist(), start=1):
            box = Rect(*row[:4])
            yield box.crop(parts) == part, box
        return
    for number in np.unique(objects[region]):
        polyp = region & (objects == number)
        box = Rect(*cv2.boundingRect(polyp.astype(np.uint8)))
        yield box.crop(polyp), box
