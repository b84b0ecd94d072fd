"""Where things lie in an exported model repository, and the stamp that says what it holds."""

from pathlib import Path
from typing import Literal, Self

from polypwatch.errors import BadInputError
from polypwatch_serving.records import Record, load_versioned
from polypwatch_serving.weights import WeightsInfo

STAMP_FILE = "polypwatch.json"
FORMAT_VERSION = 1

Target = Literal["cpu", "gpu"]
MAX_BATCH: dict[Target, int] = {"cpu": 8, "gpu": 32}


class Stamp(Record):
    format_version: int = FORMAT_VERSION
    target: Target
    model_version: str
    exporter: str
    """A digest of the code that wrote the repository."""
    files: dict[str, int]
    """The size of every file."""
    weights: WeightsInfo

    @classmethod
    def load(cls, repository: Path) -> Self:
        if not (repository / STAMP_FILE).is_file():
            raise BadInputError(f"{repository} is not a model repository: run `polypwatch export`")
        return load_versioned(cls, repository / STAMP_FILE, FORMAT_VERSION)

    def save(self, repository: Path) -> None:
        (repository / STAMP_FILE).write_text(self.model_dump_json(indent=2), encoding="utf-8")


def graph_file(repository: Path, network: str) -> Path:
    return repository / network / "1" / "model.onnx"


def head_file(repository: Path) -> Path:
    return repository / "classify" / "1" / "classifier.safetensors"
