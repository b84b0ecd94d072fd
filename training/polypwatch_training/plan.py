"""Decide which networks a run trains, and where the others come from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from polypwatch.errors import BadInputError
from polypwatch_serving.weights.format import DEFAULT_WEIGHTS, NetworkName, WeightsInfo
from polypwatch_training.data.manifest import Frame, Manifest
from polypwatch_training.recipe import GateRecipe, Recipe
from polypwatch_training.store import read_recipe

# The detector comes first, because new networks start from its adapters.
_ORDER: tuple[NetworkName, ...] = ("afp_net", "fsad_net", "classifier", "gate")
_LEAST_POLYP_FREE_SHARE = 0.1


@dataclass
class Plan:
    recipe: Recipe
    """Of the new weights, the kept networks included."""
    parent: Path | None
    classes: tuple[str, ...] = ()
    trained: list[NetworkName] = field(default_factory=list)
    kept: dict[NetworkName, Path] = field(default_factory=dict)
    """The folder from which each of the other networks is copied."""
    remarks: list[str] = field(default_factory=list)

    @property
    def diagnoser(self) -> NetworkName:
        return "afp_net" if self.recipe.afp_net.one_stage else "classifier"

    def fine_tunes(self, name: NetworkName) -> bool:
        """Whether a trained network starts from the parent's."""
        before = read_recipe(self.parent).networks.get(name) if self.parent else None
        now = self.recipe.networks[name]
        return before is not None and before.architecture == now.architecture and not now.anew

    def keep(self, name: NetworkName, origin: Path) -> None:
        if name not in WeightsInfo.load(origin).sizes:
            raise BadInputError(f"{origin} has no {name} to keep, so it must be trained")
        self.kept[name] = origin
        self.recipe = self.recipe.replace(**{name: getattr(read_recipe(origin), name)})


def make_plan(
    manifest: Manifest, recipe: Recipe, parent: Path | None, networks: Sequence[NetworkName] | None
) -> Plan:
    """Without `networks`, all are trained that the data can train. The parent gives the rest."""
    frames = manifest.split("train")
    if not frames:
        raise BadInputError("the data has no frames in the train split")
    plan = Plan(recipe, parent)
    for name in _ORDER:
        if name not in plan.recipe.networks:
            continue
        lack = _lack(name, frames, manifest.classes)
        if parent and networks and name not in networks:
            plan.keep(name, parent)
        elif name == "gate" and lack:
            _without_outside_frames(plan, lack)
        elif not lack:
            plan.trained.append(name)
        elif parent and not networks:
            plan.keep(name, parent)
            plan.remarks.append(f"{name}: kept, since the training split has no {lack}")
        else:
            raise BadInputError(f"{name} cannot be trained: the training split has no {lack}")
    if not plan.trained and set(plan.kept.values()) == {parent}:
        raise BadInputError("\n".join([*plan.remarks, "There is nothing to train."]))
    polyp_free = sum(frame.has_polyp is False for frame in frames)
    if "afp_net" in plan.trained and polyp_free < _LEAST_POLYP_FREE_SHARE * len(frames):
        plan.remarks.append(
            f"afp_net: only {polyp_free} training frames have no polyp, so expect more false "
            "boxes. Add frames of normal colon, to train and to val"
        )
    plan.classes = _classes(plan, manifest.classes)
    return plan


def _lack(name: NetworkName, frames: Sequence[Frame], classes: Sequence[str]) -> str | None:
    """What the frames lack for training a network."""
    if name == "afp_net" and not any(frame.is_boxed and frame.boxes for frame in frames):
        return "frame with a boxed polyp"
    if name == "fsad_net" and not any(frame.has_polyp for frame in frames):
        return "frame with a polyp"
    if name == "fsad_net" and not any(frame.has_polyp is False for frame in frames):
        return "polyp-free frame"
    if name == "classifier" and len(classes) < 2:
        return f"two classes of diagnosed polyps (it has {list(classes)})"
    if name == "gate" and not any(frame.is_outside for frame in frames):
        return "frame labelled `outside`"
    return None


def _without_outside_frames(plan: Plan, lack: str) -> None:
    """A gate that has never seen the room would let a face through, so one that has is kept."""
    usual = [GateRecipe(), *([read_recipe(plan.parent).gate] if plan.parent else [])]
    asks_for_another = all(plan.recipe.gate.architecture != gate.architecture for gate in usual)
    starts_anew = plan.recipe.gate.anew or not plan.parent
    if asks_for_another or (starts_anew and plan.recipe.gate != GateRecipe()):
        plan.trained.append("gate")
    elif plan.parent and WeightsInfo.load(plan.parent).knows_outside:
        plan.keep("gate", plan.parent)
        plan.remarks.append(f"gate: kept, since the training split has no {lack}")
    else:
        plan.keep("gate", DEFAULT_WEIGHTS)
        plan.remarks.append(
            f"gate: the default gate is kept, since the training split has no {lack}"
        )


def _classes(plan: Plan, labelled: tuple[str, ...]) -> tuple[str, ...]:
    if plan.diagnoser in plan.kept:
        return WeightsInfo.load(plan.kept[plan.diagnoser]).classes
    if len(labelled) >= 2:
        return labelled
    if plan.parent and plan.fine_tunes(plan.diagnoser):  # a one-stage detector, on boxes alone
        return WeightsInfo.load(plan.parent).classes
    raise BadInputError(
        f"the training split needs polyps of two or more classes, and has {list(labelled)}"
    )
