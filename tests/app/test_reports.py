"""A procedure's record, its report and its journal."""

import json
import re
from dataclasses import replace

import pytest

from polypwatch import Status
from polypwatch.live.tracker import Tracker
from polypwatch_app.line_log import LineLog, read_lines
from polypwatch_app.reports import Procedure, write_report
from polypwatch_app.reports.journal import Journal, recover_reports
from polypwatch_app.reports.report import report_content
from polypwatch_app.reports.timeline import view_kind
from support.frames import answer, polyp, result


def follow(results, after_each=lambda procedure, time_s: None, rate=10):
    """The record of a procedure with these answers."""
    procedure = Procedure("room")
    tracker = Tracker()
    for index, said in enumerate(results):
        time_s = index / rate
        tracker.update(said, time_s)
        procedure.add(answer(time_s, said), tracker.tracks(time_s))
        after_each(procedure, time_s)
    return procedure.record(len(results) / rate)


def test_the_timeline_says_why_time_was_not_analysed(tmp_path):
    procedure = Procedure("room", start_s=100)
    procedure.add(answer(100.5, result(gate=Status.NORMAL)), ())
    procedure.add(answer(101, result(gate=Status.OBSCURED)), ())
    procedure.add(answer(101.5, result(sharpness=12)), ())
    procedure.add(answer(102, result()), ())
    procedure.add(answer(102.5, result(), frozen_since_s=102), ())
    procedure.add(answer(103, result(gate=Status.OBSCURED, outside=True)), ())
    procedure.add(answer(103.5, result(picture=None)), ())
    procedure.explain_silence(104, "paused")
    procedure.add(answer(105, result()), ())
    content = report_content(procedure.record(110))
    assert content["seconds"] == {"clear": 1.55, "blurry": 0.5, "obscured": 0.5, "unanalysed": 7.45}
    assert content["unanalysed_seconds"] == {
        "frozen": 1,
        "outside": 0.5,
        "no_picture": 0.5,
        "no_assistance": 5.45,
    }
    page = write_report(procedure.record(110), tmp_path / "room").read_text()
    assert "<h1>Inconclusive: only 15% of the time could be judged</h1>" in page
    assert re.search(r"The picture was frozen</dt>\s*<dd>\s*<span>0:02 to 0:03", page)


@pytest.mark.parametrize(
    ("results", "headline"),
    [
        (
            [result()] * 9 + [result(sharpness=3)],
            "No polyps found; 90% of the time could be judged",
        ),
        ([result(gate=Status.BLURRY)] * 9, "Inconclusive: nothing could be judged"),
        ([result(picture=None)] * 9, "Inconclusive: nothing could be judged"),
        ([result(polyp())] * 5, "1 polyp found; 100% of the time could be judged"),
        (
            [result(polyp())],
            "Inconclusive: 1 of 1 frames had a box that did not last; 100% of the time could be judged",
        ),
    ],
)
def test_no_polyps_found_is_said_only_after_looking(results, headline):
    assert report_content(follow(results))["headline"] == headline


def test_the_picture_is_the_sharpest_sighting_and_never_a_guess():
    seen = [result(polyp(), sharpness=sharpness) for sharpness in (50, 50, 50, 400, 60)]
    (finding,) = follow([*seen, result(sharpness=9000)]).polyps
    assert (finding.alert_s, finding.picture_s, finding.last_seen_s) == (0.2, 0.3, 0.4)


def test_a_polyp_that_is_recognised_late_is_listed_once():
    turning = [result(polyp(looks=max(0, 100 - 10 * index))) for index in range(30)]
    (finding,) = follow([result(polyp())] * 5 + [result()] * 20 + turning).polyps
    assert (finding.id, finding.merged_ids) == (1, (2,))
    assert (finding.first_seen_s, finding.alert_s, finding.last_seen_s) == (0, 0.2, 5.4)


def test_without_an_embedding_a_label_comes_with_its_own_picture():
    diagnosed = [result(polyp(looks=None))] * 15
    sharper = [result(polyp(looks=None, abstains=True), sharpness=900)] * 5
    (finding,) = follow(diagnosed + sharper).polyps
    assert (finding.label, finding.picture_s) == ("neoplastic", 1)


def test_a_journal_gives_back_the_whole_record_once_its_process_is_gone(tmp_path):
    journal = Journal(tmp_path / "left", Procedure("room").record(0))
    results = [result(polyp())] * 15 + [result(sharpness=3)] * 9 + [result(polyp(looks=120))] * 9
    record = follow(results, lambda procedure, time_s: journal.write(procedure.record(time_s)))
    journal.write(record)
    recover_reports(tmp_path)
    assert not list(tmp_path.glob("*.json"))  # it is still in use

    text = (tmp_path / "left.journal").read_text()
    assert text.count("data:image") == 3  # each polyp, and the first again with its diagnosis
    (tmp_path / "crashed").mkdir()
    (tmp_path / "crashed/left.journal").write_text(text + text[:50])
    recover_reports(tmp_path / "crashed")
    recovered = json.loads((tmp_path / "crashed/left.report.json").read_text())
    assert "recovered" in recovered["note"]
    assert recovered == json.loads(json.dumps(report_content(record))) | {
        key: recovered[key] for key in ("note", "written_at")
    }
    assert len(list((tmp_path / "crashed").iterdir())) == 2


def test_a_journal_takes_back_the_start_of_a_freeze(tmp_path):
    procedure = Procedure("room")
    journal = Journal(tmp_path / "a", procedure.record(0))
    for time_s, frozen_since_s in ((0, None), (0.4, None), (0.6, 0)):
        procedure.add(answer(time_s, result(), frozen_since_s), ())
        journal.write(procedure.record(time_s + 0.4))
    (tmp_path / "a.journal").rename(tmp_path / "b.journal")
    recover_reports(tmp_path)
    assert json.loads((tmp_path / "b.report.json").read_text())["timeline"] == [
        {"kind": "unanalysed", "reason": "frozen", "start_s": 0, "end_s": 1}
    ]


@pytest.mark.parametrize(("end", "kept"), [('{"n": 2}', [1, 2, 3]), ('{"n": ', [1, 3])])
def test_a_last_line_is_ended_if_whole_and_dropped_if_cut(tmp_path, end, kept):
    path = tmp_path / "log"
    path.write_text('{"n": 1}\n' + end)
    with LineLog(path) as log:
        log.append({"n": 3})
    assert [json.loads(line)["n"] for line in path.read_text().splitlines()] == kept
    assert [entry["n"] for entry in read_lines(path)] == kept


def test_a_soiled_view_that_the_gate_lets_through_is_not_clear():
    views = [view_kind(replace(result(), obstruction=score)) for score in (0.5, 0.95)]
    assert views == ["clear", "obscured"]
