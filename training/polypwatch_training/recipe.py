"""A recipe: each network's architecture, and all that is done to train it."""

import math
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from polypwatch.errors import BadInputError
from polypwatch_serving.files.records import Record, read_toml, validate
from polypwatch_serving.weights.format import NETWORKS, NetworkName

PRESETS = Path(__file__).parent / "recipes"

BackboneName = Literal[
    "dinov2-small", "dinov2-base", "resnet18", "resnet50", "vgg16", "densenet121", "conv4"
]
_HUB: dict[BackboneName, str] = {
    "dinov2-small": "facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "dinov2-base": "facebook/dinov2-base@f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "resnet18": "timm/resnet18.a1_in1k@491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "resnet50": "timm/resnet50.a1_in1k@767268603ca0cb0bfe326fa87277f19c419566ef",
    "vgg16": "timm/vgg16.tv_in1k@b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    "densenet121": "timm/densenet121.tv_in1k@f0d0f2698a02cb133b09d48396db6e1e46fe9f3b",
}


class Phase(Record):
    """A part of a training run, and the scenes that are shown during it."""

    share: float = Field(default=1, gt=0, le=1)
    """Of the run's steps."""
    strength: float = Field(default=1, ge=0, le=1)
    """Of the changes to framing, colour and sharpness."""
    mosaics: float = Field(default=0, ge=0, le=0.5)
    """The share of scenes that are four frames in one."""
    grafts: float = Field(default=0, ge=0, le=0.5)
    """The share of scenes into which a small polyp is blended."""


