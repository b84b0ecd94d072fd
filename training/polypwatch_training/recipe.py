"""A recipe: each network's architecture and schedule. The defaults make the default weights."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from polypwatch.errors import BadInputError
from polypwatch_serving.files.records import Record, read_toml, validate
from polypwatch_serving.weights.format import NETWORKS, NetworkName

PRESETS = Path(__file__).parent / "recipes"

BackboneName = Literal["dinov2-small", "resnet18", "resnet50", "vgg16", "densenet121", "conv4"]
_HUB: dict[BackboneName, str] = {
    "dinov2-small": "facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "resnet18": "timm/resnet18.a1_in1k@491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "resnet50": "timm/resnet50.a1_in1k@767268603ca0cb0bfe326fa87277f19c419566ef",
    "vgg16": "timm/vgg16.tv_in1k@main",
    "densenet121": "timm/densenet121.tv_in1k@main",
}


class NetworkRecipe(Record):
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
    weight_decay: float = Field(default=0.02, ge=0)

    @model_validator(mode="before")
    @classmethod
    def _usual_weights(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {"pretrained": _HUB.get(given.get("backbone", "dinov2-small"), "")} | given

    @model_validator(mode="after")
    def _fits_the_backbone(self) -> Self:
        if self.backbone == "dinov2-small" and self.size % 14:
            raise ValueError("DINOv2 needs a size that is a multiple of 14")
        if self.backbone != "dinov2-small" and self.tuning == "lora":
            raise ValueError(f'{self.backbone} has no adapters: set tuning = "full" or "frozen"')
        if not self.pretrained and self.tuning != "full":
            raise ValueError('a backbone that is not pretrained needs tuning = "full"')
        return self


class GateRecipe(NetworkRecipe):
    size: int = Field(default=98, ge=32, le=1024)
    blocks: int = Field(default=3, ge=1, le=12)
    frozen_blocks: NonNegativeInt = 1
    steps: PositiveInt = 2000
    batch_size: int = Field(default=32, ge=2)
    painted_share: float = Field(default=0.2, ge=0, le=1)
    """Of the obscured examples, the share that are clean frames with painted dirt."""


class FsadRecipe(NetworkRecipe):
    size: int = Field(default=126, ge=32, le=1024)
    steps: PositiveInt = 2400
    learning_rate: PositiveFloat = 7e-4
    infomax_steps: NonNegativeInt = 0
    """Above 0, Deep InfoMax trains the encoder first, and it is then frozen."""
    polyp_frames: PositiveInt | None = None
    """Train on only so many polyp frames."""


class DetectorRecipe(NetworkRecipe):
    size: int = Field(default=224, ge=32, le=1024)
    steps: PositiveInt = 1400
    second_round_steps: NonNegativeInt = 2000
    """With grafted polyps, close-ups, and the first round's boxes for unboxed polyp frames.
    A third round, half as long again, adds painted flat lesions and boxes for ignored points.
    A fourth, as long as the second with twice the batch, turns frames and teaches outlines.
    A fifth, three quarters as long as the fourth, shows only real frames, mildly changed."""
    batch_size: int = Field(default=8, ge=2)
    levels: int = Field(default=4, ge=3, le=6)
    channels: int = Field(default=96, ge=3)
    fpn: bool = True
    cem: bool = True
    negatives: Literal["focal", "ohem"] = "focal"
    cosine_projection: bool = True
    gaussian_penalty: bool = True
    giou_weight: float = Field(default=1.0, ge=0)
    one_stage: bool = False
    """The detector also classifies, and there is no separate classifier."""


class ClassifierRecipe(NetworkRecipe):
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


def load_recipe(name: str) -> Recipe:
    """A preset by its name, or a TOML file of what differs from the defaults."""
    presets = {path.stem: path for path in sorted(PRESETS.glob("*.toml"))}
    path = presets.get(name, Path(name))
    if not path.is_file():
        raise BadInputError(f"the recipe {name} is neither a file nor one of {', '.join(presets)}")
    return validate(Recipe, read_toml(path), path)
