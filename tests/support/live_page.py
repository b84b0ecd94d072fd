"""The live page, served from this process, with a script in place of the server's answers."""

import json
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import uvicorn

from polypwatch import Client, Room, Track
from polypwatch_app.live.station import open_stations
from polypwatch_app.live.web import listen, make_app
from polypwatch_app.reports import Procedure, Report, write_report
from polypwatch_app.reports.timeline import Span
from support.frames import BOXES, answer, polyp, result
from support.processes import fetch, wait_for

SCREENS = {
    "desktop": {"width": 1440, "height": 900},
    "tablet": {"width": 1024, "height": 768},
    "upright tablet": {"width": 768, "height": 1024},
}
NEOPLASTIC, NON_NEOPLASTIC, UNDIAGNOSED = (
    replace(polyp(**traits), xyxy=box)
    for box, traits in zip(
        BOXES,
        ({}, {"looks": 120, "neoplastic": 0.1}, {"looks": 240, "abstains": True}),
        strict=True,
    )
)


class Suite:
    """`says` is what the server answers to every frame: a result, or an error."""

    def __init__(self, port, folder):
        self.port = port
        self.url = f"http://127.0.0.1:{port}/"
        self.folder = folder
        self.says = result()
        self.delay_s = 0

    def answer(self, request, *_, **__):
        says = self.says
        time.sleep(self.delay_s)
        if isinstance(says, Exception):
            raise says
        return replace(says, picture=request.picture)

    def call(self, path, body=None, method="POST"):
        headers = {"X-PolypWatch": "none", "Content-Type": "application/json"}
        body = None if body is None else json.dumps(body).encode()
        status, text = fetch(self.port, f"/api/{path}", headers, method, body)
        return status, json.loads(text or "null")

    def room(self, index=0):
        return self.call("rooms", method="GET")[1][index]

    def reports(self):
        return [json.loads(path.read_text()) for path in sorted(self.folder.glob("*.json"))]


@contextmanager
def watching(rooms, folder, port=0, token=None, stale_ms=10_000):
    """The default `stale_ms` lets even a busy machine show its markers."""
    with listen("127.0.0.1", port, token) as listener:
        suite = Suite(listener.getsockname()[1], folder)
        open_room = partial(Room, f"127.0.0.1:{suite.port}", stale_ms=stale_ms)  # never called
        with (
            patch.object(Client, "send", suite.answer),
            open_stations(rooms, open_room, folder) as stations,
        ):
            server = uvicorn.Server(
                uvicorn.Config(make_app(stations, folder, token), log_config=None)
            )
            thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
            thread.start()
            try:
                wait_for(lambda: server.started)
                yield suite
            finally:
                server.should_exit = True
                thread.join()


def long_report(stem, **changes):
    """Writes 25 minutes with ten polyps, of which five come within ten seconds."""
    procedure = Procedure("Room 1")
    procedure.add(answer(0, result(NEOPLASTIC)), [_track()])
    (finding,) = procedure.record().polyps
    labels = ("neoplastic", "non_neoplastic", None)
    polyps = [
        finding.replace(
            id=number, label=labels[number % 3], first_seen_s=at_s, last_seen_s=at_s + 2
        )
        for number, at_s in enumerate((0, 640, 900, 902, 904, 906, 908, 1200, 1440, 1498), start=1)
    ]
    stretches = [("outside", 40), *[("clear", 7), ("blurry", 2), ("obscured", 1)] * 146]
    stretches[100] = ("no_answer", 7)
    stretches[250] = ("paused", 7)
    stretches[302] = ("frozen", 2)
    timeline = []
    for view, seconds in stretches:
        start_s = timeline[-1].end_s if timeline else 0
        timeline.append(Span.of(view, start_s, start_s + seconds))
    report = Report(
        name="Room 1",
        case="2027-0042",
        started_at="2027-01-04 09:30:00+01:00",
        duration_s=1500,
        caecum_s=600,
        model_versions=("abc123",),
        polyps=polyps,
        timeline=timeline,
    )
    return write_report(report.replace(**changes), stem)


def _track():
    return Track(1, NEOPLASTIC.xyxy, 0.9, "neoplastic", 0.93, 0, 0, NEOPLASTIC)
