"""Finding, reading, reviewing and printing reports, in real Chromium."""

import itertools
import json
import os
import re
import shutil
import zlib
from pathlib import Path

import pytest
from playwright.sync_api import expect

from polypwatch_app.reports import load_report
from polypwatch_app.reports.archive import Archive
from support.live_page import SCREENS, long_report, watching
from support.processes import ROOT

MARKUP = '<img src=x onerror="throw 1">'


@pytest.fixture
def folder(tmp_path):
    reports = Path(shutil.copytree(ROOT / "tests/app/stored", tmp_path / "reports"))
    long_report(reports / "ward 3/é #1%", case=MARKUP)
    (reports / "cut.report.json").write_text("{")
    return reports


def printed_pages(pdf):
    """The text of each page. The font of each glyph is not followed, so it is read in them all."""
    streams = []
    for packed in re.findall(rb"/FlateDecode\s*/Length \d+>> stream\n(.*?)\nendstream", pdf, re.S):
        streams.append(zlib.decompress(packed).decode("latin-1"))
    fonts = []
    for table in (stream for stream in streams if "begincmap" in stream):
        entries = re.findall(r"^<(\w{4})> (?:<(\w{4})> )?<(\w{4})>$", table, re.M)
        fonts.append(
            {
                glyph: chr(int(letter, 16) + glyph - int(first, 16))
                for first, last, letter in entries
                for glyph in range(int(first, 16), int(last or first, 16) + 1)
            }
        )
    for content in (stream for stream in streams if "> Tj" in stream):
        digits = "".join(re.findall(r"<(\w+)> Tj", content))
        glyphs = [int(glyph, 16) for glyph in re.findall(".{4}", digits)]
        yield " ".join("".join(font.get(glyph, "") for glyph in glyphs) for font in fonts)


def test_the_list_finds_reports_of_every_release_by_date_room_and_case(folder, page):
    rows = page.locator(".report-list li")
    with watching([], folder) as suite:
        page.goto(suite.url)
        expect(rows).to_have_count(5)
        expect(rows.filter(has_text="cut.report.json")).to_contain_text("cannot be read")
        page.get_by_label("Case").fill("IMG SRC")
        expect(rows.locator(".case")).to_have_text([MARKUP])
        page.get_by_text("Show all").click()
        page.get_by_label("Date").fill("2026-12-14")
        expect(rows.locator(".date")).to_have_text(["14 December 2026, 14:30"])
        page.get_by_role("combobox").select_option("Room 2")
        expect(page.locator(".count")).to_have_text("No report matches.")
        page.get_by_label("Date").fill("")
        expect(rows.locator(".date")).to_have_text(["3 November 2026, 09:15"])
        rows.get_by_role("link").click()
        expect(page.locator(".paper h1")).to_have_text(
            "1 polyp found; 70% of the time could be judged"
        )
        expect(page.locator(".gaps")).to_contain_text("0:04 to 0:06")


def test_a_report_is_reviewed_afterwards_and_keeps_its_address(folder, page):
    stored = folder / "ward 3/é #1%.report.json"
    with watching([], folder) as suite:
        page.goto(suite.url)
        page.get_by_text(MARKUP).click()
        expect(page.locator(".paper header")).to_contain_text(f"Case {MARKUP}")
        page.get_by_role("button", name="#2 No diagnosis").click()
        page.get_by_label("Same polyp as").select_option("1")
        page.get_by_label("Remark").fill(MARKUP)
        page.get_by_text("Save").click()
        expect(page.locator(".paper h1")).to_contain_text("9 polyps found")
        expect(page.locator(".remark")).to_have_text(MARKUP)
        page.get_by_label("Caecum at").fill("26:00")
        page.keyboard.press("Enter")
        expect(page.locator("#notice")).to_contain_text("after the end of the procedure")
        page.get_by_label("Caecum at").fill("20:00")
        page.get_by_label("Case reference").fill("2027-7")
        expect(page.locator(".paper header")).to_contain_text("Case 2027-7")
        expect(page.locator(".withdrawal")).to_contain_text("under the six-minute standard")
        address = page.url
        page.goto("about:blank")
    assert load_report(stored).withdrawal.duration_s == 300
    assert "9 polyps found" in stored.with_suffix(".html").read_text()

    with watching([], folder, port=suite.port):
        page.goto(address)
        page.get_by_role("button", name="#1 Non-neoplastic").click()
        page.get_by_text("Separate #2").click()
        expect(page.locator(".paper h1")).to_contain_text("10 polyps found")
        with page.expect_download() as download:
            page.get_by_text("Download").click()
        assert download.value.path().read_text() == stored.with_suffix(".html").read_text()

        stored.unlink()
        page.reload()
        expect(page.locator(".missing")).to_contain_text("This report is not in the folder.")


