"""AFP-Net's Table I, the GIoU term and the one-stage classifier, on cached frozen features."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from experiments.common import data, fit_once, in_batches, print_row
from polypwatch.boxes import iou
from polypwatch.contract import Array
from polypwatch_serving.cascade.suppression import MIN_CANDIDATE_SCORE, Detections, suppress
from polypwatch_serving.cascade.views import frame_view
from polypwatch_training.afp_net.assignment import assign, decode, make_grid
from polypwatch_training.afp_net.loss import detection_loss
from polypwatch_training.afp_net.network import Head
from polypwatch_training.backbones import Backbone
from polypwatch_training.calibration.thresholds import fit_detector
from polypwatch_training.data.manifest import Frame
from polypwatch_training.data.pictures import load_picture
from polypwatch_training.data.sampling import Pool
from polypwatch_training.evaluation.detection import coco_map, counts, f_score, precision, recall
from polypwatch_training.evaluation.diagnosis import accuracy_at_80
from polypwatch_training.evaluation.intervals import auc, estimate
from polypwatch_training.evaluation.observing import Observation
from polypwatch_training.fitting import Task
from polypwatch_training.recipe import DetectorRecipe
from polypwatch_training.scenes.randomness import Randomness
from polypwatch_training.scenes.scene import NO_LABEL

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
        views = []
        self.xyxy = []  # of each frame, in shares of its picture
        self.labels = []
        for frame in self.frames:
            picture = load_picture(frame)
            views.append(frame_view(picture.image, BASE.size))
            self.xyxy.append(picture.xyxy / np.tile(picture.image.shape[1::-1], 2))
            names = [box.label for box in frame.boxes or ()]
            self.labels.append([classes.index(n) if n in classes else NO_LABEL for n in names])
        self.features = in_batches(backbone, views)

    def padded(self, rows: Array) -> tuple[Tensor, Tensor, Tensor]:
        """The boxes of these frames as `assign` takes them."""
        slots = max(1, *(len(self.xyxy[row]) for row in rows))
        xyxy = torch.zeros(len(rows), slots, 4)
        labels = torch.full((len(rows), slots), NO_LABEL)
        for index, row in enumerate(rows):
            count = len(self.xyxy[row])
            xyxy[index, :count] = torch.tensor(self.xyxy[row])
            labels[index, :count] = torch.tensor(self.labels[row])
        return xyxy, xyxy.any(dim=2), labels


def train_head(head: Head, recipe: DetectorRecipe, cache: Cache) -> None:
    grid = make_grid(head.pyramid.sides)
    pool = Pool(cache.frames)

    def make_batch(random: Randomness, _: float) -> Any:
        rows = pool.draw(recipe.batch_size, random.rng)
        targets = assign(grid, *cache.padded(rows), recipe.cosine_projection)
        return cache.features[rows].float(), targets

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
        for d, truth, labels in zip(found, cache.xyxy, cache.labels, strict=True)
        for label, overlap in zip(labels, iou(truth, d.xyxy), strict=True)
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
            Observation(frame, truth, d.xyxy, d.scores)
            for frame, truth, d in zip(val.frames, val.xyxy, found, strict=True)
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
