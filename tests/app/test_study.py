"""The tables and the index page of a results folder."""

import csv
import os
import shutil
import tracemalloc
from urllib.parse import unquote_to_bytes, urlparse

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import sync_playwright

from polypwatch import Client
from polypwatch_app.analysis.batch import analyze
from polypwatch_app.analysis.inputs import find_inputs
from polypwatch_app.analysis.options import Options
from polypwatch_app.reports import load_report, write_report
from polypwatch_app.study.tables import csv_table
from polypwatch_app.study.writing import write_study
from support.frames import frame, moving, write_video
from support.mock_server import replaying
from support.processes import polypwatch, program

FORMULA = "=1+1 <b>#é.mp4"
NOT_UTF8 = os.fsdecode(b"gr\xf6\xdfe.mp4")


@pytest.fixture(scope="module")
def analysed(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    for name, polyps in {"case 10.mp4": 3, "case 9.mp4": 0, FORMULA: 1}.items():
        write_video(folder / "in" / name, (moving(index, frame(polyps)) for index in range(6)))
    shutil.copy(folder / "in/case 9.mp4", folder / "in" / NOT_UTF8)
    (folder / "in/junk.mp4").write_text("junk")
    command = "analyze", folder / "in", "--out", folder / "out", "--server", server.address
    done = polypwatch(*command, "--no-annotate", check=False)
    assert (done.returncode, "index.html" in done.stderr) == (1, True), done.stderr
    return folder


@pytest.fixture
def out(analysed, tmp_path):
    return shutil.copytree(analysed / "out", tmp_path / "out")


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def review(stem, reviews, **details):
    report = load_report(f"{stem}.report.json").with_details(details)
    for number, changes in reviews.items():
        report = report.with_review(number, changes)
    write_report(report, stem)


def test_each_video_and_each_polyp_has_a_row(out):
    videos = table(out / "videos.csv")
    assert [(row["video"], row["status"], row["polyps"]) for row in videos] == [
        (f"'{FORMULA}", "complete", "1"),
        ("case 9.mp4", "complete", "0"),
        ("case 10.mp4", "complete", "3"),
        ("gr??e.mp4", "complete", "0"),
        ("junk.mp4", "failed", ""),
    ]
    assert (videos[2]["duration_s"], videos[2]["report"]) == ("0.24", "case 10.report.html")
    assert "no video" in videos[4]["problem"]
    polyps = [(row["video"], row["polyp"]) for row in table(out / "polyps.csv")]
    assert polyps == [(f"'{FORMULA}", "1"), *(("case 10.mp4", number) for number in "123")]


def test_the_tables_follow_the_review_and_keep_text_as_text(out):
    own = {"diagnosis": "non_neoplastic", "size_mm": 4.5, "remark": "@all see 1-2"}
    reviews = {1: own, 2: {"merged_into": 1}, 3: {"dismissed": True}}
    review(out / "case 10", reviews, case="0012")
    polypwatch("study", out)
    video = table(out / "videos.csv")[2]
    assert [video[key] for key in ("polyps", "non_neoplastic", "dismissed", "case")] == [
        "1",
        "1",
        "1",
        "'0012",
    ]
    _, polyp = table(out / "polyps.csv")
    assert [polyp[key] for key in ("diagnosis", "findings", "remark")] == [
        "non_neoplastic",
        "2",
        "'@all see 1-2",
    ]

    book = openpyxl.load_workbook(out / "study.xlsx")
    assert not any(cell.data_type == "f" for sheet in book for row in sheet for cell in row)
    header, first, _, third, *_ = book["videos"].values
    assert (first[0], third[header.index("case")], third[header.index("polyps")]) == (
        FORMULA,
        "0012",
        1,
    )
    header, _, second = book["polyps"].values
    assert second[header.index("size_mm")] == 4.5


@given(st.text(st.sampled_from('=+-@ \t\r\n",;1e.a'), min_size=1, max_size=6))
def test_no_text_in_a_csv_is_lost_or_passes_for_a_formula_or_a_number(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "cell.csv"
    with csv_table(path, ["cell", "number"]) as add_row:
        add_row([text, -1])
    (row,) = table(path)
    assert (row["cell"].removeprefix("'"), row["number"]) == (text, "-1")
    assert not row["cell"].lstrip().startswith(tuple("=+-@"))
    with pytest.raises(ValueError, match="could not convert"):
        float(row["cell"])


def test_a_table_that_was_edited_is_kept(out):
    (out / "videos.csv").write_text("with a column of our own")
    for _ in range(2):
        names = [path.name for path in write_study(out)]
        assert names == ["index.html", "videos-2.csv", "polyps.csv", "study.xlsx"]
    assert (out / "videos.csv").read_text() == "with a column of our own"
    assert 'href="videos-2.csv"' in (out / "index.html").read_text()


def test_a_video_counts_once_and_keeps_its_review_when_it_is_done_again(client, analysed, out):
    def row_after(**options):
        analyze(client, find_inputs([analysed / "in/case 10.mp4"])[0], out, Options(**options))
        write_study(out)
        (row,) = (row for row in table(out / "videos.csv") if "case 10" in row["video"])
        return row["video"], row["dismissed"]

    review(out / "case 10", {3: {"dismissed": True}})
    assert row_after(annotate=False, force_detect=True) == ("case 10-2.mp4", "0")
    assert row_after(annotate=False) == ("case 10.mp4", "1")
    assert row_after(annotate=True) == ("case 10-3.mp4", "1")


def test_a_damaged_report_is_named_and_one_from_elsewhere_is_listed(out):
    shutil.copy(out / "case 10.report.json", out / "room 1.report.json")
    (out / "case 9.report.json").write_text("{")
    write_study(out)
    rows = {row["video"]: row for row in table(out / "videos.csv")}
    assert "not JSON" in rows["case 9.mp4"]["problem"]
    assert rows["room 1.mp4"]["polyps"] == "3"


def test_a_folder_without_reports_is_refused(tmp_path):
    assert "holds no report" in polypwatch("study", tmp_path, check=False).stderr


def test_the_index_shows_each_polyp_and_links_each_report(out):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program("chromium")).new_page()
        page.goto((out / "index.html").as_uri())
        assert page.inner_text("h1") == "4 polyps in 2 of 5 videos"
        assert page.locator("article b").count() == 0
        page.wait_for_function("[...document.images].every(image => image.naturalWidth == 160)")
        assert page.locator("img").count() == 4
        for address in page.eval_on_selector_all("a", "links => links.map(link => link.href)"):
            assert os.path.isfile(unquote_to_bytes(urlparse(address).path))  # noqa: PTH113
        page.click(f"text={FORMULA}")
        assert FORMULA in page.title()


def test_memory_does_not_grow_with_the_number_of_videos(server, tmp_path):
    clip = write_video(tmp_path / "clip.mp4", map(moving, range(2)), rate=2)
    peaks = []
    with replaying(server.address, delay_s=0) as mock, Client(mock.address, timeout_s=60) as client:
        for count in (3, 30):
            copies = [shutil.copy(clip, tmp_path / f"{number}.mp4") for number in range(count)]
            tracemalloc.start()
            analyze(client, find_inputs(copies)[0], tmp_path / str(count), Options())
            write_study(tmp_path / str(count))
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    assert len(table(tmp_path / "30/polyps.csv")) == 30
    assert peaks[1] - peaks[0] < 3 * frame().nbytes
