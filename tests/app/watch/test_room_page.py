"""A room's screen in real Chromium, with scripted answers in place of the server's."""

import re
from dataclasses import replace
from unittest.mock import patch

import pytest
from playwright.sync_api import expect

from polypwatch import Rect, UnreachableError
from polypwatch_app.live.suite import RoomSpec
from support.frames import frame, moving, result, write_video
from support.live_page import NEOPLASTIC, NON_NEOPLASTIC, SCREENS, UNDIAGNOSED, watching
from support.processes import wait_for

THREE_POLYPS = result(NEOPLASTIC, NON_NEOPLASTIC, UNDIAGNOSED)
MARKUP = '<img src=x onerror="throw 1">Ж'
NEW_POLYP_HZ = 880
LOST_HZ = 262
LISTEN = """
    window.notesHz = [];
    const start = OscillatorNode.prototype.start;
    OscillatorNode.prototype.start = function (...when) {
        notesHz.push(this.frequency.value);
        start.apply(this, when);
    };
"""


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    frames = [moving(index, frame(3)) for index in range(8)]
    clip = write_video(tmp_path_factory.mktemp("clip") / "clip.mp4", frames, rate=8)
    return RoomSpec(name="Room 1", source=str(clip))


@pytest.fixture
def suite(room, tmp_path):
    with watching([room], tmp_path) as opened:
        yield opened


def button(page, name):
    return page.get_by_role("button", name=name)