class NetworkRecipe(Record):
    ARCHITECTURE: ClassVar[set[str]] = {
        "backbone",
        "pretrained",
        "tuning",
        "blocks",
        "frozen_blocks",
    }
    """The keys that decide which tensors a network has, and what they mean."""

    size: int = Field(ge=32, le=1024)
    backbone: BackboneName = "dinov2-small"
    pretrained: str = ""
    """Hugging Face `name@revision`, by default the backbone's usual one. Empty starts at random."""
    tuning: Literal["frozen", "lora", "full"] = "lora"
    blocks: int = Field(default=6, ge=1, le=12)
    """How many of DINOv2's blocks are kept."""
    frozen_blocks: NonNegativeInt = 2
    """How many of them get no adapter."""
    steps: PositiveInt
    batch_size: int = Field(default=16, ge=2)
    learning_rate: PositiveFloat = 1e-3
    """At its peak. It rises for the first 5% of the steps, and falls along a cosine."""
    weight_decay: float = Field(default=0.02, ge=0)
    anew: bool = False
    """Start from the pretrained backbone, even when there are weights to fine-tune."""
    parent_share: float = Field(default=0, ge=0, lt=1)
    """A fine-tuned network is averaged with its parent by this share, so that it forgets less."""

    @property
    def is_transformer(self) -> bool:
        return self.backbone.startswith("dinov2")

    @property
    def architecture(self) -> dict[str, Any]:
        """Networks that agree in this can start from each other's tensors."""
        # A transformer takes any size. Other networks' layers are made for theirs.
        keys = self.ARCHITECTURE if self.is_transformer else self.ARCHITECTURE | {"size"}
        return self.model_dump(include=keys)

    @model_validator(mode="before")
    @classmethod
    def _usual_weights(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {"pretrained": _HUB.get(given.get("backbone", "dinov2-small"), "")} | given

    @model_validator(mode="after")
    def _fits_the_backbone(self) -> Self:
        if self.is_transformer and self.size % 14:
            raise ValueError("DINOv2 needs a size that is a multiple of 14")
        if not self.is_transformer and self.tuning == "lora":
            raise ValueError(f'{self.backbone} has no adapters: set tuning = "full" or "frozen"')
        if not self.pretrained and self.tuning != "full":
            raise ValueError('a backbone that is not pretrained needs tuning = "full"')
        return self


class PhasedRecipe(NetworkRecipe):
    """For the networks that look for polyps in whole frames."""

    phases: tuple[Phase, ...] = (
        Phase(share=0.85, mosaics=0.125, grafts=0.15),
        Phase(share=0.15, strength=0.4),  # end on frames like those that will be served
    )

    def phase_at(self, progress: float) -> Phase:
        """`progress` is the share of the steps that are done."""
        for phase in self.phases:
            if progress < phase.share:
                break
            progress -= phase.share
        return phase

    @model_validator(mode="after")
    def _phases_fill_the_run(self) -> Self:
        total = sum(phase.share for phase in self.phases)
        if not math.isclose(total, 1, abs_tol=0.011):
            raise ValueError(f"the shares of the phases must add up to 1, and not to {total:g}")
        return self


class GateRecipe(NetworkRecipe):
    size: int = Field(default=98, ge=32, le=1024)
    blocks: int = Field(default=3, ge=1, le=12)
    frozen_blocks: NonNegativeInt = 1
    steps: PositiveInt = 2000
    batch_size: int = Field(default=32, ge=2)
    painted_share: float = Field(default=0.2, ge=0, le=1)
    """Of the obscured examples, the share that are clean frames with painted dirt."""


class FsadRecipe(PhasedRecipe):
    size: int = Field(default=126, ge=32, le=1024)
    steps: PositiveInt = 2400
    learning_rate: PositiveFloat = 7e-4
    phases: tuple[Phase, ...] = (Phase(grafts=0.15),)
    infomax_steps: NonNegativeInt = 0
    """Above 0, Deep InfoMax trains the encoder first, and it is then frozen."""
    polyp_frames: PositiveInt | None = None
    """Train on only so many polyp frames."""


class TeacherRecipe(Record):
    """A larger detector, which is trained first and then teaches. It is not stored."""

    backbone: Literal["dinov2-small", "dinov2-base"] = "dinov2-base"
    blocks: int = Field(default=12, ge=1, le=12)
    steps: PositiveInt
    learning_rate: PositiveFloat = 6e-4
    weight: PositiveFloat = 1.0
    """Of its lessons in the pupil's loss."""


class DetectorRecipe(PhasedRecipe):
    ARCHITECTURE = NetworkRecipe.ARCHITECTURE | {"levels", "channels", "fpn", "cem", "one_stage"}

    size: int = Field(default=224, ge=32, le=1024)
    steps: PositiveInt = 6000
    levels: int = Field(default=4, ge=3, le=6)
    channels: int = Field(default=96, ge=3)
    fpn: bool = True
    cem: bool = True
    negatives: Literal["focal", "ohem"] = "focal"
    cosine_projection: bool = True
    gaussian_penalty: bool = True
    # The weights of the losses that the paper does not have.
    giou_weight: float = Field(default=1.0, ge=0)
    confident_box_weight: float = Field(default=2.0, ge=0)
    outline_weight: float = Field(default=2.0, ge=0)
    peak_weight: float = Field(default=0.5, ge=0)
    one_stage: bool = False
    """The detector also classifies, and there is no separate classifier."""
    teacher: TeacherRecipe | None = None

    @property
    def as_teacher(self) -> "DetectorRecipe":
        """The teacher's whole recipe. It has this detector's points, and sees the same scenes."""
        assert self.teacher
        own = self.teacher.model_dump(exclude={"weight"})
        pretrained = _HUB[self.teacher.backbone]
        return self.replace(**own, pretrained=pretrained, tuning="lora", teacher=None)

    @model_validator(mode="before")
    @classmethod
    def _rounds_as_steps(cls, given: Any) -> Any:
        """Migrate release 0.1, in which four more rounds, of 4.25 times this length, followed."""
        if not isinstance(given, dict) or not isinstance(given.get("second_round_steps"), int):
            return given
        given = dict(given)
        later_steps = round(4.25 * given.pop("second_round_steps"))
        if not later_steps:
            return {"confident_box_weight": 0, "outline_weight": 0, "peak_weight": 0} | given
        steps = given.get("steps", 1400)
        return given | {"steps": steps + later_steps if isinstance(steps, int) else steps}

    @model_validator(mode="after")
    def _can_be_taught(self) -> Self:
        if self.teacher and not self.is_transformer:
            raise ValueError("only a DINOv2 detector can have a teacher")
        return self


class ClassifierRecipe(NetworkRecipe):
    ARCHITECTURE = NetworkRecipe.ARCHITECTURE | {"hidden", "bayesian"}

    size: int = Field(default=84, ge=32, le=1024)
    steps: PositiveInt = 600
    hidden: PositiveInt = 64
    bayesian: bool = True


class Recipe(Record):
    seed: NonNegativeInt = 0
    gate: GateRecipe = GateRecipe()
    fsad_net: FsadRecipe = FsadRecipe()
    afp_net: DetectorRecipe = DetectorRecipe()
    classifier: ClassifierRecipe = ClassifierRecipe()

    @property
    def networks(self) -> dict[NetworkName, NetworkRecipe]:
        skipped = "classifier" if self.afp_net.one_stage else None
        return {name: getattr(self, name) for name in NETWORKS if name != skipped}


def recipe_file(name: str) -> Path:
    """A preset by its name, or a TOML file of what differs from the defaults."""
    presets = {path.stem: path for path in sorted(PRESETS.glob("*.toml"))}
    path = presets.get(name, Path(name))
    if not path.is_file():
        raise BadInputError(f"the recipe {name} is neither a file nor one of {', '.join(presets)}")
    return path


def load_recipe(name: str, parent: Recipe | None = None) -> Recipe:
    """Read a preset or a file. With `parent`, it is a recipe for fine-tuning those networks.

    What it leaves unsaid is then the parent's architecture and the `fine-tune` schedule. A network
    to which it gives another architecture is new, and has the defaults.
    """
    path = recipe_file(name)
    given = read_toml(path)
    if parent:
        schedules = read_toml(recipe_file("fine-tune"))
        for network in NETWORKS:
            before: NetworkRecipe = getattr(parent, network)
            table = given.get(network, {})
            if not isinstance(table, dict) or table.get("anew"):
                continue
            kept = before.architecture
            if all(table.get(key, value) == value for key, value in kept.items()):
                given[network] = kept | {"size": before.size} | schedules[network] | table
    return validate(Recipe, given, path)
