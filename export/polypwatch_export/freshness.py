"""Export only when a repository is missing or stale. Checking needs no torch."""

import hashlib
import os
from pathlib import Path

from filelock import FileLock

import polypwatch_export
import polypwatch_training
from polypwatch import contract
from polypwatch.errors import BadInputError
from polypwatch_serving import members
from polypwatch_serving.repository import Stamp, Target
from polypwatch_serving.weights import model_version


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "polypwatch"


def ensure_repository(
    weights: Path, target: Target = "cpu", repository: Path | None = None
) -> Path:
    """A current repository for `weights`, by default in the user's cache."""
    repository = repository or cache_folder() / f"{model_version(weights)}-{target}"
    if not is_fresh(repository, weights, target):
        repository.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(repository.with_name(f".{repository.name}.lock")):
            if not is_fresh(repository, weights, target):
                from polypwatch_export.repository import export

                export(weights, repository, target)
    return repository


def is_fresh(repository: Path, weights: Path, target: Target) -> bool:
    wanted = model_version(weights), target, exporter_digest()
    try:
        stamp = Stamp.load(repository)
    except BadInputError:
        return False
    whole = stamp.files.items() <= file_sizes(repository).items()
    return whole and (stamp.model_version, stamp.target, stamp.exporter) == wanted


def file_sizes(repository: Path) -> dict[str, int]:
    files = (path for path in sorted(repository.rglob("*")) if path.is_file())
    return {path.relative_to(repository).as_posix(): path.stat().st_size for path in files}


def exporter_digest() -> str:
    """Of the code that decides what the graphs and configs are."""
    training = Path(polypwatch_training.__file__).parent
    sources = [
        Path(contract.__file__),
        Path(members.__file__),
        *sorted(Path(polypwatch_export.__file__).parent.glob("*.py")),
        *sorted(training.glob("*/network.py")),
        *(training / name for name in ("afp_net/assignment.py", "backbones.py", "dinov2.py")),
    ]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
