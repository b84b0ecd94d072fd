"""FSAD-Net from 40 polyp frames: Deep InfoMax against a pretrained encoder."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from experiments.common import data, fit_once, in_batches, print_row
from polypwatch_serving.cascade.views import frame_view
from polypwatch_training.data.pictures import load_picture
from polypwatch_training.evaluation.intervals import auc, estimate
from polypwatch_training.fsad_net.network import FsadNet
from polypwatch_training.fsad_net.task import fsad_tasks
from polypwatch_training.recipe import FsadRecipe, load_recipe
from polypwatch_training.scenes.frames import TrainingSet

SHORT = {"batch_size": 16, "steps": 300, "polyp_frames": 40, "learning_rate": 5e-4}
VARIANTS = {
    "Four layers, Deep InfoMax, 64 px": load_recipe("paper").fsad_net.replace(
        infomax_steps=300, **SHORT
    ),
    "Frozen DINOv2, 70 px": FsadRecipe(size=70, tuning="frozen").replace(**SHORT),
}


def main(scratch: Path) -> None:
    manifest = data()
    val = [f for f in manifest.split("val") if f.source == "gastrovision"]
    truth = np.array([frame.has_polyp for frame in val])
    images = [load_picture(frame).image for frame in val]
    training = TrainingSet(manifest.split("train"), manifest.classes, scratch)
    print_row("Encoder", "AUC on GastroVision")
    for name, recipe in VARIANTS.items():
        torch.manual_seed(0)
        network = FsadNet(recipe)
        fit_once(fsad_tasks(network, recipe, training))
        scores = in_batches(network.eval(), [frame_view(image, recipe.size) for image in images])
        print_row(name, estimate(auc, val, truth, scores[:, 0].numpy()))


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(Path(folder))
