"""The endoscopist's review, the quality of an examination, and reports of earlier releases."""

import base64
import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from polypwatch import BadInputError, Outcome, Track
from polypwatch.live.tracker import Tracker
from polypwatch_app.media.overlay import style_of
from polypwatch_app.reports import Procedure, Report, draw_markers, load_report, write_report
from polypwatch_app.reports.journal import Journal, recover_reports
from polypwatch_app.reports.quality import Quality, find_gaps
from polypwatch_app.reports.timeline import Span, Timeline
from polypwatch_app.reports.wording import duration
from support.frames import answer, polyp, result

STORED = Path(__file__).parent / "stored"
NOTHING = [result()] * 20
THREE_POLYPS = [
    *[result(polyp(x=300))] * 15,
    *NOTHING,
    *[result(polyp(x=300, looks=120, neoplastic=0.1))] * 15,
    *NOTHING,
    *[result(polyp(x=300, looks=240, abstains=True))] * 15,
]
# The second sighting starts out unlike the first, so it is #2 until the tracker recognises it.
RECOGNISED_LATE = [
    *[result(polyp())] * 5,
    *NOTHING,
    *[result(polyp(looks=max(0, 100 - 10 * index))) for index in range(30)],
]


def follow(results, reviews=()):
    """A procedure with ten answers a second. Each review is made once its finding is the newest."""
    procedure = Procedure("room")
    tracker = Tracker()
    waiting = list(reviews)
    for index, said in enumerate(results):
        time_s = index / 10
        tracker.update(said, time_s)
        procedure.add_outcome(
            Outcome("analysed", time_s, tracker.tracks(time_s), answer(time_s, said))
        )
        if waiting and procedure.polyps == waiting[0][0]:
            procedure.review(*waiting.pop(0))
    return procedure


def examination(*stretches, caecum_s=None):
    """A report without findings, from pairs of a kind of view and its seconds."""
    timeline = []
    end_s = 0
    for view, seconds in stretches:
        timeline.append(Span.of(view, end_s, end_s + seconds))
        end_s += seconds
    return Report(name="room", duration_s=end_s, polyps=[], timeline=timeline, caecum_s=caecum_s)


@pytest.fixture(scope="module")
def three():
    return follow(THREE_POLYPS).record()


def test_a_recording_ends_with_its_last_frame(three):
    assert (three.duration_s, three.frames, three.judged_share) == (8.5, 85, 1)


def test_a_review_changes_the_count_and_keeps_the_models_answer(three, tmp_path):
    own = {"diagnosis": "non_neoplastic", "size_mm": 6, "location": "sigmoid_colon"}
    reviewed = three.with_review(1, own).with_review(2, {"dismissed": True})
    write_report(reviewed.with_review(3, {"merged_into": 1}), tmp_path / "a")
    report = load_report(tmp_path / "a.report.json")

    (lesion,) = report.lesions
    assert report.headline.startswith("1 polyp found")
    assert (lesion.diagnosis, lesion.model_label) == ("non_neoplastic", "neoplastic")
    assert (lesion.first_seen_s, lesion.last_seen_s, lesion.review.size_mm) == (0, 8.4, 6)
    assert [lesion.id for lesion in report.dismissed] == [2]
    page = (tmp_path / "a.report.html").read_text()
    assert "The endoscopist diagnosed 1 of 1. Findings dismissed as no polyp: 1." in page
    assert "#1: Neoplastic, 90% confidence" in page
    assert [each.label for each in report.polyps] == ["neoplastic", "non_neoplastic", None]


def test_a_review_can_be_undone(three):
    reviewed = three.with_review(2, {"merged_into": 1}).with_review(1, {"dismissed": True})
    assert [lesion.id for lesion in reviewed.lesions] == [3]
    undone = reviewed.with_review(1, {"dismissed": False}).with_review(2, {"merged_into": None})
    assert undone == three


def test_merging_a_merged_finding_takes_its_others_along_and_loses_no_entry(three):
    report = three.with_review(3, {"merged_into": 2, "size_mm": 4})
    (lesion,) = report.with_review(2, {"merged_into": 1}).lesions
    assert ([each.id for each in lesion.findings], lesion.review.size_mm) == ([1, 2, 3], 4)
    assert lesion.diagnosis is None  # the model said both


def test_an_entry_that_came_with_a_merge_can_be_cleared(three):
    report = three.with_review(2, {"merged_into": 1, "size_mm": 4})
    first, _ = report.with_review(1, {"size_mm": None}).lesions
    assert (len(first.findings), first.review.size_mm) == (2, None)


