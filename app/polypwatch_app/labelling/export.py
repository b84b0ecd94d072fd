"""Export the chosen frames of a results folder, with the model's boxes, for a labelling tool."""

import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from polypwatch import BadInputError
from polypwatch_app.analysis.folder import FRAMES_FILE
from polypwatch_app.analysis.ledger import Entry
from polypwatch_app.analysis.lines import find_lines, read_lines_at
from polypwatch_app.analysis.options import Options
from polypwatch_app.labelling.candidates import Quotas, ShortList, short_lists
from polypwatch_app.labelling.choosing import Chosen, choose
from polypwatch_app.labelling.layouts import LAYOUTS, Labelled
from polypwatch_app.study.tables import csv_table
from polypwatch_app.study.videos import Video, read_videos
from polypwatch_serving.files.folders import walk
from polypwatch_serving.files.stills import naming
from polypwatch_serving.files.whole import replacing
from polypwatch_serving.progress import ProgressBar, console
from polypwatch_training.data.names import VideoFrame

ARCHIVE = "cvat.zip"
TABLE = "frames.csv"
_COLUMNS = ("file", "patient", "video", "frame", "time_s", "reason")


@dataclass
class Exported:
    frames: Counter[str] = field(default_factory=Counter)
    """How many came from each video."""
    failures: int = 0


def export_frames(results: Path, out: Path, kind: str, quotas: Quotas) -> Exported:
    """`out` appears whole or not at all. A video that cannot be read is named, and left out."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise BadInputError(f"{out} is not an empty folder, and may hold corrections")
    if not (results / FRAMES_FILE).is_file():
        raise BadInputError(
            f"{results} has no {FRAMES_FILE}: give the --out of `polypwatch analyze`"
        )
    layout = LAYOUTS[kind]
    exported = Exported()
    images = []
    with replacing(out) as draft:
        (draft / layout.images).mkdir(parents=True)
        with csv_table(draft / TABLE, _COLUMNS) as add_row:
            for video, taken, chosen in _chosen_frames(results, quotas, exported):
                name = f"{taken.stem}.jpg"
                (draft / layout.images / name).write_bytes(chosen.cut.jpeg)
                images.append(Labelled(name, *chosen.cut.rect[2:], chosen.boxes))
                why = chosen.candidate
                add_row((name, taken.video, video.name, why.frame, why.time_s, why.reason))
                exported.frames[video.name] += 1
        if not images:
            raise BadInputError(f"{results} has no video with a frame to export")
        layout.write_labels(draft, images)
        _pack(draft)
    return exported


def _chosen_frames(
    results: Path, quotas: Quotas, exported: Exported
) -> Iterator[tuple[Video, VideoFrame, Chosen]]:
    starts = find_lines(results / FRAMES_FILE)
    done = set()  # a file that was analysed under two names is one video
    with closing(ProgressBar("videos", sum(1 for _ in read_videos(results)))) as bar:
        for video in read_videos(results):
            entry = video.entry
            is_analysed = video.output in starts
            if entry and video.report and is_analysed and entry.source_digest not in done:
                lines = read_lines_at(results / FRAMES_FILE, starts[video.output])
                try:
                    for chosen in _choose_from(entry, short_lists(lines, video.report, quotas)):
                        taken = VideoFrame.of(entry.source_digest, chosen.candidate.frame)
                        yield video, taken, chosen
                    done.add(entry.source_digest)
                except BadInputError as error:
                    exported.failures += 1
                    console.print(f"error: {error}")
            bar.advance()


def _choose_from(entry: Entry, wanted: list[ShortList]) -> list[Chosen]:
    source = Path(entry.source)
    with naming(source):
        if not entry.is_of(source):
            raise BadInputError("it has changed since it was analysed")
    return choose(source, Options.of(entry.settings), wanted)


def _pack(folder: Path) -> None:
    """CVAT takes an archive. The table stays out of it, since it has the videos' names."""
    files = [file for file in walk(folder) if file.name != TABLE]
    with zipfile.ZipFile(folder / ARCHIVE, "w") as archive:
        for file in files:
            archive.write(file, file.relative_to(folder))
