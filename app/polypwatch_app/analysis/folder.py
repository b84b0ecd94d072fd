"""The output folder of `analyze`, which keeps earlier results and overwrites only its own."""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from polypwatch import BadInputError, Track
from polypwatch.live.loop import Answer
from polypwatch_app.analysis.inputs import ANNOTATED, Input
from polypwatch_app.analysis.ledger import Entry
from polypwatch_app.analysis.lines import count_lines, drop_lines, frame_line
from polypwatch_app.line_log import LineLog, read_lines
from polypwatch_app.reports.writing import JSON_ENDING, PAGE_ENDING
from polypwatch_serving.files.whole import DRAFT_PATTERN
from polypwatch_serving.progress import console

FRAMES_FILE = "frames.jsonl"
_LEDGER_FILE = ".polypwatch-ledger.jsonl"
_LOCK_FILE = ".polypwatch.lock"


@dataclass
class Output:
    """Where the results of one input go, while it is analysed."""

    source: Input
    name: str
    stem: Path
    _frames: LineLog
    lines: int = 0
    damage: str | None = None

    @property
    def annotated_copy(self) -> Path:
        return Path(f"{self.stem}{_endings(self.source)[0]}")

    def add_line(self, answer: Answer, tracks: Sequence[Track] = ()) -> None:
        self._frames.append(frame_line(self.source.path, self.name, self.lines, answer, tracks))
        self.lines += 1


class ResultsFolder:
    """A context manager that holds the folder against other runs, and sorts out the inputs.

    Args:
        path: The folder.
        inputs: All that the user named.
        settings: The model version and the options. Results count as the same only with these.
    """

    def __init__(self, path: Path, inputs: Sequence[Input], settings: str) -> None:
        self.to_do: list[Input] = []
        self.finished: list[tuple[Input, Entry]] = []
        self._path = path
        self._inputs = inputs
        self._settings = settings
        self._entries: dict[str, Entry] = {}
        """By their output names, in lower case, since some file systems know no difference."""
        self._unfinished: dict[Input, Entry] = {}

    def __enter__(self) -> Self:
        self._path.mkdir(parents=True, exist_ok=True)
        with ExitStack() as resources:
            resources.enter_context(self._locked())
            self._ledger = resources.enter_context(LineLog(self._path / _LEDGER_FILE))
            for line in read_lines(self._ledger.path):
                self._entries[line["output"].lower()] = Entry(**line)
            self._sort_inputs()
            self._frames = resources.enter_context(LineLog(self._path / FRAMES_FILE))
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    @contextmanager
    def output_for(self, source: Input) -> Iterator[Output]:
        """The input counts as finished only if the block ends without an exception."""
        entry = self._unfinished.get(source)
        if entry is None:
            entry = Entry.begun(self._free_name(source), source.path, self._settings)
        entry = replace(entry, lines=None)
        self._note(entry)
        output = Output(source, entry.output, self._path / entry.output, self._frames)
        try:
            yield output
        except BaseException:
            with suppress(OSError):  # the first error is the one to report
                self._note(entry.with_files(self._path, _endings(source)))
            raise
        entry = entry.with_files(self._path, _endings(source))
        self._note(replace(entry, lines=output.lines, damage=output.damage))

    @contextmanager
    def _locked(self) -> Iterator[None]:
        lock = FileLock(self._path / _LOCK_FILE)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            console.print(f"Waiting for another run that writes to {self._path}")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def _sort_inputs(self) -> None:
        """Into those that are finished and those to do, whose partial results are cleared away."""
        frames = self._path / FRAMES_FILE
        _check_frames_file(frames)
        lines = count_lines(frames)
        by_source = defaultdict(list)
        for entry in self._entries.values():
            if entry.settings == self._settings:
                by_source[entry.source].append(entry)

        input_files = {source.path.resolve() for source in self._inputs}
        superseded = set()
        for source in self._inputs:
            # The newest comes last.
            entries = by_source[str(source.path.absolute())][::-1]
            earlier = next((entry for entry in entries if _is_of(entry, source)), None)
            if earlier and self._is_whole(earlier, lines[earlier.output]):
                self.finished.append((source, earlier))
                continue
            self.to_do.append(source)
            if earlier is None:
                continue
            superseded.add(earlier.output)
            for draft in (self._path / earlier.output).parent.glob(DRAFT_PATTERN):
                draft.unlink()
            if self._may_write_again(earlier, source, input_files):
                self._unfinished[source] = earlier
        if any(lines[name] for name in superseded):
            drop_lines(frames, superseded)

    def _is_whole(self, entry: Entry, lines: int) -> bool:
        files = (self._path / f"{entry.output}{ending}" for ending in entry.files)
        return entry.lines == lines and all(file.exists() for file in files)

    def _may_write_again(self, entry: Entry, source: Input, input_files: set[Path]) -> bool:
        for ending in _endings(source):
            path = self._path / f"{entry.output}{ending}"
            is_ours = entry.made(self._path, ending) and path.resolve() not in input_files
            if os.path.lexists(path) and not is_ours:
                return False
        return True

    def _free_name(self, source: Input) -> str:
        def is_free(name: str) -> bool:
            paths = (self._path / f"{name}{ending}" for ending in _endings(source))
            return name.lower() not in self._entries and not any(map(os.path.lexists, paths))

        numbered = (f"{source.name}-{number}" for number in itertools.count(2))
        return next(filter(is_free, itertools.chain([source.name], numbered)))

    def _note(self, entry: Entry) -> None:
        self._ledger.append(vars(entry))
        self._entries[entry.output.lower()] = entry


def _endings(source: Input) -> list[str]:
    """Of the files that an input gives, with its annotated copy first."""
    if not source.is_image:
        return [f"{ANNOTATED}.mp4", JSON_ENDING, PAGE_ENDING]
    is_jpeg = source.path.suffix.lower() in (".jpg", ".jpeg")
    return [f"{ANNOTATED}.jpg" if is_jpeg else f"{ANNOTATED}.png"]


def _is_of(entry: Entry, source: Input) -> bool:
    try:
        return entry.is_of(source.path)
    except OSError:
        return False  # its turn will come, and name the cause


def _check_frames_file(path: Path) -> None:
    with path.open("a+b") as file:
        file.seek(0)
        if file.read(1) not in (b"", b"{"):
            raise BadInputError(f"{path} was not written by PolypWatch: choose another --out")
