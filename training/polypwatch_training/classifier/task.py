"""What the classifier is trained on, and its record of what it has seen."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from polypwatch_serving.cascade.novelty import (
    Gaussian,
    IlluminationScore,
    Novelty,
    colour,
    white_light_signs,
)
from polypwatch_serving.progress import track
from polypwatch_training.classifier.network import Classifier
from polypwatch_training.data.manifest import Frame
from polypwatch_training.data.sampling import Pool
from polypwatch_training.fitting import Task
from polypwatch_training.recipe import ClassifierRecipe
from polypwatch_training.scenes.bank import OVERSAMPLING, Bank
from polypwatch_training.scenes.crops import Polyp, polyps_in, vary_crops
from polypwatch_training.scenes.frames import TrainingSet
from polypwatch_training.scenes.randomness import Randomness

_SOURCE_POWER = 0.4  # diagnoses come from few hospitals, so a small one must weigh much
_REFERENCE_CROPS = 1000


def classifier_task(network: Classifier, recipe: ClassifierRecipe, data: TrainingSet) -> Task:
    polyps = [polyp for polyp in polyps_in(data.frames) if polyp.box.label in data.classes]
    labels = np.array([data.classes.index(polyp.box.label or "") for polyp in polyps])
    side = round(OVERSAMPLING * recipe.size)
    crops = Bank(polyps, lambda polyp: polyp.view(side), data.scratch)
    pool = _pool(polyps)

    def make_batch(random: Randomness, _: float) -> tuple[Tensor, Tensor]:
        rows = pool.draw(recipe.batch_size, random.rng)
        views = vary_crops(crops.take(rows, random.device), recipe.size, random)
        return views, torch.as_tensor(labels[rows], device=random.device)

    def loss(batch: tuple[Tensor, Tensor]) -> Tensor:
        views, targets = batch
        return network.head.loss(network(views)[0], targets, len(polyps))

    return Task("classifier", network, recipe, make_batch, loss)


@torch.no_grad()
def fit_novelty(network: Classifier, size: int, frames: Sequence[Frame]) -> Novelty:
    """Describe the training split's polyps.

    Features are those of crops varied as in training, or compressed video would count as novel.
    The tint is the frame's own. The light is that of the diagnosed polyps alone: under any other,
    the classifier has learnt nothing.
    """
    random = Randomness(0)
    polyps = polyps_in(frames)
    count = min(_REFERENCE_CROPS, 4 * len(polyps))
    features = []
    colours = []
    for row in track(_pool(polyps).draw(count, random.rng).tolist(), "novelty"):
        crop = polyps[row].view(round(OVERSAMPLING * size))
        view = vary_crops(torch.from_numpy(crop).permute(2, 0, 1)[None], size, random)
        features.append(network(view)[0][0].numpy())
        colours.append(colour(crop))

    diagnosed = [polyp for polyp in polyps if polyp.box.label]
    rows = _pool(diagnosed).draw(count, random.rng)
    signs = [white_light_signs(diagnosed[row].view(size)) for row in rows]
    return Novelty(
        features=Gaussian.fit(np.stack(features)),
        colours=Gaussian.fit(np.stack(colours)),
        light=IlluminationScore.fit(np.stack(signs)),
    )


def _pool(polyps: Sequence[Polyp]) -> Pool:
    return Pool([polyp.frame for polyp in polyps], source_power=_SOURCE_POWER)
