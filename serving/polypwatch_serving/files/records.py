"""Typed, versioned JSON files."""

import json
import tomllib
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from polypwatch.errors import BadInputError

Model = TypeVar("Model", bound=BaseModel)


class Record(BaseModel):
    """A strict, immutable piece of a stored file."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise BadInputError(f"{path}:{line}: not UTF-8; save the file as UTF-8") from None
    except OSError as error:
        raise BadInputError(f"{path}: {error.strerror}") from None


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise BadInputError(f"{path}:{error.lineno}: not JSON: {error.msg}") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise BadInputError(f"{path}: not TOML: {error}") from None


def validate(kind: type[Model], content: Any, origin: object) -> Model:
    """`content` as a `kind`, or an error that names `origin` and the first field at fault."""
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(str(part) for part in first["loc"])
        raise BadInputError(f"{origin}: {field or 'the top level'}: {first['msg']}") from None


def load_versioned(kind: type[Model], path: Path, version: int) -> Model:
    """Read a file of this format version, or of an earlier one that `kind` still describes."""
    content = read_json(path)
    found = content.get("format_version") if isinstance(content, dict) else None
    if found is None:
        raise BadInputError(f"{path} is not a PolypWatch file: it has no format_version")
    if not isinstance(found, int | float):
        raise BadInputError(f"{path}: format_version is a number, not {found!r}")
    if found not in range(1, version + 1):
        raise BadInputError(
            f"{path} has format version {found!r}, and this release reads up to {version}: "
            "upgrade PolypWatch"
        )
    return validate(kind, content, path)
