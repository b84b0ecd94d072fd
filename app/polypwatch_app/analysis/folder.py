"""The output folder of `analyze`, which keeps earlier results and overwrites only its own."""

import errno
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
from polypwatch_app.analysis.ledger import LEDGER_FILE, Entry, read_entries
from polypwatch_app.analysis.lines import count_lines, drop_lines, frame_line
from polypwatch_app.line_log import LineLog
from polypwatch_app.reports.writing import JSON_ENDING, PAGE_ENDING
from polypwatch_serving.files.stills import JPEG_SUFFIXES, naming
from polypwatch_serving.files.whole import DRAFT_PATTERN
from polypwatch_serving.progress import console

FRAMES_FILE = "frames.jsonl"
_LOCK_FILE = ".polypwatch.lock"


@dataclass
class Output:
    """Where the results of one input go, while it is analysed."""

    source: Input
    name: str
    stem: Path
    annotated_copy: Path | None
    earlier_report: Path | None
    """That of the same analysis, if it was kept because it had been changed, as by a review."""
    _frames: LineLog
    lines: int = 0
    damage: str | None = None

    def add_line(self, answer: Answer, tracks: Sequence[Track] = ()) -> None:
        self._frames.append(frame_line(self.source.path, self.name, self.lines, answer, tracks))
        self.lines += 1


