"""The thin client of PolypWatch. Research software, not a medical device."""

from polypwatch.client import AsyncClient, Client
from polypwatch.contract import Priority, Status
from polypwatch.errors import (
    BadInputError,
    DeadlineError,
    OverloadedError,
    PolypWatchError,
    ServerError,
    UnreachableError,
)
from polypwatch.live.recording import Recording
from polypwatch.live.room import Room
from polypwatch.live.tracker import Track
from polypwatch.live.view import FrameCounts, Outcome, State, View
from polypwatch.picture.region import Rect
from polypwatch.results import Polyp, Result
from polypwatch.transport import TLS

__version__ = "0.2.0"
__all__ = [
    "TLS",
    "AsyncClient",
    "BadInputError",
    "Client",
    "DeadlineError",
    "FrameCounts",
    "Outcome",
    "OverloadedError",
    "Polyp",
    "PolypWatchError",
    "Priority",
    "Recording",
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
