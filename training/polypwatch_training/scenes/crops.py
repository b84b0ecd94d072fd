"""Batches of polyp crops, for the classifier and for the embedding."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from torch import Tensor

from polypwatch.contract import Array
from polypwatch_serving.cascade.views import polyp_view
from polypwatch_serving.files.stills import read_image
from polypwatch_training.data.manifest import Box, Frame
from polypwatch_training.scenes.appearance import degrade, recolour
from polypwatch_training.scenes.geometry import jitter_crops
from polypwatch_training.scenes.randomness import Randomness
from polypwatch_training.scenes.scene import as_views

_STRENGTH = 0.6  # mild, because colour and fine texture are what a diagnosis rests on


class Polyp(NamedTuple):
    frame: Frame
    box: Box

    def view(self, size: int) -> Array:
        """As the server would show it to the classifier."""
        return polyp_view(read_image(self.frame.file), np.array(self.box.xyxy), size)


def polyps_in(frames: Iterable[Frame]) -> list[Polyp]:
    return [Polyp(frame, box) for frame in frames for box in frame.boxes or ()]


def vary_crops(crops: Tensor, size: int, random: Randomness) -> Tensor:
    """From `[batch, 3, side, side]` to views of the same polyps at another moment or hospital."""
    images = recolour(jitter_crops(crops.float(), size, random), _STRENGTH, random)
    return as_views(degrade(images, _STRENGTH, random))