class ResultsFolder:
    """A context manager that holds the folder against other runs, and sorts out the inputs.

    Args:
        path: The folder.
        inputs: All that the user named.
        settings: The model version and the options. Results count as the same only with these.
        annotate: Each input gets an annotated copy.
    """

    def __init__(self, path: Path, inputs: Sequence[Input], settings: str, annotate: bool) -> None:
        self.to_do: list[Input] = []
        self.finished: list[tuple[Input, Entry]] = []
        self._path = path
        self._inputs = inputs
        self._settings = settings
        self._annotate = annotate
        self._entries: dict[str, Entry] = {}
        self._unfinished: dict[Input, str] = {}
        """The output name of each input that has been begun."""
        self._kept: dict[Input, Path] = {}

    def __enter__(self) -> Self:
        self._path.mkdir(parents=True, exist_ok=True)
        with ExitStack() as resources:
            resources.enter_context(locked(self._path))
            self._ledger = resources.enter_context(LineLog(self._path / LEDGER_FILE))
            self._entries = read_entries(self._path)
            self._sort_inputs()
            self._frames = resources.enter_context(LineLog(self._path / FRAMES_FILE))
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    @contextmanager
    def output_for(self, source: Input) -> Iterator[Output]:
        """The input counts as finished only if the block ends without an exception."""
        entry = self._begin(source)
        stem = self._path / entry.output
        copy = Path(f"{stem}{_copy_ending(source)}") if self._annotate else None
        output = Output(source, entry.output, stem, copy, self._kept.get(source), self._frames)
        try:
            yield output
        except BaseException:
            with suppress(OSError):  # the first error is the one to report
                self._note(entry.with_files(self._path, self._endings(source)))
            raise
        entry = entry.with_files(self._path, self._endings(source))
        self._note(replace(entry, lines=output.lines, damage=output.damage))

    def note_failure(self, source: Input, cause: str) -> None:
        """So that the study lists the input too. The next run tries it again."""
        name = self._unfinished.get(source) or self._free_name(source)
        unread = Entry(name, str(source.path.absolute()), [], "", self._settings)
        self._note(replace(self._entries.get(name.lower(), unread), lines=None, damage=cause))

    def _begin(self, source: Input) -> Entry:
        name = self._unfinished.get(source) or self._free_name(source)
        with naming(source.path):
            entry = Entry.begun(name, source.path, self._settings)
        if source in self._unfinished:  # its earlier files stay ours, even if this run is killed
            entry = replace(entry, files=self._entries[name.lower()].files)
        self._unfinished[source] = name
        self._note(entry)
        return entry

    def _sort_inputs(self) -> None:
        """Into those that are finished and those to do, whose partial results are cleared away."""
        frames = self._path / FRAMES_FILE
        _check_frames_file(frames)
        lines = count_lines(frames)
        by_source = defaultdict(list)
        for entry in self._entries.values():
            by_source[entry.source].append(entry)

        input_files = {source.path.resolve() for source in self._inputs}
        superseded = set()
        for source in self._inputs:
            newest_first = by_source[str(source.path.absolute())][::-1]
            earlier = next((entry for entry in newest_first if self._is_of(entry, source)), None)
            if earlier and self._is_whole(earlier, source, lines[earlier.output]):
                self.finished.append((source, earlier))
                if earlier is not newest_first[0]:
                    self._note(earlier)  # the study shows the results that were asked for last
                continue
            self.to_do.append(source)
            if earlier is None:
                continue
            superseded.add(earlier.output)
            for draft in (self._path / earlier.output).parent.glob(DRAFT_PATTERN):
                draft.unlink()
            if self._may_write_again(earlier, source, input_files):
                self._unfinished[source] = earlier.output
                self._drop_partial_copy(earlier, source)
            else:
                self._kept[source] = self._path / f"{earlier.output}{JSON_ENDING}"
        if any(lines[name] for name in superseded):
            drop_lines(frames, superseded)

    def _is_of(self, entry: Entry, source: Input) -> bool:
        if entry.settings != self._settings:
            return False
        if entry.has_failed and not entry.files:
            return True  # a file that was mended takes the place of the one that failed
        try:
            return entry.is_of(source.path)
        except OSError:
            return False  # its turn will come, and name the cause

    def _is_whole(self, entry: Entry, source: Input, lines: int) -> bool:
        def is_there(ending: str) -> bool:
            return ending in entry.files and (self._path / f"{entry.output}{ending}").exists()

        has_every_page = source.pages in (None, lines)
        return entry.lines == lines and has_every_page and all(map(is_there, self._endings(source)))

    def _may_write_again(self, entry: Entry, source: Input, input_files: set[Path]) -> bool:
        for ending in self._endings(source):
            path = self._path / f"{entry.output}{ending}"
            is_ours = entry.made(self._path, ending) and path.resolve() not in input_files
            if os.path.lexists(path) and not is_ours:
                return False
        return True

    def _drop_partial_copy(self, entry: Entry, source: Input) -> None:
        """If this run writes no copy, a later one must not take the old one for whole."""
        if entry.lines is None and entry.made(self._path, _copy_ending(source)):
            (self._path / f"{entry.output}{_copy_ending(source)}").unlink()

    def _free_name(self, source: Input) -> str:
        def is_free(name: str) -> bool:
            paths = (self._path / f"{name}{ending}" for ending in self._endings(source))
            return name.lower() not in self._entries and not any(map(os.path.lexists, paths))

        numbered = (f"{source.name}-{number}" for number in itertools.count(2))
        return next(filter(is_free, itertools.chain([source.name], numbered)))

    def _endings(self, source: Input) -> list[str]:
        """Of the files that an input gives."""
        reports = [] if source.is_image else [JSON_ENDING, PAGE_ENDING]
        return [_copy_ending(source), *reports] if self._annotate else reports

    def _note(self, entry: Entry) -> None:
        self._ledger.append(vars(entry))
        self._entries[entry.output.lower()] = entry


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a results folder against other runs."""
    lock = FileLock(folder / _LOCK_FILE)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        console.print(f"Waiting for another run that writes to {folder}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def is_disk_full(error: BaseException) -> bool:
    """Whether nothing more can be written, whichever input is next."""
    numbers = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
    return getattr(error, "errno", None) in numbers


def _copy_ending(source: Input) -> str:
    if source.pages is None:
        return f"{ANNOTATED}.mp4"
    if source.pages > 1:
        return f"{ANNOTATED}.tif"
    return f"{ANNOTATED}.jpg" if source.path.suffix.lower() in JPEG_SUFFIXES else f"{ANNOTATED}.png"


def _check_frames_file(path: Path) -> None:
    with path.open("a+b") as file:
        file.seek(0)
        if file.read(1) not in (b"", b"{"):
            raise BadInputError(f"{path} was not written by PolypWatch: choose another --out")
