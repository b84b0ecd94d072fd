"""Train the networks of a recipe, then calibrate them together."""

import hashlib
import shutil
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from polypwatch.errors import BadInputError
from polypwatch_serving.files.whole import replacing
from polypwatch_serving.weights.format import (
    DEFAULT_WEIGHTS,
    NETWORKS,
    Calibration,
    NetworkName,
    WeightsInfo,
    model_version,
    tensor_file,
)
from polypwatch_training.afp_net.network import AfpNet
from polypwatch_training.afp_net.task import box_frames, detector_tasks
from polypwatch_training.calibration.calibrate import Goals, calibrate, check_unused
from polypwatch_training.classifier.network import Classifier
from polypwatch_training.classifier.task import classifier_task, fit_novelty
from polypwatch_training.data.check import refuse_shared_patients
from polypwatch_training.data.manifest import Frame, Manifest, count_by_source
from polypwatch_training.fitting import Task, fit
from polypwatch_training.fsad_net.network import FsadNet
from polypwatch_training.fsad_net.task import fsad_tasks
from polypwatch_training.gate.network import Gate
from polypwatch_training.gate.task import gate_task
from polypwatch_training.recipe import Recipe
from polypwatch_training.store import (
    build,
    describe,
    open_weights,
    read_recipe,
    save_tensors,
    trained_state,
)

State = dict[str, Tensor]

# The detector comes first, because the others start from its adapters.
_ORDER: tuple[NetworkName, ...] = ("afp_net", "fsad_net", "classifier", "gate")
# The fields of `Calibration` that lose their meaning when a network is trained again.
_THRESHOLDS: dict[NetworkName, tuple[str, ...]] = {
    "gate": ("min_sharpness", "max_obstruction", "max_outside"),
    "fsad_net": ("min_anomaly",),
    "afp_net": ("min_score",),
    "classifier": ("temperature", "min_confidence", "max_entropy", "max_distance"),
}


def train(
    manifest: Manifest,
    recipe: Recipe,
    out: Path,
    parent: Path | None = None,
    networks: Sequence[NetworkName] = NETWORKS,
) -> list[str]:
    """Write weights to `out`, and return remarks for the user.

    Checkpoints are kept beside `out` until it is written. The same call goes on from them.

    Args:
        manifest: Its `train` split trains, and its `val` split calibrates.
        recipe: The architecture and schedule of each network that is trained.
        out: A new folder.
        parent: The weights that give the networks which are not trained.
        networks: The networks to train.
    """
    check_unused(out)
    refuse_shared_patients(manifest)
    frames = manifest.split("train")
    kept = {name: parent for name in NETWORKS if parent and name not in networks}
    remarks = []
    sees_outside = any(frame.is_outside for frame in frames)
    if "gate" not in kept and not sees_outside and recipe.gate == Recipe().gate:
        kept["gate"] = DEFAULT_WEIGHTS
        remarks.append(
            "gate: the training split has no frame labelled `outside`, so the default gate is kept"
        )
    recipe = recipe.replace(**{n: getattr(read_recipe(folder), n) for n, folder in kept.items()})
    trained = [name for name in _ORDER if name in recipe.networks and name not in kept]
    info = _info_before_calibration(manifest, recipe, trained, kept, parent)

    checkpoints = out.resolve().with_name(f"{out.resolve().name}.checkpoints")
    detector = load_file(tensor_file(kept["afp_net"], "afp_net")) if "afp_net" in kept else {}
    states = train_networks(recipe, frames, info.classes, checkpoints, trained, detector)
    if torch.distributed.is_initialized() and torch.distributed.get_rank() > 0:
        return []
    with replacing(out) as draft:
        for name in recipe.networks:
            if name in kept:
                shutil.copyfile(tensor_file(kept[name], name), tensor_file(draft, name))
            else:
                save_tensors(states[name], tensor_file(draft, name))
        info.save(draft)
        goals = Goals(detector="afp_net" in trained)
        remarks += calibrate(draft, open_weights(draft), manifest, goals)
    shutil.rmtree(checkpoints, ignore_errors=True)
    return remarks


