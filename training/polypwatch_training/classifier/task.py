"""What the classifier is trained on, and its record of what it has seen."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from polypwatch.contract import Array
from polypwatch.errors import BadInputError
from polypwatch_serving.novelty import Gaussian, Novelty, colour
from polypwatch_serving.progress import track
from polypwatch_serving.stills import read_image
from polypwatch_serving.views import polyp_view
from polypwatch_training.classifier.network import Classifier
from polypwatch_training.data.augment import Scene, degrade, flip, recolour
from polypwatch_training.data.manifest import Box, Frame
from polypwatch_training.fitting import Task
from polypwatch_training.recipe import ClassifierRecipe

_JITTER = 0.07  # of the box: about as far as the detector's edges are off
_REFERENCE_CROPS = 1000


def _polyps(frames: Sequence[Frame]) -> list[tuple[Frame, Box]]:
    return [(frame, box) for frame in frames for box in frame.boxes or ()]


def classifier_task(
    network: Classifier, recipe: ClassifierRecipe, frames: Sequence[Frame], classes: Sequence[str]
) -> Task:
    examples = [(frame, box) for frame, box in _polyps(frames) if box.label in classes]
    if not examples:
        raise BadInputError("the training split has no polyp with a diagnosis")
    labels = np.array([classes.index(box.label or "") for _, box in examples])

    def crop(index: int, rng: Generator) -> Array:
        frame, box = examples[index]
        xyxy = np.array(box.xyxy)
        xyxy += np.tile(xyxy[2:] - xyxy[:2], 2) * rng.normal(0, _JITTER, 4)
        image = polyp_view(read_image(frame.file), xyxy, recipe.size)
        image = degrade(recolour(image, rng, strength=0.6), rng, strength=0.5)
        return flip(Scene(image, np.empty((0, 4)), np.empty(0)), rng).image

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
    """Describe the training split's polyps, with or without a diagnosis."""
    polyps = _polyps(frames)
    features, colours = [], []
    for index in track(
        np.random.default_rng(0).permutation(len(polyps))[:_REFERENCE_CROPS].tolist(), "novelty"
    ):
        frame, box = polyps[index]
        crop = polyp_view(read_image(frame.file), np.array(box.xyxy), size)
        features.append(network(torch.from_numpy(crop[None]))[0][0].numpy())
        colours.append(colour(crop))
    return Novelty(Gaussian.fit(np.stack(features)), Gaussian.fit(np.stack(colours)))
