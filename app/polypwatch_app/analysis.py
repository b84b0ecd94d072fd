"""`polypwatch analyze`: files in; `frames.jsonl`, annotated copies and reports out."""

import itertools
import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from polypwatch import BadInputError, Client, Polyp, Rect, Result, Track
from polypwatch.contract import Array
from polypwatch.screen import Screen
from polypwatch.tracking import HOLD_OFF_MS, Tracker
from polypwatch.wire import check_picture
from polypwatch_app.answering import Question, answers
from polypwatch_app.inputs import ANNOTATED, Input
from polypwatch_app.overlay import draw_markers
from polypwatch_app.procedure import Procedure
from polypwatch_app.report import write_report
from polypwatch_app.video.reading import VideoFile
from polypwatch_app.video.writing import VideoWriter
from polypwatch_serving.progress import ProgressBar, console
from polypwatch_serving.stills import read_image, write_image

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Options:
    force_detect: bool = False
    picture: Rect | None = None
    hold_off_ms: float = HOLD_OFF_MS
    deinterlace: bool = False


def analyze(client: Client, inputs: Sequence[Input], out: Path, options: Options) -> int:
    """Returns how many inputs were unreadable or damaged. Each is named on standard error."""
    out.mkdir(parents=True, exist_ok=True)
    with (out / "frames.jsonl").open("w", buffering=1) as lines:
        run = _Run(client, lines, options)
        for are_images, group in itertools.groupby(inputs, lambda each: each.is_image):
            if are_images:
                run.images(list(group))
                continue
            for video in group:
                try:
                    run.video(video)
                except BadInputError as error:
                    run.complain(error)
    return run.failures


@dataclass
class _Run:
    client: Client
    lines: TextIO
    options: Options
    failures: int = 0

    def complain(self, problem: object) -> None:
        self.failures += 1
        console.print(f"error: {problem}")

    def images(self, inputs: Sequence[Input]) -> None:
        def questions() -> Iterator[Question[Input]]:
            for each in inputs:
                try:
                    image = read_image(each.path)
                    self._check_picture(image, each)
                except BadInputError as error:
                    self.complain(error)
                    continue
                look = Screen(self.options.picture).look(image)
                yield Question(each, image, look, self.options.force_detect)

        with closing(ProgressBar("images", len(inputs))) as bar:
            for question, result in answers(self.client, questions()):
                each = question.tag
                self._write_line(each, 0, 0.0, question, result, ())
                draw_markers(question.image, result.polyps)
                ending = ".jpg" if each.path.suffix.lower() in (".jpg", ".jpeg") else ".png"
                each.stem.parent.mkdir(parents=True, exist_ok=True)
                write_image(Path(f"{each.stem}{ANNOTATED}{ending}"), question.image)
                bar.advance()

    def video(self, each: Input) -> None:
        screen, tracker = Screen(self.options.picture), Tracker(self.options.hold_off_ms)
        procedure, copy = Procedure(each.path.name), Path(f"{each.stem}{ANNOTATED}.mp4")

        def questions() -> Iterator[Question[float]]:
            for image, time_s in video:
                self._check_picture(image, each)
                force = self.options.force_detect or tracker.force_detect(time_s)
                yield Question(time_s, image, screen.look(image), force)

        frames, end_s = 0, 0.0
        with (
            VideoFile(each.path, self.options.deinterlace) as video,
            VideoWriter(copy, video.rate) as writer,
            closing(ProgressBar(each.path.name, video.length)) as bar,
        ):
            try:
                for question, result in answers(self.client, questions()):
                    time_s = question.tag
                    tracker.update(result, time_s, question.look.frozen)
                    tracks = tracker.tracks(time_s)
                    procedure.add(question.image, time_s, result, tracks)
                    draw_markers(question.image, tracks)
                    writer.write(question.image, time_s)
                    self._write_line(each, frames, time_s, question, result, tracks)
                    frames, end_s = frames + 1, time_s + 1 / video.rate
                    bar.advance(f"polyps: {procedure.polyps}")
            except BaseException:
                if frames:
                    stopped = f"the analysis stopped at {end_s:.2f} s, after {frames} frames"
                    write_report(procedure.summary(end_s, stopped), each.stem)
                    console.print(f"{each.path}: {stopped}; the results so far are kept")
                raise
        if frames:
            page = write_report(procedure.summary(end_s, video.damage), each.stem)
            console.print(f"wrote {copy} and {page}")
        if video.damage:
            self.complain(f"{each.path}: {video.damage}; {frames} frames were analysed")

    def _check_picture(self, image: Array, each: Input) -> None:
        try:
            if self.options.picture:
                check_picture(self.options.picture, image)
        except BadInputError as error:
            raise BadInputError(f"{each.path}: {error}") from None

    def _write_line(
        self,
        each: Input,
        frame: int,
        time_s: float,
        question: Question[Any],
        result: Result,
        tracks: Sequence[Track],
    ) -> None:
        line = {
            "source": each.path.as_posix(),
            "frame": frame,
            "time_s": round(time_s, 4),
            "status": result.status,
            "polyps": [_describe(p) | {"entropy": round(p.entropy, 4)} for p in result.polyps],
            "tracks": [{"id": track.id} | _describe(track) for track in tracks],
            "gate": result.gate,
            "forced": question.force_detect,
            "frozen": question.look.frozen,
            "picture": result.picture,
            "model_version": result.model_version,
            "format_version": FORMAT_VERSION,
        }
        self.lines.write(json.dumps(line) + "\n")


def _describe(found: Polyp | Track) -> dict[str, Any]:
    return {
        "xyxy": [round(value, 1) for value in found.xyxy],
        "score": round(found.score, 4),
        "label": found.label,
        "confidence": found.confidence and round(found.confidence, 4),
    }
