"""A short run of the `paper` recipe's pretrained VGG16 and DenseNet-121, on real frames.

It shows that they load and learn. Their full schedules need a GPU.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from experiments.common import data, fit_once, print_row
from polypwatch_serving.weights.format import NetworkName
from polypwatch_training.fitting import Task, has_fast_bf16
from polypwatch_training.recipe import load_recipe
from polypwatch_training.scenes.frames import TrainingSet
from polypwatch_training.scenes.randomness import Randomness
from polypwatch_training.store import build
from polypwatch_training.train import tasks_for

SHORT: dict[NetworkName, dict[str, int]] = {
    "afp_net": {"steps": 80, "batch_size": 4},
    "classifier": {"steps": 80, "batch_size": 8},
}
SOURCE = "bkai-neopolyp"
VAL_BATCHES = 12


@torch.no_grad()
def mean_loss(task: Task) -> float:
    batches = [task.make_batch(Randomness(seed), 0) for seed in range(VAL_BATCHES)]
    with torch.autocast("cpu", enabled=has_fast_bf16()):
        return float(np.mean([task.loss(batch).item() for batch in batches]))


def main(scratch: Path) -> None:
    manifest = data()
    paper = load_recipe("paper")
    recipe = paper.replace(**{name: paper.networks[name].replace(**SHORT[name]) for name in SHORT})
    print_row("Network", "Backbone", "Loss on val, before", "After")
    for name in SHORT:
        torch.manual_seed(0)
        network = build(name, recipe, len(manifest.classes)).eval()
        tasks: list[Task] = []
        for split in ("train", "val"):
            frames = [frame for frame in manifest.split(split) if frame.source == SOURCE]
            tasks += tasks_for(network, recipe, TrainingSet(frames, manifest.classes, scratch))
        training, validation = tasks
        before = mean_loss(validation)
        fit_once([training])
        print_row(name, recipe.networks[name].pretrained, before, mean_loss(validation))


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(Path(folder))
