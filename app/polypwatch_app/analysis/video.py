"""Analyse one video: its lines, its report and its annotated copy."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from polypwatch import BadInputError, Client, Track
from polypwatch.contract import Array
from polypwatch.live.loop import Answer, Capture, FrameLoop
from polypwatch.live.tracker import STILL_OUTSIDE_S
from polypwatch_app.analysis.folder import Output, is_disk_full
from polypwatch_app.analysis.options import Options
from polypwatch_app.analysis.pipelining import pipelined, read_ahead, write_behind
from polypwatch_app.analysis.progress import BatchProgress
from polypwatch_app.media.overlay import draw_markers, obscure
from polypwatch_app.media.reading import VideoFile
from polypwatch_app.media.writing import VideoWriter
from polypwatch_app.reports import Procedure, Report, load_report, write_report
from polypwatch_serving.files.stills import naming
from polypwatch_serving.files.whole import writing
from polypwatch_serving.progress import console


class _Marked(NamedTuple):
    """A frame for the annotated copy."""

    capture: Capture
    tracks: Sequence[Track]
    may_be_outside: bool


class VideoAnalysis:
    def __init__(self, client: Client, options: Options, video: VideoFile, output: Output) -> None:
        self._video = video
        self._output = output
        self._path = output.source.path
        self._loop = FrameLoop(
            client, options.picture, options.hold_off_ms, always_force=options.force_detect
        )
        self._procedure = Procedure(self._path.name, source=str(self._path.absolute()))
        self._time_s = -math.inf
        self._end_s = 0.0
        self._outside_s = -math.inf

    def run(self, progress: BatchProgress) -> None:
        """If it is interrupted, or the server is lost, the results so far are written whole."""
        interruption = None
        with self._annotated_copy() as add_to_copy:
            try:
                with (
                    closing(read_ahead(self._video)) as frames,
                    closing(
                        pipelined(self._loop.call, (self._capture(*f) for f in frames))
                    ) as said,
                ):
                    for answer in said:
                        add_to_copy(self._take(answer))
                        progress.advance(f"polyps: {self._procedure.polyps}")
            except BaseException as error:
                if is_disk_full(error) or not self._output.lines:
                    raise
                interruption = error
            if not self._output.lines:
                raise BadInputError(f"{self._path}: {self._video.damage}")

        count = self._output.lines
        record = _with_review(self._procedure.record(self._end_s), self._output.earlier_report)
        if interruption:
            note = f"the analysis stopped at {self._end_s:.2f} s, after {count} frames"
            write_report(record, self._output.stem, note)
            console.print(f"{self._path}: {note}; the results so far are kept")
            raise interruption
        page = write_report(record, self._output.stem, self._video.damage)
        console.print(f"{self._path}: {record.headline}")
        copy = self._output.annotated_copy
        console.print(f"wrote {copy} and {page}" if copy else f"wrote {page}")
        if self._video.damage:
            self._output.damage = f"{self._video.damage}; {count} frames were analysed"

    def _capture(self, image: Array, time_s: float) -> Capture:
        with naming(self._path):
            return self._loop.capture(image, time_s)

    def _take(self, answer: Answer) -> _Marked:
        tracks = self._loop.track(answer)
        self._procedure.add(answer, tracks)
        self._output.add_line(answer, tracks)

        time_s = answer.capture.time_s
        # One long pause lowers the average rate, so the frame before may tell better.
        self._end_s = time_s + min(float(1 / self._video.rate), time_s - self._time_s)
        self._time_s = time_s
        if answer.result.outside:
            self._outside_s = time_s
        # What the gate has not seen may be outside the body too.
        is_unseen = answer.result.picture is None
        was_outside = time_s - self._outside_s < STILL_OUTSIDE_S
        return _Marked(answer.capture, tracks, may_be_outside=is_unseen or was_outside)

    @contextmanager
    def _annotated_copy(self) -> Iterator[Callable[[_Marked], None]]:
        """Yield the function that takes each frame. Drawing and encoding have a thread."""

        def annotate(marked: _Marked) -> None:
            image = marked.capture.frame
            if marked.may_be_outside:
                obscure(image)
            draw_markers(image, marked.tracks)
            writer.write(image, marked.capture.time_s, self._video.pixel_aspect(image))

        if self._output.annotated_copy is None:
            yield lambda _: None
            return
        with (
            writing(self._output.annotated_copy) as draft,
            VideoWriter(draft, self._video.rate, preset="ultrafast") as writer,
            write_behind(annotate) as hand_over,
        ):
            yield hand_over


def _with_review(report: Report, earlier_file: Path | None) -> Report:
    """The report with the review of an earlier one, if that has the very same findings."""
    if earlier_file is None or not earlier_file.exists():
        return report
    try:
        earlier = load_report(earlier_file)
    except BadInputError:
        return report
    if _alerts(earlier) != _alerts(report):
        console.print(f"warning: {earlier_file} has other findings, so its review stays there")
        return report
    return report.replace(polyps=earlier.polyps, case=earlier.case, caecum_s=earlier.caecum_s)


def _alerts(report: Report) -> list[tuple[int, float]]:
    return [(finding.id, finding.alert_s) for finding in report.polyps]
