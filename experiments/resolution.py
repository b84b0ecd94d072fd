"""Does a larger input help? The default detector repeats its last two rounds at each size."""

from collections.abc import Sequence

import numpy as np
import torch
from safetensors.torch import load_file

from experiments.common import data, fit_once, print_row
from polypwatch_serving.suppression import MIN_CANDIDATE_SCORE, suppress
from polypwatch_serving.views import frame_view
from polypwatch_serving.weights import DEFAULT_WEIGHTS, WeightsInfo, tensor_file
from polypwatch_training.afp_net.network import AfpNet
from polypwatch_training.afp_net.task import detector_tasks
from polypwatch_training.calibration import fit_detector
from polypwatch_training.data.augment import load_scene
from polypwatch_training.data.manifest import Frame
from polypwatch_training.evaluation.detection import (
    coco_map,
    counts,
    f_score,
    found_by_size,
    recall,
)
from polypwatch_training.evaluation.intervals import estimate, share
from polypwatch_training.evaluation.observing import Observation
from polypwatch_training.recipe import DetectorRecipe

SIZES = (336, 224)  # at both, each level is half the last, so the stored pyramid fits
SECOND_ROUND_STEPS = 600
_KEPT_ROUNDS = 3


def default_detector(size: int) -> tuple[AfpNet, DetectorRecipe]:
    """The default weights at another input size, with their adapters still apart, to train on."""
    stored = DetectorRecipe(**WeightsInfo.load(DEFAULT_WEIGHTS).recipe["afp_net"])
    recipe = stored.replace(size=size, second_round_steps=SECOND_ROUND_STEPS)
    network = AfpNet(recipe, classes=0)
    network.load_state_dict(load_file(tensor_file(DEFAULT_WEIGHTS, "afp_net")), strict=False)
    return network.eval(), recipe


@torch.no_grad()
def detect(network: AfpNet, size: int, frame: Frame) -> Observation:
    scene = load_scene(frame)
    view = torch.from_numpy(frame_view(scene.image, size))
    xyxy, scores = (out[0].numpy() for out in network(view[None]))
    found = suppress(xyxy.clip(0, 1), scores, xyxy[:, :0], MIN_CANDIDATE_SCORE)
    truth = scene.xyxy / np.tile(scene.image.shape[1::-1], 2)
    return Observation(frame, truth, found.xyxy, found.scores)


def report(name: str, network: AfpNet, size: int, frames: Sequence[Frame]) -> None:
    seen = [detect(network, size, frame) for frame in frames]
    threshold = fit_detector(seen)["min_score"]
    rows, (found, bands) = counts(seen, threshold), found_by_size(seen, threshold)
    print_row(
        name,
        threshold,
        estimate(f_score, frames, rows),
        recall(rows),
        share(found[bands["small"]]),
        share(rows[[not frame.boxes for frame in frames], 1] > 0),
        coco_map([o for o in seen if o.frame.source == "kvasir-seg"])[0],
    )


def main() -> None:
    manifest = data()
    val = [frame for frame in manifest.split("val") if frame.is_boxed]
    print_row("Detector", "Threshold", "F1", "Recall", "Small", "False boxes", "Kvasir mAP@0.5")
    for size in SIZES:
        torch.manual_seed(0)
        network, recipe = default_detector(size)
        report(f"The default, at {size} px", network, size, val)
        rounds = detector_tasks(network, recipe, manifest.split("train"), manifest.classes)
        fit_once(list(rounds)[_KEPT_ROUNDS:])  # so the default's boxes label both rounds' frames
        report(f"Trained further at {size} px", network, size, val)


if __name__ == "__main__":
    main()
