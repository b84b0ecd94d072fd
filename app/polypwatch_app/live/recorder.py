"""Record a room's procedures, so that none is lost however the process ends."""

import logging
import re
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from polypwatch import BadInputError, Outcome, Track
from polypwatch_app.media.overlay import DISMISSED
from polypwatch_app.reports import Procedure, Report, write_report
from polypwatch_app.reports.findings import Lesion, group_lesions
from polypwatch_app.reports.journal import Journal, recover_reports
from polypwatch_app.reports.timeline import Cause
from polypwatch_app.reports.writing import timestamp
from polypwatch_serving.files.whole import write_text

_JOURNAL_INTERVAL_S = 0.5

logger = logging.getLogger(__name__)


def prepare_folder(reports: Path) -> None:
    """Make sure that reports can be written, and recover what an earlier run left behind."""
    try:
        trial = reports / f".trial-{time.time_ns()}"
        write_text(trial, "PolypWatch checks that it can write here.")
        trial.unlink()
        recover_reports(reports)
    except OSError as error:
        raise BadInputError(
            f"cannot write reports to {reports}: {error.strerror}. Choose another with --out"
        ) from None


class Progress(NamedTuple):
    """A procedure that is under way."""

    stem: Path
    elapsed_s: float
    report: Report
    """As it was at most half a second ago."""


@dataclass
class _Recording:
    procedure: Procedure
    journal: Journal
    stem: Path
    start_s: float
    report: Report
    lesions: Mapping[int, Lesion]
    """By the id of each of their findings."""


class Recorder:
    """Takes a room's outcomes. A thread of its own writes the journal, so no frame waits for it."""

    def __init__(self, room_name: str, reports: Path) -> None:
        self.last_stem: Path | None = None
        """Of the report that it wrote last."""
        self.problem: str | None = None
        """Why the journal cannot be written."""
        self._room_name = room_name
        self._reports = reports
        self._recording: _Recording | None = None
        self._procedure_lock = threading.Lock()  # never held while the disk is waited for
        self._files_lock = threading.Lock()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._keep_journal, daemon=True)
        self._thread.start()

    @property
    def stem(self) -> Path | None:
        """Where the report will be written, while a procedure is under way."""
        recording = self._recording
        return recording.stem if recording else None

    def start(self, case: str | None) -> None:
        """Raises `OSError` if the journal cannot be made."""
        with self._files_lock:
            start_s = time.monotonic()
            now = datetime.now()
            name = re.sub(r"\W+", "-", self._room_name)[:50]
            stem = self._reports / f"{now:%Y-%m-%d_%H-%M-%S_%f}_{name}"
            procedure = Procedure(self._room_name, start_s, timestamp(now))
            procedure.describe({"case": case}, start_s)
            report = procedure.record(start_s)
            journal = Journal(stem, report)
            self._recording = _Recording(procedure, journal, stem, start_s, report, lesions={})
            logger.info("%s: a procedure has started", self._room_name)

    def add(self, outcome: Outcome) -> None:
        recording = self._recording
        if recording is not None:
            with self._procedure_lock:
                recording.procedure.add_outcome(outcome)

    def explain_silence(self, cause: Cause) -> None:
        """If no answers are coming, this is why."""
        recording = self._recording
        if recording is not None:
            with self._procedure_lock:
                recording.procedure.explain_silence(time.monotonic(), cause)

    def edit(self, stem: Path, finding: int | None, changes: Mapping[str, Any]) -> Report | None:
        """Change a finding's review, or else the details. None if `stem` is not under way here."""
        if self.stem != stem:
            return None
        with self._files_lock:  # so that it is either in the report, or comes after its writing
            recording = self._recording
            if recording is None or recording.stem != stem:
                return None
            with self._procedure_lock:
                if finding is None:
                    recording.procedure.describe(changes, time.monotonic())
                else:
                    recording.procedure.review(finding, changes)
            self._write_journal(recording)
            return recording.report

    def end(self, note: str | None = None) -> None:
        """If the report cannot be written, it raises, and the procedure goes on."""
        with self._files_lock:
            recording = self._recording
            if recording is None:
                return
            page = write_report(self._refresh(recording), recording.stem, note)
            self.last_stem = recording.stem
            self._recording = None
            self.problem = None
            recording.journal.discard()
            logger.info("%s: wrote %s", self._room_name, page)

    def progress(self) -> Progress | None:
        recording = self._recording
        if recording is None:
            return None
        elapsed_s = time.monotonic() - recording.start_s
        if elapsed_s - recording.report.duration_s > 2 * _JOURNAL_INTERVAL_S:
            self._refresh(recording)  # a slow disk holds up the journal, and must not stop the page
        return Progress(recording.stem, elapsed_s, recording.report)

    def as_reviewed(self, tracks: Sequence[Track]) -> list[Track]:
        """The markers with the endoscopist's numbers and diagnoses. None is ever hidden."""
        recording = self._recording
        lesions = recording.lesions if recording else {}
        return [_as_reviewed(track, lesions.get(track.id)) for track in tracks]

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        self.end("PolypWatch was stopped before the procedure was ended")

    def _refresh(self, recording: _Recording) -> Report:
        with self._procedure_lock:
            report = recording.procedure.record(time.monotonic())
            recording.report = report
            recording.lesions = {
                finding.id: lesion
                for lesion in group_lesions(report.polyps)
                for finding in lesion.findings
            }
        return report

    def _keep_journal(self) -> None:
        # It keeps to the beat, so that the page's withdrawal clock ticks evenly.
        while not self._closed.wait(-time.monotonic() % _JOURNAL_INTERVAL_S):
            with self._files_lock:
                if self._recording is not None:
                    self._write_journal(self._recording)

    def _write_journal(self, recording: _Recording) -> None:
        try:
            recording.journal.write(self._refresh(recording))
        except OSError as error:
            problem = f"the procedure cannot be saved: {error.strerror}"
            if problem != self.problem:
                logger.error("%s: %s", self._room_name, problem)
            self.problem = problem
        else:
            self.problem = None


def _as_reviewed(track: Track, lesion: Lesion | None) -> Track:
    if lesion is None:
        return track
    own_label = DISMISSED if lesion.is_dismissed else lesion.review.diagnosis
    if own_label is None:
        return replace(track, id=lesion.id)
    return replace(track, id=lesion.id, label=own_label, confidence=None)