def test_every_printed_page_names_its_case_and_no_label_covers_another(tmp_path, page):
    def check_printing():
        pages = list(printed_pages(page.pdf(format="A4")))
        assert len(pages) >= 3
        for text, words in itertools.product(pages, ("2027-0042", "4 January 2027", "a medical")):
            assert words in text

    page.goto(long_report(tmp_path / "a").as_uri())
    check_printing()
    text = page.locator(".report").inner_text()
    assert re.search(r"The server gave no answer in time\s+6:10 to 6:17", text)
    assert not re.search(r"\bclear\b|Boston", text, re.I)
    for size in (*SCREENS.values(), {"width": 390, "height": 844}):
        page.set_viewport_size(size)
        boxes = page.locator(".timeline .label:visible").evaluate_all(
            "(labels) => labels.map((label) => label.getBoundingClientRect().toJSON())"
        )
        assert len(boxes) >= 18
        assert all(0 <= box["left"] < box["right"] <= size["width"] for box in boxes)
        for one, other in itertools.combinations(boxes, 2):
            are_beside = one["right"] <= other["left"] or other["right"] <= one["left"]
            assert are_beside or one["bottom"] <= other["top"] or other["bottom"] <= one["top"]

    with watching([], tmp_path) as suite:
        page.goto(f"{suite.url}#reports/a")
        expect(page.locator(".paper h1")).to_be_visible()
        check_printing()


def test_only_the_folders_own_reports_open_and_a_bad_entry_changes_nothing(folder):
    outside = long_report(folder.parent / "outside").with_suffix("").with_suffix("")
    before = (folder / "0.2.0.report.json").read_bytes()
    with watching([], folder) as suite:
        for name in ("../outside", "%252E%252E/outside", outside, "%2500", "."):
            assert suite.call(f"reports/page?name={name}", method="GET")[0] == 404
        for query, changes in (
            ("", {"case": "x" * 81}),
            ("", {"polyps": []}),
            ("", ["case"]),
            ("&finding=1", {"size_mm": -1}),
            ("&finding=1", {"remark": "\ud800"}),
        ):
            status, answer = suite.call(f"reports/edit?name=0.2.0{query}", changes)
            assert (status, type(answer["detail"])) == (400, str)
    assert (folder / "0.2.0.report.json").read_bytes() == before


def test_a_report_can_name_no_picture_from_elsewhere(folder):
    path = folder / "0.2.0.report.json"
    content = json.loads(path.read_text())
    content["polyps"][0]["picture"] = "elsewhere.jpg"
    path.write_text(json.dumps(content))
    (listing,) = (each for each in Archive(folder).listings() if each.name == "0.2.0")
    assert "polyps.0.picture" in listing.problem


def test_a_recording_whose_name_is_not_unicode_is_listed_and_opens(tmp_path):
    name = os.fsdecode(b"caf\xe9")
    long_report(tmp_path / name, name=name, started_at=None)
    with watching([], tmp_path) as suite:
        (row,) = suite.call("reports", method="GET")[1]["reports"]
        assert (row["name"], row["recording"]) == ("caf%E9", name)
        assert suite.call("reports/page?name=caf%25E9", method="GET")[0] == 200
