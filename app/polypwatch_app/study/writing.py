"""Write a study's tables and its index page, from the reports as they are now."""

import base64
import hashlib
import itertools
import json
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

import cv2
import numpy as np

from polypwatch.imaging import bound
from polypwatch_app.media.overlay import STYLES, in_words, style_of
from polypwatch_app.pages import templates
from polypwatch_app.reports import wording
from polypwatch_app.study.rows import PolypRow, VideoRow, polyp_rows, video_row
from polypwatch_app.study.tables import Workbook, csv_table
from polypwatch_app.study.videos import Video, read_videos
from polypwatch_serving.files.whole import write_text, writing
from polypwatch_serving.progress import console

FILES = ("index.html", "videos.csv", "polyps.csv", "study.xlsx")
_DIGESTS_FILE = ".polypwatch-study.json"
_THUMBNAIL_SIDE = 160
_THUMBNAIL_QUALITY = 70


@dataclass
class _Totals:
    statuses: Counter[str] = field(default_factory=Counter)
    diagnoses: Counter[str | None] = field(default_factory=Counter)
    with_polyps: int = 0
    dismissed: int = 0
    duration_s: float = 0.0

    def add(self, video: Video) -> None:
        self.statuses[video.status] += 1
        if video.report:
            self.diagnoses.update(lesion.diagnosis for lesion in video.report.lesions)
            self.with_polyps += bool(video.report.lesions)
            self.dismissed += len(video.report.dismissed)
            self.duration_s += video.report.duration_s


def write_study(folder: Path) -> list[Path]:
    """Returns the files, with the page first. A folder without videos gets none."""
    if next(read_videos(folder), None) is None:
        return []
    with _own_files(folder) as paths:
        page, *tables = paths
        totals = _write_tables(folder, *tables)
        html = templates.get_template("study.html").generate(
            name=folder.resolve().name,
            videos=read_videos(folder),
            totals=totals,
            tables=[table.name for table in tables],
            link=lambda name: quote(os.fsencode(name)),
            thumbnail=_thumbnail,
            words=wording,
            in_words=in_words,
            style_of=style_of,
            styles=STYLES,
        )
        with writing(page) as draft, draft.open("w", encoding="utf-8", errors="replace") as file:
            file.writelines(html)
    return paths


def _write_tables(folder: Path, videos_csv: Path, polyps_csv: Path, xlsx: Path) -> _Totals:
    totals = _Totals()
    with (
        writing(videos_csv) as videos_draft,
        writing(polyps_csv) as polyps_draft,
        writing(xlsx) as xlsx_draft,
        csv_table(videos_draft, VideoRow._fields) as add_video,
        csv_table(polyps_draft, PolypRow._fields) as add_polyp,
        Workbook(xlsx_draft) as book,
    ):
        add_video_to_sheet = book.sheet("videos", VideoRow._fields)
        add_polyp_to_sheet = book.sheet("polyps", PolypRow._fields)
        for video in read_videos(folder):
            totals.add(video)
            row = video_row(video)
            add_video(row)
            add_video_to_sheet(row)
            for polyp in polyp_rows(video):
                add_polyp(polyp)
                add_polyp_to_sheet(polyp)
    return totals


@contextmanager
def _own_files(folder: Path) -> Iterator[list[Path]]:
    """Yield a path for each of `FILES` that is free, or holds just what we wrote there last.

    A researcher may well add a column to a table, and save it.
    """
    digests: dict[str, str] = {}
    with suppress(OSError, ValueError):
        digests = json.loads((folder / _DIGESTS_FILE).read_bytes())

    def may_be_written(path: Path) -> bool:
        return not os.path.lexists(path) or digests.get(path.name, "") == _digest(path)

    paths = []
    for usual in (folder / name for name in FILES):
        numbered = (usual.with_stem(f"{usual.stem}-{number}") for number in itertools.count(2))
        paths.append(next(filter(may_be_written, itertools.chain([usual], numbered))))
        if paths[-1] != usual:
            console.print(f"{usual} is not as PolypWatch wrote it, so it is kept")
    try:
        yield paths
    finally:
        digests |= {path.name: _digest(path) or "" for path in paths}
        write_text(folder / _DIGESTS_FILE, json.dumps(digests))


def _digest(path: Path) -> str | None:
    if not path.is_file() or path.is_symlink():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _thumbnail(picture: str) -> str:
    """A smaller copy of a finding's picture. Both are data URLs."""
    header, _, content = picture.partition(",")
    with suppress(ValueError, cv2.error):  # a report that was edited by hand
        jpeg = np.frombuffer(base64.b64decode(content), np.uint8)
        image = cv2.imdecode(jpeg, cv2.IMREAD_REDUCED_COLOR_2)
        if image is not None:
            quality = [cv2.IMWRITE_JPEG_QUALITY, _THUMBNAIL_QUALITY]
            _, small = cv2.imencode(".jpg", bound(image, _THUMBNAIL_SIDE), quality)
            return f"{header},{base64.b64encode(small.data).decode()}"
    return f"{header},"
