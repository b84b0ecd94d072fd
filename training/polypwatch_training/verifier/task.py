"""What the verifier is trained on: true polyps, and whatever else the detector took for one."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from polypwatch.boxes import iou
from polypwatch.contract import Array
from polypwatch.errors import BadInputError
from polypwatch.imaging import bound
from polypwatch_serving.progress import track
from polypwatch_serving.views import WIDE_CONTEXT, surroundings, wide_view
from polypwatch_training.afp_net.grafting import graft
from polypwatch_training.afp_net.network import AfpNet
from polypwatch_training.afp_net.scenes import Scenes
from polypwatch_training.afp_net.spreading import spread
from polypwatch_training.afp_net.task import box_frames, propose
from polypwatch_training.data.augment import Scene, another_scope, load_scene, reframe
from polypwatch_training.data.manifest import Frame
from polypwatch_training.data.outlines import ring
from polypwatch_training.fitting import Task
from polypwatch_training.recipe import VerifierRecipe
from polypwatch_training.verifier.network import Verifier

EDGE_WEIGHT = 6.0
PAINTED_SHARE, GRAFTED_SHARE = 0.3, 0.25  # of the polyps, though many find no place
_POLYP_JITTERS = (0.06, 0.13, 0.22)  # of the box: an unsure detector's edges can be far off
_DECOY_JITTER = 0.1
_LOW_RESOLUTION_SHARE = 0.3
_FAINTEST = 1e-4  # a score
_HARDNESS = 1.5  # a decoy's chance grows with this power of its score


class Decoy(NamedTuple):
    """A box of the detector's that touches no polyp, in shares of the picture."""

    frame: Frame
    xyxy: Array
    score: float


def find_decoys(detector: AfpNet, size: int, frames: Sequence[Frame]) -> Iterator[Decoy]:
    for frame in track([frame for frame in frames if frame.is_boxed], "decoys"):
        scene = load_scene(frame)
        found = propose(detector, scene.image, size, _FAINTEST)
        apart = ~iou(found.xyxy, _shares(scene)).any(axis=1)
        for xyxy, score in zip(found.xyxy[apart], found.scores[apart].tolist(), strict=True):
            yield Decoy(frame, xyxy, score)


def example(image: Array, xyxy: Array, jitter: float, size: int, rng: Generator) -> Scene:
    """The view of a box near `xyxy`, which is in shares of the image, with `xyxy` outlined."""
    if rng.random() < _LOW_RESOLUTION_SHARE:
        image = bound(image, int(rng.integers(224, 448)))
    limits, xyxy = np.tile(image.shape[1::-1], 2), xyxy.clip(0, 1)
    shift = np.tile(xyxy[2:] - xyxy[:2], 2) * rng.normal(0, jitter, 4).clip(-0.35, 0.35)
    box = (xyxy + shift).clip(0, 1) * limits
    window = surroundings(box)
    in_view = (xyxy * limits - np.tile(window[:2], 2)) * size / np.tile(window[2:], 2)
    scene = Scene(wide_view(image, box, size)).with_polyp(ring(in_view, np.empty(0)))
    return another_scope(scene, rng)


def made_up(scenes: Scenes, rng: Generator) -> Scene | None:
    """Sometimes, a scene whose one polyp is painted or grafted.

    Without these, the verifier vetoes the flat and pale lesions that the detector learnt from them.
    """
    if (chance := rng.random()) > PAINTED_SHARE + GRAFTED_SHARE:
        return None
    host = reframe(scenes.draw(rng, 1), scenes.size, scenes.size, (0.95, 1.4), rng)
    made = spread(host, rng) if chance < PAINTED_SHARE else graft(host, scenes.draw(rng, 0), rng)
    return made if len(made.outlines) else None


def verifier_task(
    network: Verifier, recipe: VerifierRecipe, frames: Sequence[Frame], detector: AfpNet, side: int
) -> Task:
    """`side` is that of the detector's input."""
    boxed = [*(frame for frame in frames if frame.is_boxed), *box_frames(detector, frames, side)]
    scenes = Scenes(boxed, (), side)
    polyps = [(frame, index) for frame in boxed for index in range(len(frame.boxes or ()))]
    if not (decoys := list(find_decoys(detector, side, frames))):
        raise BadInputError("the detector proposes no false box for the verifier to learn from")
    chances = np.cumsum([decoy.score**_HARDNESS for decoy in decoys])

    def polyp(rng: Generator) -> Scene:
        scene, index = made_up(scenes, rng), 0
        if scene is None:
            frame, index = polyps[rng.integers(len(polyps))]
            scene = load_scene(frame)
        jitter = rng.choice(_POLYP_JITTERS)
        return example(scene.image, _shares(scene)[index], jitter, recipe.size, rng)

    def decoy(rng: Generator) -> Scene:
        frame, xyxy, _ = decoys[np.searchsorted(chances, rng.random() * chances[-1])]
        return example(load_scene(frame).image, xyxy, _DECOY_JITTER, recipe.size, rng)

    def make_batch(rng: Generator) -> tuple[Tensor, ...]:
        labels = np.arange(recipe.batch_size) % 2 == 0
        scenes = [polyp(rng) if label else decoy(rng) for label in labels]
        edges = np.concatenate([_edges(scene) for scene in scenes], dtype=np.float32)
        return tuple(map(torch.from_numpy, (np.stack([s.image for s in scenes]), labels, edges)))

    def loss(batch: tuple[Tensor, ...]) -> Tensor:
        images, labels, true_edges = batch
        logits, edges = network.predict(images)
        misplaced = F.smooth_l1_loss(edges[labels], true_edges[labels], beta=0.03)
        mistaken = F.binary_cross_entropy_with_logits(logits[:, 0], labels.float())
        return mistaken + EDGE_WEIGHT * misplaced

    return Task("verifier", network, recipe, make_batch, loss)


def _shares(scene: Scene) -> Array:
    return np.asarray(scene.xyxy / np.tile(scene.image.shape[1::-1], 2))


def _edges(view: Scene) -> Array:
    """How far the outlined box's edges are from the middle box's, in shares of the latter."""
    in_boxes = _shares(view) * (1 + 2 * WIDE_CONTEXT) - WIDE_CONTEXT
    return np.asarray(np.clip(in_boxes - (0, 0, 1, 1), -1, 1))