def test_with_every_finding_dismissed_no_polyp_was_found(three):
    for number in (1, 2, 3):
        three = three.with_review(number, {"dismissed": True})
    assert three.headline == "No polyps found; 100% of the time could be judged"


@pytest.mark.parametrize(
    ("number", "changes", "message"),
    [
        (9, {"dismissed": True}, "no finding #9"),
        (1, {"merged_into": 1}, "only into another"),
        (1, {"merged_into": 9}, "only into another"),
        (1, {"merged_into": 3}, "has been merged into #1"),
        (1, {"merged_into": 2}, "#2 is dismissed"),
        (1, {"size_mm": 0}, "size_mm"),
        (1, {"size_mm": float("nan")}, "size_mm"),
        (1, {"location": "stomach"}, "location"),
        (1, {"label": "non_neoplastic"}, "has no 'label'"),
    ],
)
def test_a_review_that_makes_no_sense_is_refused(three, number, changes, message):
    report = three.with_review(2, {"dismissed": True}).with_review(3, {"merged_into": 1})
    with pytest.raises(BadInputError, match=message):
        report.with_review(number, changes)


@pytest.mark.parametrize(
    ("review", "standing"),
    [
        ((2, {"size_mm": 5}), [(1, 5)]),
        ((1, {"size_mm": 5}), [(1, 5)]),
        ((2, {"dismissed": True}), [(1, None)]),
        ((1, {"dismissed": True}), [(2, None)]),
        ((2, {"merged_into": 1}), [(1, None)]),
    ],
)
def test_the_tracker_undoes_no_review_and_dismisses_nothing(review, standing):
    report = follow(RECOGNISED_LATE, [review]).record()
    assert [(lesion.id, lesion.review.size_mm) for lesion in report.lesions] == standing


def test_a_journal_keeps_the_review_the_case_and_the_caecum(tmp_path):
    procedure = follow(THREE_POLYPS, [(2, {"dismissed": True})])
    journal = Journal(tmp_path / "a", procedure.record())
    procedure.describe({"case": " Ж-17 ", "caecum_s": 2}, time_s=8)
    procedure.review(1, {"remark": "cold snare"})
    journal.write(procedure.record())
    shutil.copy(tmp_path / "a.journal", tmp_path / "b.journal")
    recover_reports(tmp_path)
    recovered = load_report(tmp_path / "b.report.json")
    assert (recovered.case, recovered.caecum_s) == ("Ж-17", 2)
    assert recovered.replace(note=None, written_at=None) == procedure.record()


@pytest.mark.parametrize(
    ("after_caecum", "quality"),
    [
        ([("clear", 300), ("blurry", 60), ("obscured", 40)], Quality(400, 300, 0, 0.1)),
        ([("clear", 200), ("outside", 99), ("clear", 100)], Quality(300, 300, 0, 0)),
        # Without an answer, the scope stays where it was last seen.
        ([("clear", 200), ("paused", 50), ("frozen", 10)], Quality(260, 200, 60, 0)),
        ([("clear", 200), ("outside", 1), ("paused", 500)], Quality(200, 200, 0, 0)),
        # A picture that returns was a dropout, and one that does not was the end.
        ([("clear", 100), ("no_signal", 9), ("clear", 100)], Quality(209, 200, 9, 0)),
        ([("clear", 200), ("no_picture", 400), ("no_answer", 9)], Quality(200, 200, 0, 0)),
        ([("no_answer", 30)], Quality(30, 0, 30, None)),
    ],
)
def test_the_withdrawal_runs_from_the_caecum_and_only_inside_the_body(after_caecum, quality):
    report = examination(("outside", 20), ("obscured", 100), *after_caecum, caecum_s=120)
    assert report.withdrawal == quality


def test_the_caecum_lies_within_the_procedure():
    report = examination(("clear", 100))
    assert report.withdrawal is None
    assert report.with_details({"caecum_s": 40}).withdrawal.duration_s == 60
    with pytest.raises(BadInputError, match="after the end"):
        report.with_details({"caecum_s": 101})


@pytest.mark.parametrize(
    ("seconds", "words", "verdict"),
    [(359.9, "5 min 59 s", "is under the six-minute"), (360, "6 min", "meets the six-minute")],
)
def test_the_report_holds_the_withdrawal_against_six_minutes(tmp_path, seconds, words, verdict):
    page = write_report(examination(("clear", seconds), caecum_s=0), tmp_path / "a").read_text()
    assert (duration(seconds), f">{words}<" in page, verdict in page) == (words, True, True)


