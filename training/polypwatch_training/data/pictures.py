"""A labelled frame, cut to its picture as the client cuts it."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from polypwatch.contract import MAX_SIDE, Array
from polypwatch.picture.region import Picture, Rect
from polypwatch.picture.screen import find_picture
from polypwatch_serving.files.stills import read_image
from polypwatch_training.data.manifest import Frame
from polypwatch_training.data.outlines import POINTS, bounds, ring


class LabelledPicture(NamedTuple):
    image: Array
    """BGR."""
    outlines: Array
    """`[polyps, POINTS, 2]` in the image's pixels, in the order of the frame's boxes."""

    @property
    def xyxy(self) -> Array:
        return bounds(self.outlines)


def load_picture(frame: Frame, longest_side: int = MAX_SIDE) -> LabelledPicture:
    picture = _picture_in(frame.file, frame.is_crop)
    image = picture.cut(read_image(frame.file), longest_side)
    rings = [ring(np.array(box.xyxy), box.corners) for box in frame.boxes or ()]
    scale = np.divide(image.shape[1::-1], picture.rect[2:])
    return LabelledPicture(image, (np.reshape(rings, (-1, POINTS, 2)) - picture.rect[:2]) * scale)


@lru_cache(maxsize=20_000)  # each network loads the frames again
def _picture_in(file: Path, is_crop: bool) -> Picture:
    image = read_image(file)
    whole = Picture(Rect(0, 0, image.shape[1], image.shape[0]))
    return whole if is_crop else find_picture(image) or whole
