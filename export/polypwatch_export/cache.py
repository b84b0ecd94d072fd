"""The export cache: export only when a repository is missing or stale. Checking needs no torch."""

from pathlib import Path

import platformdirs
from filelock import FileLock

from polypwatch.errors import BadInputError
from polypwatch_export.fingerprint import exporter_digest
from polypwatch_serving.weights.format import model_version
from polypwatch_serving.weights.repository import RepositoryMetadata, Target


def ensure_repository(weights: Path, target: Target = "cpu") -> Path:
    """A whole and current repository for `weights`, in the user's cache."""
    cache = platformdirs.user_cache_path("polypwatch", ensure_exists=True)
    repository = cache / f"{model_version(weights)}-{target}"
    with FileLock(cache / f".{repository.name}.lock"):
        if not is_current(repository, weights, target):
            from polypwatch_export.repository import export  # which takes seconds, for torch

            export(weights, repository, target)
    return repository


def is_current(repository: Path, weights: Path, target: Target) -> bool:
    """Whether `repository` is what this code would export, byte for byte as it was written."""
    wanted = model_version(weights), target, exporter_digest()
    try:
        metadata = RepositoryMetadata.load(repository)
    except BadInputError:
        return False
    if (metadata.model_version, metadata.target, metadata.exporter) != wanted:
        return False
    return not metadata.changed_files(repository, metadata.digests)
