"""Train or fine-tune the networks of a recipe, then calibrate those that have changed."""

import copy
import hashlib
import shutil
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from polypwatch_serving.files.whole import replacing
from polypwatch_serving.weights.format import (
    THRESHOLDS,
    Calibration,
    NetworkName,
    TrainingRun,
    WeightsInfo,
    model_version,
    tensor_file,
)
from polypwatch_training.afp_net.network import AfpNet
from polypwatch_training.afp_net.task import detector_tasks
from polypwatch_training.calibration.calibrate import Goals, calibrate, check_unused
from polypwatch_training.calibration.embedding import Clip
from polypwatch_training.classifier.network import Classifier
from polypwatch_training.classifier.task import classifier_task, fit_novelty
from polypwatch_training.data.check import refuse_shared_patients
from polypwatch_training.data.manifest import Frame, Manifest, count_by_source
from polypwatch_training.fitting import Task, fit
from polypwatch_training.fsad_net.network import FsadNet
from polypwatch_training.fsad_net.task import fsad_tasks
from polypwatch_training.gate.network import Gate
from polypwatch_training.gate.task import gate_task
from polypwatch_training.plan import Plan, make_plan
from polypwatch_training.recipe import Recipe
from polypwatch_training.scenes.frames import TrainingSet
from polypwatch_training.store import (
    build,
    describe,
    open_weights,
    restore,
    save_tensors,
    stored_state,
    trained_state,
)

State = dict[str, Tensor]


def train(
    manifest: Manifest,
    recipe: Recipe,
    out: Path,
    parent: Path | None = None,
    networks: Sequence[NetworkName] | None = None,
    clips: Sequence[Clip] = (),
) -> list[str] | None:
    """Write weights to `out`, and return remarks for the user, or None in a helper process.

    Checkpoints are kept beside `out` until it is written. The same call goes on from them.

    Args:
        manifest: Its `train` split trains, and its `val` split calibrates.
        recipe: The architecture and schedule of each network that is trained.
        out: A new folder.
        parent: The weights to start from. They also give the networks that are not trained.
        networks: The networks to train. By default, all that the data can train.
        clips: Videos of one lesion each, for the embedding.
    """
    check_unused(out)
    refuse_shared_patients(manifest)
    frames = manifest.split("train")
    plan = make_plan(manifest, recipe, parent, networks)
    info = _info_before_calibration(plan, frames)

    checkpoints = out.resolve().with_name(f"{out.resolve().name}.checkpoints")
    states = train_networks(plan, frames, checkpoints)
    if torch.distributed.is_initialized() and torch.distributed.get_rank() > 0:
        return None
    with replacing(out) as draft:
        for name, origin in plan.kept.items():
            shutil.copyfile(tensor_file(origin, name), tensor_file(draft, name))
        for name, state in states.items():
            save_tensors(state, tensor_file(draft, name))
        info.save(draft)
        changed = set(plan.trained)
        if plan.diagnoser in changed:  # which may be a one-stage detector
            changed.add("classifier")
        remarks = calibrate(draft, open_weights(draft), manifest, Goals(), changed, clips)
    shutil.rmtree(checkpoints, ignore_errors=True)
    return plan.remarks + remarks


