"""The thin client of PolypWatch. Research software, not a medical device."""

from polypwatch.client import AsyncClient, Client
from polypwatch.contract import Status
from polypwatch.errors import (
    BadInputError,
    DeadlineError,
    OverloadedError,
    PolypWatchError,
    ServerError,
    UnreachableError,
)
from polypwatch.picture import Rect
from polypwatch.results import Polyp, Result
from polypwatch.room import FrameCounts, Room, State, View
from polypwatch.tracking import Track
from polypwatch.transport import TLS

__all__ = [
    "TLS",
    "AsyncClient",
    "BadInputError",
    "Client",
    "DeadlineError",
    "FrameCounts",
    "OverloadedError",
    "Polyp",
    "PolypWatchError",
    "Rect",
    "Result",
    "Room",
    "ServerError",
    "State",
    "Status",
    "Track",
    "UnreachableError",
    "View",
]
