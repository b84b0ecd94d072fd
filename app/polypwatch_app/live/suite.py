"""The rooms to watch: one source, or a TOML file that lists a suite's."""

from pathlib import Path
from typing import Self

from pydantic import Field, PositiveFloat, model_validator

from polypwatch import BadInputError, Rect
from polypwatch_serving.files.records import Record, read_toml, validate


class RoomSpec(Record):
    """One `[[room]]` of a suite file."""

    name: str = Field(min_length=1, max_length=80)
    source: str = Field(min_length=1, coerce_numbers_to_str=True)
    picture: Rect | None = None
    deinterlace: bool = False
    # A capture device's mode. Without it, the device keeps the last one that it was given.
    size: str | None = Field(default=None, pattern=r"^[0-9]+x[0-9]+$")
    rate: PositiveFloat | None = None
    format: str | None = Field(default=None, pattern=r"^\w+$")

    @property
    def is_device(self) -> bool:
        return self.source.isdigit() or self.source.startswith(("/dev/video", "/dev/v4l/"))

    @property
    def is_file(self) -> bool:
        return "://" not in self.source and not self.is_device

    @model_validator(mode="after")
    def _has_a_mode_only_as_a_device(self) -> Self:
        if (self.size or self.rate or self.format) and not self.is_device:
            raise ValueError("only a capture device has a size, a rate and a format")
        return self


class _Suite(Record):
    format_version: int = Field(default=1, ge=1, le=1)
    room: list[RoomSpec] = Field(min_length=1)


def load_rooms(source: str, picture: Rect | None, deinterlace: bool) -> list[RoomSpec]:
    """`picture` and `deinterlace` apply to each room that does not set its own."""
    path = Path(source)
    if path.suffix.lower() != ".toml":
        room = RoomSpec(name="Room 1", source=source, picture=picture, deinterlace=deinterlace)
        if room.is_file and not path.is_file():
            raise BadInputError(f"{source}: there is no such file")
        return [room]
    rooms = validate(_Suite, read_toml(path), path).room
    names = [room.name for room in rooms]
    for name in names:
        if names.count(name) > 1:
            raise BadInputError(f"{path}: two rooms are named {name!r}")
    return [
        room.replace(
            source=str(path.parent / room.source) if room.is_file else room.source,
            picture=room.picture or picture,
            deinterlace=room.deinterlace or deinterlace,
        )
        for room in rooms
    ]
