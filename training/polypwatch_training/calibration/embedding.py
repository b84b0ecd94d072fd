"""Fit the embedding by which a room knows a polyp again.

The classifier's features are whitened by how they vary within one lesion, and cut to their main
axes. Views of a lesion come from clips, and from stills that are cropped and coloured in many ways.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch

from polypwatch.contract import EMBEDDING_SIZE, Array
from polypwatch.imaging import resize
from polypwatch.picture.screen import Screen
from polypwatch.wire import encode
from polypwatch_serving.cascade.embedding import Embedder
from polypwatch_serving.cascade.local import until_detection
from polypwatch_serving.cascade.stages import Stages
from polypwatch_serving.cascade.views import polyp_view
from polypwatch_serving.files.stills import read_image
from polypwatch_serving.progress import track
from polypwatch_training.calibration.thresholds import MIN_POLYPS, TooLittleDataError
from polypwatch_training.data.manifest import Frame
from polypwatch_training.scenes.crops import vary_crops
from polypwatch_training.scenes.randomness import Randomness

Clip = Iterable[Array]
"""The BGR frames of a video that shows one lesion."""

_CLIPS = "clips"  # as a source
_MAX_STILLS = 700
_VIEWS_OF_A_STILL = 4
_CLIP_STRIDE = 3  # frames
_VIEWS_OF_A_CLIP = 100
_MIN_CLIPS = 6
_FOLDS = 3
_STILL_WEIGHT = 0.3  # beside clips, whose views are real
_SOURCE_WEIGHT = 5.0  # what tells hospitals apart is the same for all the polyps of one room
_SHRINKAGE = 0.2  # of the mean eigenvalue
_WRONG_JOINS = 0.01  # the share of glimpses of other lesions that may look alike
_GLIMPSE_VIEWS = 2


class Lesion(NamedTuple):
    source: str
    features: Array
    """`[views, features]`."""


def fit_embedder(stages: Stages, frames: Sequence[Frame], clips: Sequence[Clip]) -> Embedder:
    """From the boxes of `frames` and the detector's boxes in `clips`."""
    lesions = _from_stills(stages, frames)
    for clip in track(clips, "clips") if clips else ():
        features = _clip_features(stages, clip)
        if len(features) >= 2 * _GLIMPSE_VIEWS:
            lesions.append(Lesion(_CLIPS, np.stack(features)))
    return fit_to_lesions(lesions)


def fit_to_lesions(lesions: Sequence[Lesion]) -> Embedder:
    # The radius comes from lesions that the projection has not seen, and from clips if it can.
    enough_clips = sum(lesion.source == _CLIPS for lesion in lesions) >= _MIN_CLIPS
    cosines = []
    for fold in range(_FOLDS):
        seen = [lesion for index, lesion in enumerate(lesions) if index % _FOLDS != fold]
        unseen = [x for x in lesions[fold::_FOLDS] if x.source == _CLIPS or not enough_clips]
        cosines += _cosines_between(unseen, _unit_embedder(seen))
    alike_from = float(np.quantile(cosines, 1 - _WRONG_JOINS))
    # On a sphere of this radius, two points with that cosine are 1 apart.
    radius = 1 / np.sqrt(max(2 - 2 * alike_from, 1e-4))
    return _unit_embedder(lesions)._replace(radius=np.array([radius]))