def test_each_gap_has_its_time_and_its_cause():
    timeline = Timeline()
    timeline.add(0.1, "clear")
    timeline.explain_silence(0.5, "no_answer")  # there is none yet
    timeline.explain_silence(2, "no_answer")
    timeline.explain_silence(5, "no_signal")
    timeline.explain_silence(6.9, "no_signal")
    timeline.explain_silence(6.95, "no_answer")  # the first frame is on its way
    timeline.add(7, "clear")
    timeline.explain_silence(7.5, "paused")
    timeline.add(7.4, "clear")  # it was in flight
    timeline.explain_silence(9, "paused")
    timeline.explain_silence(11, "no_answer")
    timeline.add(12, "outside")
    gaps = find_gaps(timeline.spans(13))
    assert {view: [(e.start_s, e.end_s) for e in spans] for view, spans in gaps.items()} == {
        "no_answer": [(1.15, 5), (9, 12)],
        "no_signal": [(5, 7)],
        "paused": [(7.5, 9)],
    }


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0", "0.2.0-inconclusive"])
def test_a_released_report_opens_whole(release, tmp_path):
    stored = json.loads((STORED / f"{release}.report.json").read_text())
    write_report(load_report(STORED / f"{release}.report.json"), tmp_path / "a")
    written = json.loads((tmp_path / "a.report.json").read_text())
    for before, after in zip(stored.pop("polyps"), written["polyps"], strict=True):
        assert after | before == after
    assert written | stored == written


def test_a_released_journal_gives_the_report_that_its_release_wrote(tmp_path):
    shutil.copy(STORED / "0.2.0.journal", tmp_path)
    recover_reports(tmp_path)
    recovered = load_report(tmp_path / "0.2.0.report.json")
    released = load_report(STORED / "0.2.0.report.json")
    assert (recovered.polyps, recovered.timeline) == (released.polyps, released.timeline)
    assert (recovered.started_at, recovered.headline) == (released.started_at, released.headline)


@pytest.mark.parametrize("text", ["Dear diary", '{"day": 1}\n', "[1]\n"])
def test_a_file_that_is_no_journal_is_left_alone(tmp_path, text):
    (tmp_path / "my.journal").write_text(text)
    recover_reports(tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"my.journal": text}


def test_a_review_keeps_the_keys_that_others_have_added(tmp_path):
    content = json.loads((STORED / "0.2.0.report.json").read_text()) | {"study": "A"}
    content["polyps"][0]["histology"] = "adenoma"
    path = tmp_path / "a.report.json"
    path.write_text(json.dumps(content))
    write_report(load_report(path).with_review(1, {"size_mm": 3}), tmp_path / "a")
    written = json.loads(path.read_text())
    assert (written["study"], written["polyps"][0]["histology"]) == ("A", "adenoma")


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"format_version": 2}', "upgrade PolypWatch"), ("{", "not JSON"), ("[]", "no format")],
)
def test_a_file_that_is_no_report_is_named(tmp_path, text, message):
    (tmp_path / "a.report.json").write_text(text)
    with pytest.raises(BadInputError, match=rf"a\.report\.json.*{message}"):
        load_report(tmp_path / "a.report.json")


def test_a_name_that_is_not_unicode_survives(tmp_path):
    write_report(Procedure("caf\udce9.mp4").record(1), tmp_path / "a")
    assert load_report(tmp_path / "a.report.json").name == "caf\udce9.mp4"


def test_each_diagnosis_has_a_marker_of_its_own_colour_and_shape():
    outlines = set()
    labels = ("neoplastic", "non_neoplastic", None, "serrated")
    for label in labels:
        image = np.zeros((540, 720, 3), np.uint8)
        draw_markers(image, [Track(1, (200, 200, 400, 400), 0.9, label, 0.9, 0, 0)])
        corner = image[198:250, 198:250]
        assert (corner == style_of(label).bgr).all(axis=2).sum() > 50
        outlines.add((corner.max(axis=2) > 200).tobytes())
    assert len(outlines) == len({style_of(label).colour for label in labels}) == 4


def test_a_picture_has_the_marker_of_the_final_diagnosis(three):
    first = three.polyps[0]
    assert first.picture_s < 1  # before there was a diagnosis
    jpeg = base64.b64decode(first.picture.partition(",")[2])
    image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR).astype(int)
    assert (abs(image - style_of("neoplastic").bgr).max(axis=2) < 40).sum() > 100
