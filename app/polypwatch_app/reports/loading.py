"""Read a stored report, of any release."""

import re
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Any

from polypwatch_app.reports.report import DERIVED_KEYS, FORMAT_VERSION, Report
from polypwatch_app.reports.writing import timestamp
from polypwatch_serving.files.records import load_versioned


def load_report(path: str | PathLike[str]) -> Report:
    """Read a `NAME.report.json`.

    Raises:
        BadInputError: The file is missing or damaged, or is of a later format.

    Example:
        >>> print(load_report("results/colon.report.json").headline)
    """
    file = Path(path)
    stored = load_versioned(Report, file, FORMAT_VERSION)
    facts = {key: value for key, value in stored if key not in DERIVED_KEYS}
    facts |= _frame_counts(stored)
    if stored.written_at is None:
        facts["written_at"] = timestamp(datetime.fromtimestamp(file.stat().st_mtime))
    return Report(**facts)


def _frame_counts(stored: Report) -> dict[str, Any]:
    """Release 0.2.0 stored them only in the headline that they had made inconclusive."""
    headline = str((stored.model_extra or {}).get("headline"))
    counts = re.search(r"(\d+) of (\d+) frames had a box", headline)
    if stored.frames or counts is None:
        return {}
    return {"frames_with_a_box": int(counts[1]), "frames": int(counts[2])}
