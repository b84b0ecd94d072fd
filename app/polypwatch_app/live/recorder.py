"""Record a room's procedures, so that none is lost however the process ends."""

import logging
import re
import threading
import time
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from polypwatch import BadInputError, Outcome
from polypwatch_app.reports.journal import Journal, recover_reports
from polypwatch_app.reports.procedure import Procedure
from polypwatch_app.reports.writing import write_report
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


@dataclass(frozen=True)
class _Recording:
    procedure: Procedure
    journal: Journal
    stem: Path
    start_s: float


class Recorder:
    """Takes a room's outcomes. A thread of its own writes the journal, so no frame waits for it."""

    def __init__(self, room_name: str, reports: Path) -> None:
        self.last_report: Path | None = None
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
    def is_recording(self) -> bool:
        return self._recording is not None

    def start(self) -> None:
        """Raises `OSError` if the journal cannot be made."""
        with self._files_lock:
            if self._recording is not None:
                return
            start_s = time.monotonic()
            now = datetime.now().astimezone()
            name = re.sub(r"\W+", "-", self._room_name)[:50]
            stem = self._reports / f"{now:%Y-%m-%d_%H-%M-%S_%f}_{name}"
            procedure = Procedure(self._room_name, start_s, now.isoformat(" ", "seconds"))
            journal = Journal(stem, procedure.record(start_s))
            self._recording = _Recording(procedure, journal, stem, start_s)
            logger.info("%s: a procedure has started", self._room_name)

    def add(self, outcome: Outcome) -> None:
        recording = self._recording
        if recording is None or outcome.kind != "analysed" or outcome.answer is None:
            return
        if outcome.captured_s >= recording.start_s:
            with self._procedure_lock:
                recording.procedure.add(outcome.answer, outcome.tracks)

    def pause(self) -> None:
        recording = self._recording
        if recording is not None:
            with self._procedure_lock:
                recording.procedure.explain_silence(time.monotonic(), "paused")

    def end(self, note: str | None = None) -> None:
        """If the report cannot be written, it raises, and the procedure goes on."""
        with self._files_lock:
            recording = self._recording
            if recording is None:
                return
            with self._procedure_lock:
                record = recording.procedure.record(time.monotonic())
            self.last_report = write_report(record, recording.stem, note)
            self._recording = None
            self.problem = None
            recording.journal.discard()
            logger.info("%s: wrote %s", self._room_name, self.last_report)

    def status(self) -> dict[str, Any] | None:
        recording = self._recording
        if recording is None:
            return None
        elapsed_s = time.monotonic() - recording.start_s
        return {"elapsed_s": elapsed_s, "polyps": recording.procedure.polyps}

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        self.end("PolypWatch was stopped before the procedure was ended")

    def _keep_journal(self) -> None:
        while not self._closed.wait(_JOURNAL_INTERVAL_S):
            with self._files_lock:
                if self._recording is not None:
                    self._write_journal(self._recording)

    def _write_journal(self, recording: _Recording) -> None:
        with self._procedure_lock:
            record = recording.procedure.record(time.monotonic())
        try:
            recording.journal.write(record)
        except OSError as error:
            problem = f"the procedure cannot be saved: {error.strerror}"
            if problem != self.problem:
                logger.error("%s: %s", self._room_name, problem)
            self.problem = problem
        else:
            self.problem = None
