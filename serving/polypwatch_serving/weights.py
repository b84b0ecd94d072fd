"""`weights.json`: all that must travel with the tensors of a set of weights."""

import hashlib
from pathlib import Path
from typing import Any, Literal, Self, get_args

from pydantic import Field

from polypwatch.errors import BadInputError
from polypwatch_serving.records import Record, load_versioned

DEFAULT_WEIGHTS = Path(__file__).parent / "default_weights"
INFO_FILE = "weights.json"
FORMAT_VERSION = 1

NetworkName = Literal["gate", "fsad_net", "afp_net", "classifier"]
NETWORKS: tuple[NetworkName, ...] = get_args(NetworkName)


class Calibration(Record):
    """Fitted after training, on frames that were not trained on. The defaults stop nothing."""

    min_sharpness: float = 0.0
    max_obstruction: float = 1.0
    min_anomaly: float = -1e6
    min_score: float = Field(default=0.5, gt=0, le=1)
    temperature: float = Field(default=1.0, gt=0)
    min_confidence: float = 0.0
    max_entropy: float = 1e6
    max_distance: float = Field(default=1e6, gt=0)


class WeightsInfo(Record):
    format_version: int = FORMAT_VERSION
    classes: tuple[str, ...] = Field(min_length=2)
    sizes: dict[NetworkName, int]
    """The side of each network's square input. One-stage weights have no `classifier`."""
    points: int
    """How many boxes the detector proposes."""
    features: int
    """How many numbers the classifier's backbone gives."""
    calibration: Calibration = Calibration()
    recipe: dict[str, Any]
    """The architectures, backbones with their revisions, and schedules."""
    trained_on: dict[str, int] = Field(default_factory=dict)
    calibrated_on: dict[str, int] = Field(default_factory=dict)

    @property
    def one_stage(self) -> bool:
        return "classifier" not in self.sizes

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / INFO_FILE
        if not path.is_file():
            raise BadInputError(f"{folder} holds no weights: it has no {INFO_FILE}")
        return load_versioned(cls, path, FORMAT_VERSION)

    def save(self, folder: Path) -> None:
        (folder / INFO_FILE).write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")


def tensor_file(folder: Path, network: NetworkName) -> Path:
    return folder / f"{network}.safetensors"


def model_version(folder: Path) -> str:
    """A short name for the exact content of a set of weights."""
    info = WeightsInfo.load(folder)
    digest = hashlib.sha256(info.model_dump_json(exclude_unset=True).encode())
    for network in sorted(info.sizes):
        if not (path := tensor_file(folder, network)).is_file():
            raise BadInputError(f"the weights in {folder} are incomplete: {path.name} is missing")
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]
