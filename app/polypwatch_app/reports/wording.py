"""Times, shares and kinds of view, in the words that a report and the live page both use."""

import math
from datetime import datetime

from polypwatch_app.media.overlay import in_words
from polypwatch_app.reports.findings import Finding, Review
from polypwatch_app.reports.timeline import ViewKind

GAP_REASONS: dict[ViewKind, str] = {
    "paused": "Assistance was paused",
    "no_answer": "The server gave no answer in time",
    "no_signal": "There was no usable video signal",
    "no_picture": "The screen showed no endoscope picture",
    "frozen": "The picture was frozen",
    "no_assistance": "No frame was analysed",
}


def clock(seconds: float) -> str:
    """A moment of the procedure, as 12:07. It rounds down, as a running clock does."""
    minutes, rest = divmod(_whole(seconds), 60)
    return f"{minutes}:{rest:02}"


def duration(seconds: float) -> str:
    """As 6 min 5 s. It rounds down, so that nothing short of six minutes reads as six."""
    minutes, rest = divmod(_whole(seconds), 60)
    if minutes:
        return f"{minutes} min {rest} s" if rest else f"{minutes} min"
    return f"{rest} s" if rest or not seconds else "under 1 s"


def percent(share: float) -> str:
    return f"{_whole(100 * share)}%"


def date(timestamp: str | None) -> str:
    """As 4 January 2027, 09:30, in the time zone of the room."""
    try:
        moment = datetime.fromisoformat(timestamp or "")
    except ValueError:
        return timestamp or "Undated"
    return f"{moment.day} {moment:%B %Y, %H:%M}"


def title(name: str | None) -> str:
    """A diagnosis or a location, as the start of a line."""
    words = in_words(name)
    return words[:1].upper() + words[1:]


def model_answer(finding: Finding) -> str:
    """As Neoplastic, 93% confidence."""
    if finding.label and finding.confidence:
        return f"{title(finding.label)}, {percent(finding.confidence)} confidence"
    return title(finding.label)


def size_and_location(review: Review) -> str:
    """As 8 mm, sigmoid colon. It is empty if the endoscopist gave neither."""
    size = f"{review.size_mm:g} mm" if review.size_mm else None
    location = in_words(review.location) if review.location else None
    return ", ".join(filter(None, (size, location)))


def _whole(value: float) -> int:
    return math.floor(value + 1e-6)
