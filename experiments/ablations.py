"""AFP-Net's Table I, the GIoU term and the one-stage classifier, on cached frozen features."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from experiments.common import data, fit_once, in_batches, print_row
from polypwatch.boxes import iou
from polypwatch_serving.cascade.suppression import MIN_CANDIDATE_SCORE, Detections, suppress
from polypwatch_serving.cascade.views import frame_view
from polypwatch_training.afp_net.assignment import decode, make_grid
from polypwatch_training.afp_net.loss import detection_loss
from polypwatch_training.afp_net.network import Head
from polypwatch_training.afp_net.task import batch_targets
from polypwatch_training.backbones import Backbone
from polypwatch_training.calibration.thresholds import fit_detector
from polypwatch_training.data.augment import NO_LABEL, Scene, load_scene
from polypwatch_training.data.manifest import Frame
from polypwatch_training.data.sampling import Pool
from polypwatch_training.evaluation.detection import coco_map, counts, f_score, precision, recall
from polypwatch_training.evaluation.diagnosis import accuracy_at_80
from polypwatch_training.evaluation.intervals import auc, estimate
from polypwatch_training.evaluation.observing import Observation
from polypwatch_training.fitting import Task
from polypwatch_training.recipe import DetectorRecipe

BASE = DetectorRecipe(
    tuning="frozen",
    size=126,
    channels=48,
    steps=250,
    batch_size=16,
    learning_rate=3e-3,
    giou_weight=0,
)
SOURCES = ("bkai-neopolyp", "gastrovision", "kvasir-seg", "polypgen", "polypgen-negatives")
VARIANTS: dict[str, dict[str, Any]] = {
    "6. The whole of AFP-Net": {},
    "1. No FPN and no CEM": {"fpn": False, "cem": False},
    "2. No CEM": {"cem": False},
    "3. OHEM for focal loss": {"negatives": "ohem"},
    "4. No cosine projection": {"cosine_projection": False},
    "5. No Gaussian penalty": {"gaussian_penalty": False},
    "6 with GIoU": {"giou_weight": 1.0},
    "6 with GIoU, one-stage": {"giou_weight": 1.0, "one_stage": True},
}


class Cache:
    """The frozen backbone's features of each boxed frame."""

    def __init__(self, backbone: Backbone, frames: Sequence[Frame], classes: Sequence[str]) -> None:
        self.frames = [f for f in frames if f.is_boxed and f.source in SOURCES]
        self.scenes = [_square(load_scene(frame, classes)) for frame in self.frames]
        self.features = in_batches(backbone, [scene.image for scene in self.scenes])


def _square(scene: Scene) -> Scene:
    scale = BASE.size / np.array(scene.image.shape[1::-1])
    return Scene(frame_view(scene.image, BASE.size), scene.outlines * scale, scene.labels)


def train_head(head: Head, recipe: DetectorRecipe, cache: Cache) -> None:
    grid = make_grid(head.pyramid.sides)
    pool = Pool(cache.frames, "boxed frames")

    def make_batch(rng: Generator) -> Any:
        chosen = [pool.index(rng) for _ in range(recipe.batch_size)]
        scenes = [cache.scenes[index] for index in chosen]
        return cache.features[chosen].float(), batch_targets(scenes, grid, recipe)

    def loss(batch: Any) -> Tensor:
        return detection_loss(head([batch[0]]), batch[1], grid, recipe)

    fit_once([Task("head", head, recipe, make_batch, loss)])


@torch.no_grad()
def detect(head: Head, cache: Cache) -> list[Detections]:
    grid = make_grid(head.pyramid.sides)
    found = []
    for features in cache.features.split(16):
        logits, offsets, class_logits = head([features.float()])
        outputs = decode(offsets, grid).clamp(0, 1), logits.sigmoid(), class_logits.softmax(dim=2)
        for xyxy, scores, classes in zip(*(x.numpy() for x in outputs), strict=True):
            found.append(suppress(xyxy, scores, classes, MIN_CANDIDATE_SCORE))
    return found


def print_diagnosis(found: Sequence[Detections], cache: Cache) -> None:
    rows = [
        (label, *(d.votes[overlap.argmax()] if overlap.any() else (0.5, 0.5)))
        for d, scene in zip(found, cache.scenes, strict=True)
        for label, overlap in zip(scene.labels, iou(scene.xyxy / BASE.size, d.xyxy), strict=True)
        if label != NO_LABEL
    ]
    labels = np.array(rows)[:, 0]
    votes = np.array(rows)[:, 1:]
    correct = votes.argmax(axis=1) == labels
    print_row("One-stage diagnosis", "AUC", "accuracy", "accuracy at 80%")
    print_row(
        "",
        auc(labels == 0, votes[:, 0]),
        correct.mean(),
        accuracy_at_80(votes.max(axis=1), correct),
    )


def main() -> None:
    manifest = data()
    backbone = Backbone(BASE)
    train = Cache(backbone, manifest.split("train"), manifest.classes)
    val = Cache(backbone, manifest.split("val"), manifest.classes)
    print_row("Variant", "Precision", "Recall", "F1", "mAP@0.5")
    for name, changes in VARIANTS.items():
        recipe = BASE.replace(**changes)
        torch.manual_seed(0)
        head = Head(backbone, recipe, len(manifest.classes) if recipe.one_stage else 0)
        train_head(head, recipe, train)
        found = detect(head, val)
        seen = [
            Observation(frame, scene.xyxy / BASE.size, d.xyxy, d.scores)
            for frame, scene, d in zip(val.frames, val.scenes, found, strict=True)
        ]
        rows = counts(seen, fit_detector(seen)["min_score"])
        print_row(
            name,
            precision(rows),
            recall(rows),
            estimate(f_score, val.frames, rows),
            coco_map(seen)[0],
        )
        if recipe.one_stage:
            print_diagnosis(found, val)


if __name__ == "__main__":
    main()