def _unit_embedder(lesions: Sequence[Lesion]) -> Embedder:
    by_source = defaultdict(list)
    for lesion in lesions:
        # Every clip gets the same say, however long it is.
        count = _VIEWS_OF_A_CLIP if lesion.source == _CLIPS else len(lesion.features)
        chosen = np.linspace(0, len(lesion.features) - 1, count).round().astype(int)
        by_source[lesion.source].append(lesion.features[chosen].astype(np.float64))
    clips = by_source.get(_CLIPS, [])
    stills = [views for name, group in by_source.items() if name != _CLIPS for views in group]
    everything = np.concatenate(clips + stills)
    mean = everything.mean(axis=0)

    # The covariance of all that must not matter.
    nuisance = _STILL_WEIGHT * _covariance_within(stills)
    if clips:
        nuisance += _covariance_within(clips)
    nuisance += _SHRINKAGE * nuisance.diagonal().mean() * np.eye(len(mean))
    for group in by_source.values():
        offset = np.concatenate(group).mean(axis=0) - mean
        nuisance += _SOURCE_WEIGHT * np.outer(offset, offset)

    variances, axes = np.linalg.eigh(nuisance)
    whitening = axes / np.sqrt(variances + 1e-12)
    whitened = (everything - mean) @ whitening
    _, main_axes = np.linalg.eigh(whitened.T @ whitened)  # by rising variance
    return Embedder(mean, whitening @ main_axes[:, -EMBEDDING_SIZE:], radius=np.ones(1))


def _covariance_within(lesions: Sequence[Array]) -> Array:
    deviations = np.concatenate([views - views.mean(axis=0) for views in lesions])
    return np.asarray(deviations.T @ deviations / len(deviations))


def _cosines_between(lesions: Sequence[Lesion], embedder: Embedder) -> list[float]:
    """Between glimpses of each lesion, and all that was seen of each other one from its source."""
    wholes = []
    glimpses = []
    for lesion in lesions:
        views = embedder.embed(lesion.features)
        wholes.append(_unit(views.sum(axis=0)))
        usable = views[: len(views) // _GLIMPSE_VIEWS * _GLIMPSE_VIEWS]
        glimpses.append(_unit(usable.reshape(-1, _GLIMPSE_VIEWS, EMBEDDING_SIZE).sum(axis=1)))
    cosines = []
    for one, other in itertools.permutations(range(len(lesions)), 2):
        if lesions[one].source == lesions[other].source:
            cosines += (glimpses[one] @ wholes[other]).tolist()
    return cosines


def _unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9))


def _from_stills(stages: Stages, frames: Sequence[Frame]) -> list[Lesion]:
    # One frame for each patient, since two frames of a sequence may show the same lesion.
    with_polyp = list({frame.patient: frame for frame in frames if frame.boxes}.values())
    if len(with_polyp) < MIN_POLYPS:
        raise TooLittleDataError(
            f"it needs boxed polyps of {MIN_POLYPS} patients, and there are {len(with_polyp)}"
        )
    random = Randomness(0)
    size = stages.info.sizes["classifier"]
    lesions = []
    for index in track(random.rng.permutation(len(with_polyp))[:_MAX_STILLS].tolist(), "lesions"):
        frame = with_polyp[index]
        image = read_image(frame.file)
        views = _other_views(image, frame.xyxy[0], size, random)
        lesions.append(Lesion(frame.source, stages.run("classifier", views)["FEATURES"]))
    return lesions


def _other_views(image: Array, xyxy: Array, size: int, random: Randomness) -> Array:
    """The polyp with looser boxes, from further away, with the scope rolled, in other light."""
    crops = []
    for _ in range(_VIEWS_OF_A_STILL):
        jitter = np.tile(xyxy[2:] - xyxy[:2], 2) * random.rng.normal(0, 0.1, 4)
        distant = round(size * random.rng.uniform(1 / 3, 1))
        crops.append(resize(polyp_view(image, xyxy + jitter, distant), size, size))
    planes = torch.from_numpy(np.stack(crops)).permute(0, 3, 1, 2)
    return vary_crops(planes, size, random).byte().contiguous().numpy()


def _clip_features(stages: Stages, clip: Clip) -> list[Array]:
    """Of the detector's best box, in each frame that is new and has one."""
    screen = Screen()
    features = []
    for frame in itertools.islice(clip, 0, None, _CLIP_STRIDE):
        state = screen.look(frame)
        if state.repeated:
            continue
        request = encode(frame, state.picture, force_detect=True)
        found = until_detection(stages, request.tensors())
        if found["COUNT"].item():
            crops = stages.crops(request.jpeg, found["BOXES"][0, :1])
            features.append(stages.run("classifier", np.stack(crops))["FEATURES"][0])
    return features
