"""Where things lie in an exported model repository, and the metadata that says what it holds."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, Self

from polypwatch.errors import BadInputError
from polypwatch_serving.files.records import Record, load_versioned
from polypwatch_serving.weights.format import WeightsInfo

METADATA_FILE = "polypwatch.json"
FORMAT_VERSION = 2

Target = Literal["cpu", "gpu"]
MAX_BATCH: dict[Target, int] = {"cpu": 8, "gpu": 32}


class RepositoryMetadata(Record):
    """The content of a repository's `polypwatch.json`."""

    format_version: int = FORMAT_VERSION
    target: Target
    model_version: str
    exporter: str
    """A digest of the code that wrote the repository."""
    digests: dict[str, str]
    """The SHA-256 of every other file, by its path in the repository."""
    weights: WeightsInfo

    @classmethod
    def load(cls, repository: Path) -> Self:
        path = repository / METADATA_FILE
        if not path.is_file():
            raise BadInputError(f"{repository} is not a model repository: run `polypwatch export`")
        try:
            return load_versioned(cls, path, FORMAT_VERSION)
        except BadInputError as error:
            raise BadInputError(f"{error}. Run `polypwatch export` again") from None

    def seal(self, repository: Path) -> Self:
        """Record the digests of the files that `repository` now holds, and save."""
        files = (path for path in sorted(repository.rglob("*")) if path.is_file())
        digests = {
            path.relative_to(repository).as_posix(): _digest(path)
            for path in files
            if path.name != METADATA_FILE
        }
        sealed = self.replace(digests=digests)
        (repository / METADATA_FILE).write_text(sealed.model_dump_json(indent=2), encoding="utf-8")
        return sealed

    def changed_files(self, repository: Path, names: Iterable[str]) -> list[str]:
        """Those of `names` that are missing, or are not what was exported."""
        return [
            name
            for name in names
            if not (repository / name).is_file() or _digest(repository / name) != self.digests[name]
        ]


def check_networks(repository: Path) -> None:
    """Refuse to serve damaged numbers under a true model version. Configs may be edited."""
    metadata = RepositoryMetadata.load(repository)
    networks = (name for name in metadata.digests if not name.endswith(".pbtxt"))
    damaged = metadata.changed_files(repository, networks)
    if damaged:
        raise BadInputError(f"{repository / damaged[0]} is damaged: run `polypwatch export` again")


def graph_file(repository: Path, network: str) -> Path:
    return repository / network / "1" / "model.onnx"


def head_file(repository: Path) -> Path:
    return repository / "classify" / "1" / "classifier.safetensors"


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
