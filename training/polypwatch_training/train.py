"""Train every network of a recipe, then calibrate them together."""

import hashlib
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from polypwatch.errors import BadInputError
from polypwatch_serving.folders import replacing
from polypwatch_serving.weights import NetworkName, tensor_file
from polypwatch_training.afp_net.network import AfpNet
from polypwatch_training.afp_net.task import box_frames, detector_tasks
from polypwatch_training.calibration import Goals, calibrate, check_unused
from polypwatch_training.classifier.network import Classifier
from polypwatch_training.classifier.task import classifier_task, fit_novelty
from polypwatch_training.data.check import refuse_shared_groups
from polypwatch_training.data.manifest import Frame, Manifest, count_by_source
from polypwatch_training.fitting import Task, fit
from polypwatch_training.fsad_net.network import FsadNet
from polypwatch_training.fsad_net.task import fsad_tasks
from polypwatch_training.gate.network import Gate
from polypwatch_training.gate.task import gate_task
from polypwatch_training.recipe import Recipe
from polypwatch_training.store import build, describe, open_weights, save_tensors, trained_state

_ORDER: tuple[NetworkName, ...] = ("afp_net", "fsad_net", "classifier", "gate")


def train(manifest: Manifest, recipe: Recipe, out: Path) -> list[str]:
    """Write weights to `out`, and return the calibration's remarks.

    Checkpoints are kept beside `out` until it is written. The same call goes on from them.
    """
    check_unused(out)
    refuse_shared_groups(manifest)
    frames, classes = manifest.split("train"), manifest.classes
    if len(classes) < 2:
        raise BadInputError(
            f"the training split needs polyps of two or more classes, and has {list(classes)}"
        )
    checkpoints = out.resolve().with_name(f"{out.resolve().name}.checkpoints")
    info = describe(recipe, classes).replace(trained_on=count_by_source(frames))
    states = train_networks(recipe, frames, classes, checkpoints)
    if torch.distributed.is_initialized() and torch.distributed.get_rank() > 0:
        return []
    with replacing(out) as draft:
        for name, state in states.items():
            save_tensors(state, tensor_file(draft, name))
        info.save(draft)
        info, remarks = calibrate(open_weights(draft), manifest.split("val"), Goals(detector=True))
        info.save(draft)
    shutil.rmtree(checkpoints)
    return remarks


def train_networks(
    recipe: Recipe,
    frames: Sequence[Frame],
    classes: Sequence[str],
    checkpoints: Path,
    names: Sequence[NetworkName] = _ORDER,
) -> dict[NetworkName, dict[str, Tensor]]:
    """The tensors to store for each network. A changed recipe or data set starts afresh."""
    states: dict[NetworkName, dict[str, Tensor]] = {}
    boxed: dict[Path, Frame] = {}
    for name in (name for name in names if name in recipe.networks):
        inputs = [recipe.seed, recipe.afp_net, recipe.networks[name], *frames]
        run = hashlib.sha256(repr(inputs).encode())
        torch.manual_seed(recipe.seed)
        network = build(name, recipe, len(classes))
        _inherit_adapters(network, states.get("afp_net", {}))
        taught = [boxed.get(f.file, f) for f in frames] if name == "fsad_net" else frames
        for task in tasks_for(network, recipe, taught, classes):
            fit(task, checkpoints / run.hexdigest()[:12], recipe.seed)
        states[name] = trained_state(network, recipe.networks[name])
        if isinstance(network, AfpNet) and recipe.afp_net.second_round_steps:
            boxed = {f.file: f for f in box_frames(network, frames, recipe.afp_net.size)}
        if isinstance(network, Classifier):
            novelty = fit_novelty(network, recipe.classifier.size, frames)
            states[name] |= {k: torch.from_numpy(v) for k, v in novelty.tensors().items()}
    return states


def _inherit_adapters(network: nn.Module, detector: dict[str, Tensor]) -> None:
    """Start from the detector's adapters, which have seen every boxed polyp."""
    for name, value in network.state_dict().items():
        source = name.removeprefix("encoder.")
        if (".up." in name or ".down." in name) and source in detector:
            value.copy_(detector[source])


def tasks_for(
    network: nn.Module, recipe: Recipe, frames: Sequence[Frame], classes: Sequence[str]
) -> Iterable[Task]:
    if isinstance(network, AfpNet):
        return detector_tasks(network, recipe.afp_net, frames, classes)
    if isinstance(network, FsadNet):
        return fsad_tasks(network, recipe.fsad_net, frames)
    if isinstance(network, Classifier):
        return [classifier_task(network, recipe.classifier, frames, classes)]
    assert isinstance(network, Gate)
    return [gate_task(network, recipe.gate, frames)]
