"""What the classifier is trained on, and its record of what it has seen."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from polypwatch.contract import Array
from polypwatch.errors import BadInputError
from polypwatch_serving.cascade.novelty import (
    Gaussian,
    IlluminationScore,
    Novelty,
    colour,
    white_light_signs,
)
from polypwatch_serving.cascade.views import polyp_view
from polypwatch_serving.files.stills import read_image
from polypwatch_serving.progress import track
from polypwatch_training.classifier.network import Classifier
from polypwatch_training.data.augment import Scene, degrade, flip, recolour
from polypwatch_training.data.manifest import Box, Frame
from polypwatch_training.fitting import Task
from polypwatch_training.recipe import ClassifierRecipe

_JITTER = 0.07  # of the box: about as far as the detector's edges are off
_REFERENCE_CROPS = 1000


def _polyps(frames: Sequence[Frame]) -> list[tuple[Frame, Box]]:
    return [(frame, box) for frame in frames for box in frame.boxes or ()]


def _varied_crop(image: Array, box: Box, size: int, rng: Generator) -> Array:
    xyxy = np.array(box.xyxy)
    xyxy += np.tile(xyxy[2:] - xyxy[:2], 2) * rng.normal(0, _JITTER, 4)
    crop = degrade(recolour(polyp_view(image, xyxy, size), rng, strength=0.6), rng, strength=0.5)
    return flip(Scene(crop), rng).image


def classifier_task(
    network: Classifier, recipe: ClassifierRecipe, frames: Sequence[Frame], classes: Sequence[str]
) -> Task:
    examples = [(frame, box) for frame, box in _polyps(frames) if box.label in classes]
    if not examples:
        raise BadInputError("the training split has no polyp with a diagnosis")
    labels = np.array([classes.index(box.label or "") for _, box in examples])

    def crop(index: int, rng: Generator) -> Array:
        frame, box = examples[index]
        return _varied_crop(read_image(frame.file), box, recipe.size, rng)

    def make_batch(rng: Generator) -> tuple[Tensor, Tensor]:
        chosen = rng.integers(len(examples), size=recipe.batch_size)
        images = np.stack([crop(index, rng) for index in chosen])
        return torch.from_numpy(images), torch.from_numpy(labels[chosen])

    def loss(batch: tuple[Tensor, Tensor]) -> Tensor:
        images, targets = batch
        return network.head.loss(network(images)[0], targets, len(examples))

    return Task("classifier", network, recipe, make_batch, loss)


@torch.no_grad()
def fit_novelty(network: Classifier, size: int, frames: Sequence[Frame]) -> Novelty:
    """Describe the training split's polyps, with or without a diagnosis.

    Features are those of crops varied as in training, or compressed video would count as novel.
    The tint is the frame's own.
    """
    polyps = _polyps(frames)
    rng = np.random.default_rng(0)
    features = []
    colours = []
    for index in track(rng.permutation(len(polyps))[:_REFERENCE_CROPS].tolist(), "novelty"):
        frame, box = polyps[index]
        image = read_image(frame.file)
        crop = _varied_crop(image, box, size, rng)
        features.append(network(torch.from_numpy(crop[None]))[0][0].numpy())
        colours.append(colour(polyp_view(image, np.array(box.xyxy), size)))
    return Novelty(
        Gaussian.fit(np.stack(features)), Gaussian.fit(np.stack(colours)), fit_light(size, frames)
    )


def fit_light(size: int, frames: Sequence[Frame]) -> IlluminationScore:
    """From the diagnosed polyps alone: under any other light, the classifier has learnt nothing."""
    diagnosed = [(frame, box) for frame, box in _polyps(frames) if box.label]
    some = diagnosed[:: 1 + len(diagnosed) // _REFERENCE_CROPS]
    crops = (polyp_view(read_image(frame.file), np.array(box.xyxy), size) for frame, box in some)
    return IlluminationScore.fit(np.stack([white_light_signs(crop) for crop in crops]))
