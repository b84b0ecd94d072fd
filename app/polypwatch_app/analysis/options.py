"""What the user asked of `analyze`."""

import json
from dataclasses import asdict, dataclass
from typing import Self

from polypwatch import Rect
from polypwatch.live.tracker import HOLD_OFF_MS


@dataclass(frozen=True)
class Options:
    force_detect: bool = False
    picture: Rect | None = None
    hold_off_ms: float = HOLD_OFF_MS
    deinterlace: bool = False
    annotate: bool = True
    """Write a copy of each input with its markers."""

    @classmethod
    def of(cls, settings: str) -> Self:
        """The options that a ledger's entry was made with."""
        stored = json.loads(settings)
        del stored["model_version"]
        picture = stored.pop("picture")
        return cls(picture=picture and Rect(*picture), **stored)

    def settings(self, model_version: str) -> str:
        """All that decides the results, as the ledger keeps it."""
        deciding = {name: value for name, value in asdict(self).items() if name != "annotate"}
        return json.dumps({"model_version": model_version} | deciding)
