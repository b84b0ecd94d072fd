"""The four Bayes and temperature variants on BKAI's `val`.

New heads are trained on the default classifier's features. DATA must be the public folder.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from experiments.common import data, fit_once, print_row
from polypwatch.contract import Array
from polypwatch_serving.cascade.stages import Stages
from polypwatch_serving.cascade.uncertainty import SampledHead, calibrated
from polypwatch_serving.cascade.views import polyp_view
from polypwatch_serving.files.stills import read_image
from polypwatch_serving.weights.format import DEFAULT_WEIGHTS
from polypwatch_training.calibration.thresholds import fit_temperature
from polypwatch_training.classifier.network import BayesianHead
from polypwatch_training.data.manifest import Frame, Manifest
from polypwatch_training.evaluation import diagnosis
from polypwatch_training.evaluation.intervals import share
from polypwatch_training.fitting import Task
from polypwatch_training.recipe import ClassifierRecipe
from polypwatch_training.scenes.randomness import Randomness
from polypwatch_training.store import open_weights


def features_of(stages: Stages, crops: Sequence[Array]) -> Array:
    return np.concatenate([stages.run("classifier", crop[None])["FEATURES"] for crop in crops])


def train_head(features: Array, labels: Array, bayesian: bool = True) -> SampledHead:
    recipe = ClassifierRecipe(bayesian=bayesian, steps=400, batch_size=32)
    torch.manual_seed(0)
    head = BayesianHead(features.shape[1], int(labels.max()) + 1, recipe)

    def make_batch(random: Randomness, _: float) -> tuple[Tensor, Tensor]:
        chosen = random.rng.integers(len(labels), size=recipe.batch_size)
        return torch.from_numpy(features[chosen]), torch.from_numpy(labels[chosen])

    fit_once([Task("head", head, recipe, make_batch, lambda b: head.loss(b[0], b[1], len(labels)))])
    return SampledHead({f"head.{k}": v.numpy() for k, v in head.state_dict().items()})


def sample(head: SampledHead, features: Array) -> Array:
    return np.stack([head.sample(row).logits for row in features])


def variants(stages: Stages, manifest: Manifest) -> None:
    def examples(frames: Sequence[Frame]) -> tuple[Array, Array]:
        polyps = [(f, box) for f in frames for box in f.boxes or () if box.label]
        size = stages.info.sizes["classifier"]
        crops = [polyp_view(read_image(f.file), np.array(box.xyxy), size) for f, box in polyps]
        return features_of(stages, crops), np.array(
            [manifest.classes.index(b.label or "") for _, b in polyps]
        )

    train = examples(manifest.split("train"))
    features, labels = examples(manifest.split("val"))
    print_row("Head", "Accuracy", "At 80% coverage", "ECE", "MCE")
    for bayesian in (False, True):
        logits = sample(train_head(*train, bayesian), features)
        fitted = fit_temperature(logits, labels)
        for temperature, scaling in ((1.0, "no scaling"), (fitted, "temperature")):
            probabilities = calibrated(logits, temperature)
            confidence = probabilities.max(axis=1)
            correct = probabilities.argmax(axis=1) == labels
            print_row(
                f"{'Bayesian' if bayesian else 'Plain'}, {scaling}",
                share(correct),
                diagnosis.accuracy_at_80(confidence, correct),
                diagnosis.expected_calibration_error(confidence, correct),
                diagnosis.maximum_calibration_error(confidence, correct),
            )


def main() -> None:
    manifest = data()
    frames = [frame for frame in manifest.frames if frame.source == "bkai-neopolyp"]
    variants(open_weights(DEFAULT_WEIGHTS), manifest.replace(frames=frames))


if __name__ == "__main__":
    main()
