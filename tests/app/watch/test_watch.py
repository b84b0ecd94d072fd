"""`polypwatch watch`: the real server, a real RTSP stream, and real Chromium."""

import functools
import http.server
import json
import re
import signal
import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from polypwatch import BadInputError
from polypwatch_app.live.suite import load_rooms
from polypwatch_app.live.web import listen
from polypwatch_serving.triton.server import TritonServer
from support.frames import frame, moving, write_video
from support.live_page import long_report
from support.mock_server import replaying
from support.processes import (
    POLYPWATCH,
    fetch,
    free_port,
    polypwatch,
    running,
    triton_process,
    wait_for,
)
from support.rtsp import rtsp_camera

TOKEN = "a-secret-of-the-tests"


@contextmanager
def watch(folder, source, address, env=None):
    port = free_port()
    command = ["watch", source, "--server", address, "--port", port, "--out", folder / "reports"]
    command.append("--stale-ms=10000")  # or a busy machine would never show a marker
    with running(*POLYPWATCH, *command, log=folder / "log", env=env) as process:
        wait_for(lambda: fetch(port, "/")[0] == 200)
        yield SimpleNamespace(
            port=port, url=f"http://127.0.0.1:{port}/", folder=folder, process=process
        )


@pytest.fixture(scope="module")
def suite(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite")
    with TritonServer(repository) as server, rtsp_camera([moving(i) for i in range(25)]) as camera:
        (folder / "suite.toml").write_text(
            f'[[room]]\nname = "<i>One</i>"\nsource = "{camera.url}"\n'
            f'[[room]]\nname = "Broken"\nsource = "rtsp://user:hunter2@127.0.0.1:{free_port()}/x"\n'
        )
        with watch(folder, folder / "suite.toml", server.address) as watching:
            yield SimpleNamespace(**vars(watching), server=server, camera=camera)


def room(suite, index=0):
    return json.loads(fetch(suite.port, "/api/rooms", {"X-PolypWatch": "none"})[1])[index]


def test_the_suite_shows_each_room_and_loads_nothing_from_elsewhere(suite, page):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    page.goto(suite.url)
    good, broken = page.locator(".tile").nth(0), page.locator(".tile").nth(1)
    expect(good.locator("h2")).to_have_text("<i>One</i>")
    expect(good).to_contain_class("has-polyp")
    expect(good.locator("canvas")).to_have_attribute("width", re.compile(r"^\d{3}$"))
    expect(broken.locator(".state")).to_contain_text("No signal")
    expect(broken.locator(".detail")).to_contain_text("Connection refused")
    assert all(url.startswith(suite.url) for url in urls)
    assert "hunter2" not in page.content() + (suite.folder / "log").read_text()


def test_a_procedure_from_its_start_to_its_report(suite, page):
    page.goto(suite.url)
    page.locator(".tile").first.click()
    page.get_by_text("Start procedure").click()
    expect(page.locator(".finding img").first).to_have_attribute("src", re.compile("^data:image"))

    page.get_by_text("Pause assistance").click()
    expect(page.locator(".banner strong")).to_have_text("Assistance is paused")
    sent = room(suite)["counts"]["submitted"]
    page.wait_for_timeout(600)
    assert room(suite)["counts"]["submitted"] - sent <= 1 and room(suite)["video_fps"] > 0
    page.get_by_text("End procedure").click()
    page.get_by_text("End and write the report").click()
    page.get_by_text("Open the last report").click()
    expect(page.get_by_alt_text("Finding 1 at")).to_be_visible()
    expect(page.locator(".gaps")).to_contain_text("Assistance was paused")
    (saved,) = (suite.folder / "reports").glob("*.json")
    assert json.loads(saved.read_text())["seconds"]["unanalysed"] >= 0.5


def test_the_video_goes_on_when_the_server_is_killed_and_markers_return(suite, page):
    page.goto(suite.url + "#1")
    wait_for(lambda: room(suite)["tracks"])
    triton_process(suite.server).kill()
    expect(page.locator(".banner strong")).to_have_text("Assistance is off")
    submitted = room(suite)["counts"]["submitted"]
    wait_for(lambda: room(suite)["counts"]["submitted"] > submitted + 25)
    assert room(suite)["tracks"] == []
    page.wait_for_event(
        "response", lambda response: "/frame" in response.url and response.status == 200
    )
    suite.server.stop()
    suite.server.start()
    expect(page.locator(".in-view .tag").first).to_be_visible()


def test_a_stalled_source_is_no_signal_and_recovers(suite):
    def stalled():
        status = room(suite)
        return status["state"] == "no_signal" and status["detail"] and status

    wait_for(lambda: room(suite)["tracks"])
    suite.camera.flowing.clear()
    try:
        assert wait_for(stalled)["tracks"] == []
    finally:
        suite.camera.flowing.set()
    wait_for(lambda: room(suite)["tracks"])


def test_another_site_can_neither_read_nor_press(suite, page, tmp_path):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        outcomes = page.evaluate(
            """async (api) => {
                const headers = { "X-PolypWatch": "none" };
                await fetch(api + "0/pause", { method: "POST", mode: "no-cors" }).catch(() => {});
                const picture = Object.assign(new Image(), { src: api + "0/frame" });
                const tries = [picture.decode(), fetch(api + "0/frame"), fetch(api + "0/frame", { headers }),
                               fetch(api + "0/pause", { method: "POST", headers })];
                return (await Promise.allSettled(tries)).map((each) => each.status);
            }""",
            suite.url + "api/rooms/",
        )
        other.shutdown()
    assert outcomes == ["rejected"] * 4 and not room(suite)["paused"]
    rebound = {"X-PolypWatch": "none", "Host": f"elsewhere.invalid:{suite.port}"}
    for path in ("rooms/0/frame", "reports", "reports/page?name=a", "reports/picture?name=a"):
        assert fetch(suite.port, f"/api/{path}", rebound)[0] == 403
        assert fetch(suite.port, f"/api/{path}")[0] == 403


def test_a_token_guards_a_replayed_file_and_stopping_saves_the_report(server, tmp_path, page):
    clip = write_video(tmp_path / "clip.mp4", [frame(blur=9)] * 10)
    with watch(tmp_path, clip, server.address, {"POLYPWATCH_TOKEN": TOKEN}) as watching:
        assert (
            fetch(watching.port, "/api/rooms/0/start", {"X-PolypWatch": "wrong"}, "POST")[0] == 401
        )
        page.goto(watching.url)
        for token, message in (("пароль", "keyboard's language"), ("guess", r"is wrong\.$")):
            page.get_by_label("token").fill(token)
            page.keyboard.press("Enter")
            expect(page.locator("#sign-in .error")).to_contain_text(re.compile(message))
        page.get_by_label("token").fill(TOKEN)
        page.get_by_text("Open", exact=True).click()
        page.get_by_text("Start procedure").click()
        expect(page.locator(".clock")).to_contain_text(re.compile(r"0:(0[2-9]|[1-5])"))
        paced = re.compile(
            r"^Video ([1-9]|[12]\d) fps"
        )  # and looping, since the clip has ended by now
        expect(page.locator(".rates")).to_have_text(paced)
    expect(page.locator(".state")).to_contain_text("Disconnected")
    (saved,) = (tmp_path / "reports").glob("*.json")
    assert "stopped" in json.loads(saved.read_text())["note"]


def test_beyond_loopback_needs_a_token():
    with pytest.raises(BadInputError, match="needs a token"):
        listen("0.0.0.0", 0, None)


def test_a_suite_file(tmp_path):
    path = tmp_path / "suite.toml"
    path.write_bytes(
        b'\xef\xbb\xbf[[room]]\r\nname = "A"\r\nsource = "a.mp4"\r\npicture = [1, 2, 30, 40]\r\n[[room]]\r\nname = "B"\r\nsource = 0\r\n'
    )
    first, second = load_rooms(str(path), None, False)
    assert (first.source, first.picture.width, second.source) == (str(tmp_path / "a.mp4"), 30, "0")
    path.write_text('[[room]]\nname = "A"\nsorce = "a.mp4"')
    with pytest.raises(BadInputError, match=r"suite\.toml: room\.0\.source"):
        load_rooms(str(path), None, False)


def press(watching, action):
    status, body = fetch(watching.port, f"/api/rooms/0/{action}", {"X-PolypWatch": "none"}, "POST")
    assert status == 200, body


@pytest.mark.parametrize(
    "signals", [[signal.SIGHUP], [signal.SIGKILL], [signal.SIGINT, signal.SIGINT]], ids=str
)
def test_a_procedure_survives_however_the_process_ends(server, tmp_path, signals):
    clip = write_video(tmp_path / "clip.mp4", map(moving, range(8)), rate=10)
    reports = tmp_path / "reports"
    with replaying(server.address, delay_s=0) as mock:
        with watch(tmp_path, clip, mock.address) as watching:
            press(watching, "start")
            (journal,) = reports.glob("*.journal")
            wait_for(lambda: "data:image" in journal.read_text())
            for number in signals:
                watching.process.send_signal(number)
                time.sleep(0.05)
            watching.process.wait(60)
        with watch(tmp_path, clip, mock.address):
            (saved,) = reports.glob("*.json")
    content = json.loads(saved.read_text())
    assert [found["id"] for found in content["polyps"]] == [1]
    assert "stopped" in content["note"] or "recovered" in content["note"]
    assert {path.suffix for path in reports.iterdir()} == {".json", ".html"}


def test_a_folder_that_cannot_be_written_is_named_before_the_first_frame(tmp_path):
    clip = write_video(tmp_path / "clip.mp4", [frame()])
    done = polypwatch("watch", clip, "--port=0", "--out", clip / "reports", check=False)
    assert (done.returncode, "cannot write reports to" in done.stderr) == (1, True)


def test_without_a_source_the_page_shows_a_folder_of_reports(tmp_path):
    done = polypwatch("watch", "--out", tmp_path / "absent", check=False)
    assert (done.returncode, "name a SOURCE" in done.stderr) == (1, True)
    long_report(tmp_path / "a")
    port = free_port()
    with running(*POLYPWATCH, "watch", "--out", tmp_path, "--port", port, log=tmp_path / "log"):
        search = "/api/reports?case=2027-0042"
        listed = wait_for(lambda: fetch(port, search, {"X-PolypWatch": "none"})[1])
    assert [row["name"] for row in json.loads(listed)["reports"]] == ["a"]
    assert "2027-0042" not in (tmp_path / "log").read_text()


def test_a_frozen_source_is_shown_as_frozen(server, tmp_path, page):
    clip = write_video(tmp_path / "clip.mp4", [frame()] * 5, rate=5)
    with (
        replaying(server.address, delay_s=0) as mock,
        watch(tmp_path, clip, mock.address) as watching,
    ):
        page.goto(watching.url)
        expect(page.locator(".banner strong")).to_have_text("The picture is frozen")
    assert re.search(r"^\d{4}-\d\d-\d\dT\S+ INFO +Watching", (tmp_path / "log").read_text(), re.M)