def _info_before_calibration(
    manifest: Manifest,
    recipe: Recipe,
    trained: Sequence[NetworkName],
    kept: dict[NetworkName, Path],
    parent: Path | None,
) -> WeightsInfo:
    frames = manifest.split("train")
    sources = {name: WeightsInfo.load(folder) for name, folder in kept.items()}
    diagnoser: NetworkName = "afp_net" if recipe.afp_net.one_stage else "classifier"
    classes = sources[diagnoser].classes if diagnoser in sources else manifest.classes
    if len(classes) < 2:
        raise BadInputError(
            f"the training split needs polyps of two or more classes, and has {list(classes)}"
        )

    # A network that is kept brings its thresholds, and the data that it has seen.
    thresholds: dict[str, float] = {}
    trained_on = Counter(count_by_source(frames))
    for name, source in sources.items():
        fields = _THRESHOLDS[name] + (_THRESHOLDS["classifier"] if name == diagnoser else ())
        thresholds |= {field: getattr(source.calibration, field) for field in fields}
        trained_on |= Counter(source.trained_on)
    if "gate" in trained:
        knows_outside = any(frame.is_outside for frame in frames)
    else:
        knows_outside = sources["gate"].knows_outside
    return describe(recipe, classes).replace(
        knows_outside=knows_outside,
        has_embedding="classifier" in sources and sources["classifier"].has_embedding,
        calibration=Calibration(**thresholds),
        parent=model_version(parent) if parent else None,
        trained_on=dict(sorted(trained_on.items())),
    )


def train_networks(
    recipe: Recipe,
    frames: Sequence[Frame],
    classes: Sequence[str],
    checkpoints: Path,
    names: Sequence[NetworkName],
    detector: State | None = None,
) -> dict[NetworkName, State]:
    """The tensors to store for each network. A changed recipe or data set starts afresh."""
    states: dict[NetworkName, State] = {}
    model_boxed: dict[Path, Frame] = {}
    for name in names:
        inputs = [recipe.seed, recipe.afp_net, recipe.networks[name], *frames]
        run = hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]
        torch.manual_seed(recipe.seed)
        network = build(name, recipe, len(classes))
        _inherit_adapters(network, states.get("afp_net") or detector or {})
        taught = [model_boxed.get(f.file, f) for f in frames] if name == "fsad_net" else frames
        for task in tasks_for(network, recipe, taught, classes):
            fit(task, checkpoints / run, recipe.seed)

        if isinstance(network, Gate) and not any(frame.is_outside for frame in frames):
            network.never_say_outside()
        states[name] = trained_state(network, recipe.networks[name])
        if isinstance(network, AfpNet) and recipe.afp_net.second_round_steps:
            model_boxed = {f.file: f for f in box_frames(network, frames, recipe.afp_net.size)}
        if isinstance(network, Classifier):
            novelty = fit_novelty(network, recipe.classifier.size, frames)
            states[name] |= {k: torch.from_numpy(v) for k, v in novelty.tensors().items()}
    return states


def _inherit_adapters(network: nn.Module, detector: State) -> None:
    """Start from the detector's adapters, which have seen every boxed polyp."""
    for name, value in network.state_dict().items():
        source = name.removeprefix("encoder.")
        if (".up." in name or ".down." in name) and source in detector:
            value.copy_(detector[source])


def tasks_for(
    network: nn.Module, recipe: Recipe, frames: Sequence[Frame], classes: Sequence[str]
) -> Iterable[Task]:
    """What trains a network. Fit each task before taking the next."""
    if isinstance(network, AfpNet):
        return detector_tasks(network, recipe.afp_net, frames, classes)
    if isinstance(network, FsadNet):
        return fsad_tasks(network, recipe.fsad_net, frames)
    if isinstance(network, Classifier):
        return [classifier_task(network, recipe.classifier, frames, classes)]
    assert isinstance(network, Gate)
    return [gate_task(network, recipe.gate, frames)]
