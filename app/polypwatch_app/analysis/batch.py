"""Analyse a batch of videos and stills into a results folder."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from polypwatch import (
    BadInputError,
    Client,
    DeadlineError,
    OverloadedError,
    ServerError,
    UnreachableError,
)
from polypwatch.wire import blank_request
from polypwatch_app.analysis.folder import ResultsFolder, is_disk_full
from polypwatch_app.analysis.inputs import Input
from polypwatch_app.analysis.options import Options
from polypwatch_app.analysis.pipelining import in_turn
from polypwatch_app.analysis.progress import BatchProgress
from polypwatch_app.analysis.stills import analyze_pages, write_still
from polypwatch_app.analysis.video import VideoAnalysis
from polypwatch_app.media.reading import VideoFile
from polypwatch_serving.progress import console

_SERVER_LOST = (UnreachableError, DeadlineError, OverloadedError)


def analyze(client: Client, inputs: Sequence[Input], out: Path, options: Options) -> int:
    """Returns how many inputs were unreadable or damaged. Each is named on standard error."""
    settings = options.settings(in_turn(lambda: client.send(blank_request())).model_version)
    with ResultsFolder(out, inputs, settings, options.annotate) as folder:
        if folder.finished:
            console.print(f"skipping {len(folder.finished)} of {len(inputs)}: finished before")
        with BatchProgress(folder.to_do) as progress:
            batch = _Batch(client, folder, options, progress)
            batch.run()
    return batch.failures


@dataclass
class _Batch:
    client: Client
    folder: ResultsFolder
    options: Options
    progress: BatchProgress
    failures: int = 0

    def run(self) -> None:
        for source, entry in self.folder.finished:
            if entry.damage:
                self._complain(source, entry.damage)
        for are_images, group in itertools.groupby(self.folder.to_do, lambda each: each.is_image):
            if are_images:
                self._analyze_stills(deque(group))
            else:
                for source in group:
                    self._analyze_video(source)

    def _analyze_stills(self, stills: deque[Input]) -> None:
        """Calls overlap from one file to the next, and start afresh after a file that fails."""
        while stills:
            with closing(analyze_pages(self.client, list(stills), self.options)) as pages:
                failures = self.failures
                while stills and self.failures == failures:
                    still = stills.popleft()
                    with self._attempt(still), self.folder.output_for(still) as output:
                        write_still(itertools.islice(pages, still.pages), output, self.progress)

    def _analyze_video(self, source: Input) -> None:
        with self._attempt(source):
            with (
                VideoFile(source.path, self.options.deinterlace) as video,
                self.folder.output_for(source) as output,
            ):
                VideoAnalysis(self.client, self.options, video, output).run(self.progress)
            if output.damage:
                self._complain(source, output.damage)

    @contextmanager
    def _attempt(self, source: Input) -> Iterator[None]:
        """Whatever one input raises is its own failure. A full disk or a lost server ends all."""
        self.progress.begin(source)
        try:
            yield
        except Exception as error:
            if is_disk_full(error) or isinstance(error, _SERVER_LOST):
                raise
            if isinstance(error, ServerError):
                self.client.send(blank_request())  # which raises if it fails on every frame
            cause = str(error).removeprefix(f"{source.path}: ")
            if not isinstance(error, BadInputError | ServerError):
                cause = f"it could not be analysed ({type(error).__name__}: {cause})"
            self.folder.note_failure(source, cause)
            self._complain(source, cause)

    def _complain(self, source: Input, cause: str) -> None:
        self.failures += 1
        console.print(f"error: {source.path}: {cause}")
