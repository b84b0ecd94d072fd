"""Analyse a batch of videos and stills into a results folder."""

import itertools
import json
import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path

from polypwatch import BadInputError, Client, Rect
from polypwatch.contract import Array
from polypwatch.live.loop import Answer, Capture, FrameLoop
from polypwatch.live.tracker import HOLD_OFF_MS, STILL_OUTSIDE_S
from polypwatch.wire import blank_request
from polypwatch_app.analysis.folder import Output, ResultsFolder
from polypwatch_app.analysis.inputs import Input
from polypwatch_app.analysis.pipelining import pipelined
from polypwatch_app.media.overlay import draw_markers, obscure
from polypwatch_app.media.reading import VideoFile
from polypwatch_app.media.writing import VideoWriter
from polypwatch_app.reports.procedure import Procedure
from polypwatch_app.reports.writing import report_content, write_report
from polypwatch_serving.files.stills import read_image, write_image
from polypwatch_serving.files.whole import writing
from polypwatch_serving.progress import ProgressBar, console


@dataclass(frozen=True)
class Options:
    force_detect: bool = False
    picture: Rect | None = None
    hold_off_ms: float = HOLD_OFF_MS
    deinterlace: bool = False


def analyze(client: Client, inputs: Sequence[Input], out: Path, options: Options) -> int:
    """Returns how many inputs were unreadable or damaged. Each is named on standard error."""
    model_version = client.send(blank_request()).model_version
    settings = json.dumps({"model_version": model_version} | asdict(options))
    with ResultsFolder(out, inputs, settings) as folder:
        batch = _Batch(client, folder, options)
        if folder.finished:
            console.print(f"skipping {len(folder.finished)} of {len(inputs)}: finished before")
        for source, entry in folder.finished:
            if entry.damage:
                batch.complain(f"{source.path}: {entry.damage}")
        for are_images, group in itertools.groupby(folder.to_do, lambda source: source.is_image):
            if are_images:
                batch.analyze_stills(list(group))
            else:
                for source in group:
                    batch.analyze_video(source)
    return batch.failures


@dataclass
class _Batch:
    client: Client
    folder: ResultsFolder
    options: Options
    failures: int = 0

    def complain(self, problem: object) -> None:
        self.failures += 1
        console.print(f"error: {problem}")

    def analyze_stills(self, stills: Sequence[Input]) -> None:
        def call(still: Input) -> Answer | BadInputError:
            # No later frame makes up for a still that a gate stops, so the detector sees them all.
            loop = FrameLoop(self.client, self.options.picture, always_force=True)
            try:
                image = read_image(still.path)
                return loop.call(_capture(loop, image, 0.0, still))
            except BadInputError as error:
                return error

        with closing(ProgressBar("images", len(stills))) as bar:
            for still, answer in zip(stills, pipelined(call, stills), strict=True):
                if isinstance(answer, BadInputError):
                    self.complain(answer)
                else:
                    self._write_still(still, answer)
                bar.advance()

    def _write_still(self, still: Input, answer: Answer) -> None:
        image = answer.capture.frame
        if answer.capture.screen.problem:
            console.print(f"warning: {still.path}: {answer.capture.screen.problem}")
        if answer.result.outside or answer.result.picture is None:
            obscure(image)
        draw_markers(image, answer.result.polyps)
        with self.folder.output_for(still) as output:
            write_image(output.annotated_copy, image)
            output.add_line(answer)

    def analyze_video(self, source: Input) -> None:
        try:
            with (
                VideoFile(source.path, self.options.deinterlace) as video,
                self.folder.output_for(source) as output,
            ):
                _VideoAnalysis(self.client, self.options, video, output).run()
        except BadInputError as error:
            self.complain(error)
            return
        if output.damage:
            self.complain(f"{source.path}: {output.damage}")


class _VideoAnalysis:
    def __init__(self, client: Client, options: Options, video: VideoFile, output: Output) -> None:
        self._video = video
        self._output = output
        self._path = output.source.path
        self._loop = FrameLoop(
            client, options.picture, options.hold_off_ms, always_force=options.force_detect
        )
        self._procedure = Procedure(self._path.name, source=str(self._path.absolute()))
        self._end_s = 0.0
        self._outside_s = -math.inf

    def run(self) -> None:
        """If it is interrupted, or the server is lost, the results so far are written whole."""
        interruption = None
        with (
            writing(self._output.annotated_copy) as draft,
            VideoWriter(draft, self._video.rate) as writer,
            closing(ProgressBar(self._path.name, self._video.length)) as bar,
        ):
            try:
                for answer in pipelined(self._loop.call, self._captures()):
                    self._take(answer, writer)
                    bar.advance(f"polyps: {self._procedure.polyps}")
            except BaseException as error:
                is_disk_error = isinstance(error, OSError) and error.errno is not None
                if is_disk_error or not self._output.lines:
                    raise
                interruption = error
            if not self._output.lines:
                raise BadInputError(f"{self._path}: {self._video.damage}")

        frames = self._output.lines
        record = self._procedure.record(self._end_s)
        if interruption:
            note = f"the analysis stopped at {self._end_s:.2f} s, after {frames} frames"
            write_report(record, self._output.stem, note)
            console.print(f"{self._path}: {note}; the results so far are kept")
            raise interruption
        page = write_report(record, self._output.stem, self._video.damage)
        console.print(f"{self._path}: {report_content(record)['headline']}")
        console.print(f"wrote {self._output.annotated_copy} and {page}")
        if self._video.damage:
            self._output.damage = f"{self._video.damage}; {frames} frames were analysed"

    def _captures(self) -> Iterator[Capture]:
        for image, time_s in self._video:
            yield _capture(self._loop, image, time_s, self._output.source)

    def _take(self, answer: Answer, writer: VideoWriter) -> None:
        image = answer.capture.frame
        time_s = answer.capture.time_s
        tracks = self._loop.track(answer)
        self._procedure.add(answer, tracks)
        if answer.result.outside:
            self._outside_s = time_s
        # What the gate has not seen may be outside the body too.
        if answer.result.picture is None or time_s - self._outside_s < STILL_OUTSIDE_S:
            obscure(image)
        draw_markers(image, tracks)
        writer.write(image, time_s)
        self._output.add_line(answer, tracks)
        self._end_s = time_s + float(1 / self._video.rate)


def _capture(loop: FrameLoop, image: Array, time_s: float, source: Input) -> Capture:
    try:
        return loop.capture(image, time_s)
    except BadInputError as error:
        raise BadInputError(f"{source.path}: {error}") from None