def double_tap(page, name):
    target = button(page, name)
    target.tap(trial=True)  # which waits until it can be tapped
    box = target.bounding_box()
    for _ in range(2):
        page.touchscreen.tap(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


def heard(page, frequency_hz):
    return page.evaluate("notesHz").count(frequency_hz)


def test_a_procedure_has_a_case_a_caecum_and_an_end_that_no_double_tap_undoes(suite, page):
    page.goto(suite.url)  # with one source, this is the room
    button(page, "Pause assistance").click()
    page.get_by_label("Case reference").press_sequentially("c-17")
    double_tap(page, "Start procedure")
    expect(page.locator(".recording")).to_have_text("Recording")
    name = suite.room()["procedure"]["name"]
    assert not suite.room()["paused"]

    page.get_by_label("Case reference").fill(f"c-17 {MARKUP}")
    page.keyboard.press("c")
    page.keyboard.press("Backspace")
    page.keyboard.press("Enter")
    assert suite.room()["procedure"]["caecum"] is None  # a typed C is text
    suite.says = replace(result(), obstruction=0.99)
    wait_for(lambda: suite.room()["view"] == "obscured")
    page.keyboard.press("c")
    expect(page.locator(".soiled")).to_have_text(re.compile(r"^([5-9]\d|100)%"))
    expect(page.locator(".withdrawal .time")).not_to_have_text("0:00")
    caecum = suite.room()["procedure"]["caecum"]
    page.keyboard.press("c")
    button(page, "Keep it").click()
    assert suite.room()["procedure"]["caecum"] == caecum

    button(page, "Pause assistance").click()
    button(page, "End procedure").click()
    assert (suite.room()["procedure"]["name"], suite.reports()) == (name, [])  # it asks first
    double_tap(page, "End and write the report")
    expect(page.locator(".recording")).to_have_text("Not recording")
    expect(page.get_by_label("Case reference")).to_have_value("")
    expect(button(page, "Pause assistance")).to_be_visible()
    expect(button(page, "Start procedure")).to_be_enabled()
    assert suite.room()["procedure"] is None

    (report,) = suite.reports()
    assert report["case"] == f"c-17 {MARKUP}"
    assert (
        1 <= report["withdrawal"]["duration_s"] < report["duration_s"] - report["caecum_s"] + 0.01
    )


def test_a_late_press_on_another_screen_does_not_touch_the_next_procedure(suite):
    suite.call("rooms/0/start")
    first = suite.room()["procedure"]["name"]
    suite.call(f"rooms/0/end?name={first}")
    suite.call("rooms/0/start", {"case": "second"})
    suite.call("rooms/0/start", {"case": "third"})
    suite.call(f"rooms/0/end?name={first}")
    assert suite.call(f"rooms/0/caecum?name={first}")[0] == 409
    assert suite.call(f"reports/edit?name={first}", {"case": "first"})[0] == 200
    procedure = suite.room()["procedure"]
    assert (procedure["case"], procedure["caecum"]) == ("second", None)
    assert [report["case"] for report in suite.reports()] == ["first"]


def test_findings_are_reviewed_during_the_procedure_and_no_button_moves(suite, page):
    def places():
        found = {}
        for screen, size in SCREENS.items():
            page.set_viewport_size(size)
            found[screen] = [each.bounding_box() for each in page.locator(".controls button").all()]
            video = page.locator(".screen").bounding_box()
            assert video["width"] * video["height"] > 0.5 * size["width"] * size["height"]
            last = found[screen][-1]
            assert last["y"] + last["height"] <= size["height"]
        return found

    page.goto(suite.url)
    expect(button(page, "Start procedure")).to_be_visible()
    before = places()
    button(page, "Start procedure").click()
    suite.says = THREE_POLYPS
    titles = page.locator(".finding strong")
    expect(titles).to_have_text(["Neoplastic", "Non-neoplastic", "No diagnosis"])
    assert places() == before
    looks = page.locator(".finding .tag, .state").evaluate_all(
        """(all) => all.map((each) => {
            const { clipPath, borderRadius, borderWidth } = getComputedStyle(each, "::before");
            return [getComputedStyle(each).color, clipPath + borderRadius + borderWidth];
        })"""
    )
    assert [len(set(column)) for column in zip(*looks, strict=True)] == [4, 4]

    button(page, "#1 Neoplastic").click()
    expect(page.get_by_label("Not stated", exact=True)).to_be_checked()
    page.get_by_role("radio", name="Non-neoplastic").check()
    page.get_by_label("Size, mm").fill("6.5")
    page.get_by_label("Location").select_option("Sigmoid colon")
    page.get_by_label("Remark").fill(MARKUP)
    button(page, "Save").click()
    button(page, "#2 Non-neoplastic").click()
    button(page, "Not a polyp").click()
    button(page, "#3 No diagnosis").click()
    page.get_by_label("Same polyp as").select_option("1")
    button(page, "Save").click()
    expect(titles).to_have_text(["Non-neoplastic", "Dismissed"])
    expect(page.locator(".finding").first).to_contain_text("Model: neoplastic, 90%")
    expect(page.locator(".finding").first).to_contain_text("6.5 mm, sigmoid colon · with #3")
    tracks = wait_for(lambda: suite.room()["tracks"])
    assert [(each["id"], each["title"]) for each in tracks] == [
        (1, "Non-neoplastic"),
        (2, "Dismissed"),  # it keeps its marker, in case the tracker has confused two
        (1, "Non-neoplastic"),
    ]

    suite.call(f"rooms/0/end?name={suite.room()['procedure']['name']}")
    (report,) = suite.reports()
    first, second, third = report["polyps"]
    assert report["headline"].startswith("1 polyp found")
    assert (first["label"], first["review"]["diagnosis"]) == ("neoplastic", "non_neoplastic")
    assert (first["review"]["size_mm"], first["review"]["remark"]) == (6.5, MARKUP)
    assert (second["review"]["dismissed"], third["review"]["merged_into"]) == (True, 1)


def test_every_view_sounds_for_its_rooms_and_a_loss_has_its_own_sound(room, tmp_path, page):
    def check_new_polyp(index, chimes):
        """Starting a procedure makes the polyp a new one. `chimes` counts all so far."""
        procedure = suite.room(index)["procedure"]
        if procedure:
            suite.call(f"rooms/{index}/end?name={procedure['name']}")
        alerts = suite.room(index)["alerts"]
        suite.call(f"rooms/{index}/start")
        wait_for(lambda: suite.room(index)["alerts"] > alerts)
        for _ in range(3):
            page.wait_for_event("response", lambda response: response.url.endswith("/rooms"))
        wait_for(lambda: heard(page, NEW_POLYP_HZ) >= chimes)
        assert heard(page, NEW_POLYP_HZ) == chimes

    page.add_init_script(LISTEN)
    with watching([room, room.replace(name="Room 2")], tmp_path) as suite:
        suite.says = result(NEOPLASTIC)
        wait_for(lambda: suite.room(0)["alerts"] and suite.room(1)["alerts"])
        page.goto(suite.url)
        page.locator("#toolbar h1").click()
        expect(page.locator("#sound")).to_have_text("Sound is on")
        check_new_polyp(1, chimes=1)
        page.locator(".tile").first.click()
        check_new_polyp(1, chimes=1)  # another room's polyp must not sound in this one
        check_new_polyp(0, chimes=2)
        page.get_by_role("link", name="Reports").click()
        check_new_polyp(0, chimes=3)
        expect(page.locator("#notice")).to_contain_text("Room 1")

        page.go_back()
        expect(page.locator(".room")).not_to_have_attribute("data-tone", "lost")
        losses = heard(page, LOST_HZ)
        suite.says = UnreachableError("cannot reach the server")
        expect(page.locator(".banner")).to_contain_text("Cannot reach the server.")
        assert heard(page, LOST_HZ) > losses
        button(page, "Sound is on").click()
        suite.says = result(NEOPLASTIC)
        expect(page.locator(".detail")).to_have_text("")
        check_new_polyp(0, chimes=3)


def test_tiles_fill_a_tall_screen_and_back_keeps_full_screen_working(room, tmp_path, page):
    size = SCREENS["upright tablet"]
    page.set_viewport_size(size)
    with watching([room, room.replace(name="Room 2")], tmp_path) as suite:
        page.goto(suite.url)
        expect(page.locator(".tile")).to_have_count(2)
        heights = [each.bounding_box()["height"] for each in page.locator(".screen").all()]
        assert sum(heights) > 0.75 * size["height"]
        page.locator(".tile").first.click()
        button(page, "Full screen").click()
        expect(button(page, "Exit full screen")).to_be_visible()
        page.go_back()
        page.locator(".tile").last.click()
        expect(page.locator(".room h2")).to_have_text("Room 2")
        button(page, "Exit full screen").click()
        page.wait_for_function("() => !document.fullscreenElement")


def test_a_failed_end_loses_nothing_and_its_error_goes(suite, page):
    suite.call("rooms/0/start")
    page.goto(suite.url)
    full = OSError(28, "No space left on device")
    with patch("polypwatch_app.live.recorder.write_report", side_effect=full):
        button(page, "End procedure").click()
        button(page, "End and write the report").click()
        expect(page.locator("#notice")).to_contain_text("No space left on device")
    assert suite.room()["procedure"]
    button(page, "End procedure").click()
    button(page, "End and write the report").click()
    expect(page.get_by_text("Open the last report")).to_be_visible()
    assert (page.locator("#notice").text_content(), len(suite.reports())) == ("", 1)


def test_a_picture_outside_the_frame_is_named_also_while_paused(room, tmp_path):
    def with_a_reason():
        status = suite.room()
        return status["detail"] and status

    with watching([room.replace(picture=Rect(550, 0, 1350, 1080))], tmp_path) as suite:
        for action in ("pause", "resume"):
            assert suite.call(f"rooms/0/{action}")[0] == 200
            status = wait_for(with_a_reason)
            assert status["state"] == "no_picture"
            assert "must lie inside the 768x480 frame" in status["detail"]
            assert suite.call("rooms/0/frame", method="GET")[0] == 204
