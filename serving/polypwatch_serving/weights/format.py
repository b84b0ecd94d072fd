"""`weights.json`: all that must travel with the tensors of a set of weights."""

import hashlib
from pathlib import Path
from typing import Any, Literal, Self, get_args

from pydantic import Field

from polypwatch.errors import BadInputError
from polypwatch_serving.files.records import Record, load_versioned

DEFAULT_WEIGHTS = Path(__file__).parent / "default"
INFO_FILE = "weights.json"
FORMAT_VERSION = 2  # version 1 has no embedding, and its gate knows nothing of outside the body

NetworkName = Literal["gate", "fsad_net", "afp_net", "classifier"]
NETWORKS: tuple[NetworkName, ...] = get_args(NetworkName)

_UNBOUNDED = 1e6


class Calibration(Record):
    """Fitted after training, on frames that were not trained on.

    Until then the gates stop only what is outside the body, and the classifier abstains.
    """

    min_sharpness: float = 0.0
    max_obstruction: float = 1.0
    max_outside: float = 0.5
    min_anomaly: float = -_UNBOUNDED
    min_score: float = Field(default=0.5, gt=0, le=1)
    temperature: float = Field(default=1.0, gt=0)
    min_confidence: float = 0.0
    max_entropy: float = _UNBOUNDED
    max_distance: float = Field(default=_UNBOUNDED, gt=0)

    @property
    def classifier_is_calibrated(self) -> bool:
        """A fitted limit on the entropy is at most the logarithm of the number of classes."""
        return self.max_entropy < _UNBOUNDED


THRESHOLDS: dict[NetworkName, tuple[str, ...]] = {
    "gate": ("min_sharpness", "max_obstruction", "max_outside"),
    "fsad_net": ("min_anomaly",),
    "afp_net": ("min_score",),
    "classifier": ("temperature", "min_confidence", "max_entropy", "max_distance"),
}
"""The fields of `Calibration` that belong to each network."""


class TrainingRun(Record):
    """What one `polypwatch train` did."""

    parent: str | None
    """The model version of the weights that it was given."""
    networks: dict[NetworkName, dict[str, Any]]
    """The recipe of each network that it trained, with its phases."""
    fine_tuned: tuple[NetworkName, ...]
    """Those of them that started from the parent's, and not from a pretrained backbone."""
    seed: int
    frames: dict[str, int]
    """The size of each source in the training split."""


class WeightsInfo(Record):
    """The content of `weights.json`."""

    format_version: int = FORMAT_VERSION
    classes: tuple[str, ...] = Field(min_length=2)
    sizes: dict[NetworkName, int]
    """The side of each network's square input. One-stage weights have no `classifier`."""
    points: int
    """How many boxes the detector proposes."""
    features: int
    """How many numbers the classifier's backbone gives."""
    knows_outside: bool = False
    """The gate has seen frames from outside the body."""
    has_embedding: bool = False
    """The classifier's file holds an `Embedder`."""
    calibration: Calibration = Calibration()
    recipe: dict[str, Any]
    """The architectures, backbones with their revisions, and schedules."""
    parent: str | None = None
    """The model version of the weights that training started from."""
    runs: tuple[TrainingRun, ...] = ()
    """The runs that led to these weights, oldest first, as far back as they were recorded."""
    trained_on: dict[str, int] = Field(default_factory=dict)
    """The number of frames of each source."""
    calibrated_on: dict[str, int] = Field(default_factory=dict)

    @property
    def one_stage(self) -> bool:
        return "classifier" not in self.sizes

    def shortcomings(self) -> list[str]:
        """What these weights cannot do, each with its remedy, for whoever starts a server."""
        found = []
        if not self.calibration.classifier_is_calibrated:
            found.append(
                "the classifier was never calibrated, so it abstains for every polyp. Run "
                "`polypwatch calibrate` with more diagnosed polyps in the val split"
            )
        if not self.knows_outside:
            found.append(
                "the gate cannot tell when the scope is outside the body. Run `polypwatch train "
                "--weights DIR --network gate`"
            )
        if not self.has_embedding:
            remedy = "" if self.one_stage else ". Run `polypwatch calibrate`"
            found.append(
                "the weights have no embedding, so a polyp that comes back into view counts as a "
                f"new one{remedy}"
            )
        return found

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / INFO_FILE
        if not path.is_file():
            raise BadInputError(f"{folder} holds no weights: it has no {INFO_FILE}")
        return load_versioned(cls, path, FORMAT_VERSION)

    def save(self, folder: Path) -> None:
        text = self.replace(format_version=FORMAT_VERSION).model_dump_json(indent=2)
        (folder / INFO_FILE).write_text(text + "\n", encoding="utf-8")


def tensor_file(folder: Path, network: NetworkName) -> Path:
    return folder / f"{network}.safetensors"


def model_version(folder: Path) -> str:
    """A short name for the exact content of a set of weights."""
    info = WeightsInfo.load(folder)
    digest = hashlib.sha256(info.model_dump_json(exclude_unset=True).encode())
    for network in sorted(info.sizes):
        path = tensor_file(folder, network)
        if not path.is_file():
            raise BadInputError(f"the weights in {folder} are incomplete: {path.name} is missing")
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]