def _info_before_calibration(plan: Plan, frames: Sequence[Frame]) -> WeightsInfo:
    parent = WeightsInfo.load(plan.parent) if plan.parent else None
    origins = {name: WeightsInfo.load(folder) for name, folder in plan.kept.items()}
    info = describe(plan.recipe, plan.classes)

    # A network that is kept brings its thresholds, and the recipe by which it was made.
    thresholds: dict[str, float] = {}
    recipe = dict(info.recipe)
    for name, origin in origins.items():
        fields = THRESHOLDS[name] + (THRESHOLDS["classifier"] if name == plan.diagnoser else ())
        thresholds |= origin.calibration.model_dump(include=set(fields))
        recipe[name] = origin.recipe[name]
    if parent and "afp_net" in plan.trained and plan.fine_tunes("afp_net"):
        thresholds["min_score"] = parent.calibration.min_score  # unless `val` can set a better one

    trained_on = Counter(count_by_source(frames))
    for ancestor in filter(None, [parent, *origins.values()]):
        trained_on |= Counter(ancestor.trained_on)
    run = TrainingRun(
        parent=model_version(plan.parent) if plan.parent else None,
        networks={name: recipe[name] for name in plan.trained},
        fine_tuned=tuple(filter(plan.fine_tunes, plan.trained)),
        seed=plan.recipe.seed,
        frames=count_by_source(frames),
    )
    sees_outside = any(frame.is_outside for frame in frames)
    return info.replace(
        knows_outside=origins["gate"].knows_outside if "gate" in origins else sees_outside,
        has_embedding="classifier" in origins and origins["classifier"].has_embedding,
        calibration=Calibration(**thresholds),
        recipe=recipe,
        parent=run.parent,
        runs=(*(parent.runs if parent else ()), run),
        trained_on=dict(sorted(trained_on.items())),
        calibrated_on=parent.calibrated_on if parent else {},
    )


def train_networks(
    plan: Plan, frames: Sequence[Frame], checkpoints: Path
) -> dict[NetworkName, State]:
    """The tensors to store for each network. A changed recipe or data set starts afresh."""
    recipe = plan.recipe
    data = TrainingSet(frames, plan.classes, scratch=checkpoints)
    parent_version = model_version(plan.parent) if plan.parent else None
    states: dict[NetworkName, State] = {}
    for name in plan.trained:
        inputs = [parent_version, recipe.seed, recipe.afp_net, recipe.networks[name], *frames]
        run = hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]
        torch.manual_seed(recipe.seed)
        network = _starting_point(name, plan, states)
        start = copy.deepcopy(trained_state(network, recipe.networks[name]))
        for task in tasks_for(network, recipe, data):
            fit(task, checkpoints / run, recipe.seed)
        if plan.fine_tunes(name):
            blend(network.state_dict(), start, recipe.networks[name].parent_share)

        if isinstance(network, Gate) and not any(frame.is_outside for frame in frames):
            network.never_say_outside()
        states[name] = trained_state(network, recipe.networks[name])
        if isinstance(network, Classifier):
            novelty = fit_novelty(network, recipe.classifier.size, frames)
            states[name] |= {k: torch.from_numpy(v) for k, v in novelty.tensors().items()}
    return states


def blend(tuned: State, parent: State, share: float) -> None:
    """Move `tuned` back towards `parent` by `share`, in place (Wortsman et al., 2022)."""
    for name, value in parent.items():
        if value.is_floating_point():
            tuned[name].lerp_(value, share)


def _starting_point(name: NetworkName, plan: Plan, states: dict[NetworkName, State]) -> nn.Module:
    network = build(name, plan.recipe, len(plan.classes))
    if plan.parent and plan.fine_tunes(name):
        has_new_classes = plan.classes != WeightsInfo.load(plan.parent).classes
        restore(network, plan.parent, name, new_classes=has_new_classes and name == plan.diagnoser)
    elif name != "afp_net":
        detector = states.get("afp_net") or stored_state(plan.kept["afp_net"], "afp_net")
        _inherit_adapters(network, detector)
    return network


def _inherit_adapters(network: nn.Module, detector: State) -> None:
    """Start from the detector's adapters, which have seen every boxed polyp."""
    for name, value in network.state_dict().items():
        adapter = detector.get(name.removeprefix("encoder."))
        if (".up." in name or ".down." in name) and adapter is not None:
            if adapter.shape != value.shape:  # the backbones differ
                return
            value.copy_(adapter)


def tasks_for(network: nn.Module, recipe: Recipe, data: TrainingSet) -> Iterable[Task]:
    """What trains a network. Fit each task before taking the next."""
    if isinstance(network, AfpNet):
        return detector_tasks(network, recipe.afp_net, data)
    if isinstance(network, FsadNet):
        return fsad_tasks(network, recipe.fsad_net, data)
    if isinstance(network, Classifier):
        return [classifier_task(network, recipe.classifier, data)]
    assert isinstance(network, Gate)
    return [gate_task(network, recipe.gate, data)]
