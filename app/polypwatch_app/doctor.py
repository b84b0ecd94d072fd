"""`polypwatch doctor`: check each link from a room's camera to the server, and say what to do."""

import itertools
import statistics
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from polypwatch import TLS, Client, PolypWatchError, Priority, Result, UnreachableError
from polypwatch.boxes import centres
from polypwatch.picture.screen import Screen
from polypwatch.wire import prepare
from polypwatch_app.live.sources import live_frames
from polypwatch_app.live.suite import RoomSpec
from polypwatch_app.media import demo_clip
from polypwatch_serving.files.certificates import expiry
from polypwatch_serving.weights.format import model_version

DELAY_BUDGET_MS = 120
RENEW_WITHIN = timedelta(days=45)
_TIMED_CALLS = 15
_WATCHED_FRAMES = 25
_SOURCE_TIMEOUT_S = 15
_TEST_TIME_S = demo_clip.CLEAN_UNTIL_S + 1


class Finding(NamedTuple):
    outcome: Literal["ok", "warning", "FAILED"]
    subject: str
    text: str
    remedy: str = ""

    def __str__(self) -> str:
        line = f"{self.outcome:8}{self.subject}: {self.text}"
        return f"{line}\n{'':8}{self.remedy}" if self.remedy else line


def check_certificate(tls: TLS) -> Finding:
    remedy = (
        "Run `polypwatch certs DIR --renew` where the authority is, and copy the new folder here."
    )
    try:
        ends = expiry(tls)
    except PolypWatchError as error:
        return Finding("FAILED", "certificate", str(error), remedy)
    left = ends - datetime.now(UTC)
    if left <= timedelta(0):
        return Finding("FAILED", "certificate", f"it expired on {ends:%Y-%m-%d}", remedy)
    text = f"it is valid until {ends:%Y-%m-%d}, for {left.days} more days"
    if left < RENEW_WITHIN:
        return Finding("warning", "certificate", text, remedy)
    return Finding("ok", "certificate", text)


def check_server(server: str, tls: TLS | None, weights: Path | None) -> Iterator[Finding]:
    """Only a synthetic frame is sent. With `weights`, the server must be serving them."""
    request = prepare(demo_clip.clip_frame(_TEST_TIME_S))
    try:
        with Client(server, tls=tls, priority=Priority.LIVE) as client:
            result = client.send(request)
            yield Finding("ok", "connection", f"{server} answers" + (", with TLS" if tls else ""))
            yield _check_version(result.model_version, weights)
            yield _check_answer(result)
            delays_ms = []
            for _ in range(_TIMED_CALLS):
                began_s = time.monotonic()
                client.send(request)
                delays_ms.append(1000 * (time.monotonic() - began_s))
            yield check_delay(delays_ms)
    except UnreachableError as error:
        remedy = "Check that the server runs, and that --server and --tls are those of this site."
        yield Finding("FAILED", "connection", str(error), remedy)
    except PolypWatchError as error:
        yield Finding("FAILED", "connection", str(error), "Read the server's log and its alerts.")


def _check_version(served: str, weights: Path | None) -> Finding:
    expected = model_version(weights) if weights else served
    if served == expected:
        return Finding("ok", "model", served)
    text = f"the server has {served}, and {weights} is {expected}"
    return Finding("FAILED", "model", text, "Give the server those weights, and start it again.")


def _check_answer(result: Result) -> Finding:
    (polyp,) = demo_clip.polyps_at(_TEST_TIME_S)
    left, top, right, bottom = demo_clip.box_on_screen(polyp)
    found = [centres(np.array(each.xyxy)) for each in result.polyps]
    if len(found) == 1 and left < found[0][0] < right and top < found[0][1] < bottom:
        return Finding("ok", "test frame", "its synthetic polyp is found in the right place")
    return Finding(
        "FAILED",
        "test frame",
        f"it shows one synthetic polyp, and the answer is {result.status} with {len(found)} boxes",
        "Export the repository again. If the weights are your own, `polypwatch evaluate` them.",
    )


def check_delay(delays_ms: Sequence[float]) -> Finding:
    median_ms = statistics.median(delays_ms)
    text = f"{median_ms:.0f} ms at the median, and {max(delays_ms):.0f} ms at most"
    if median_ms <= DELAY_BUDGET_MS:
        return Finding("ok", "delay", text)
    remedy = (
        f"Markers lag beyond {DELAY_BUDGET_MS} ms. Run this on the server too: if it is quick "
        "there, look at the network, and if not, at `polypwatch capacity`."
    )
    return Finding("warning", "delay", text, remedy)


def check_source(room: RoomSpec) -> Iterator[Finding]:
    """The room's frames stay on this machine, and none is kept."""
    watched: Future[list[Finding]] = Future()

    def watch() -> None:
        try:
            watched.set_result(list(_watch(room)))
        except PolypWatchError as error:
            watched.set_exception(error)

    # A stalled capture card ignores every timeout, so its thread is left behind.
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield from watched.result(_SOURCE_TIMEOUT_S)
    except (PolypWatchError, TimeoutError) as error:
        remedy = "Check the cable or encoder, the `source`, and that nothing else has it open."
        yield Finding("FAILED", f"source of {room.name}", str(error) or "it has stalled", remedy)


def _watch(room: RoomSpec) -> Iterator[Finding]:
    screen = Screen(room.picture)
    states = []
    with closing(live_frames(room, threading.Event())) as frames:
        for frame in itertools.islice(frames, _WATCHED_FRAMES):
            states.append(screen.look(frame))
    if not states:
        raise PolypWatchError("it gives no frame")
    yield Finding("ok", f"source of {room.name}", f"{frame.shape[1]}x{frame.shape[0]}")

    subject = f"picture of {room.name}"
    last = states[-1]
    if last.picture is None:
        remedy = "Point the scope at something lit, or set the room's `picture` to X, Y, W, H."
        yield Finding("FAILED", subject, last.problem or "", remedy)
    elif len(states) > 1 and all(state.repeated for state in states[1:]):
        remedy = "Unfreeze the processor, or move the scope, and run this again."
        yield Finding("warning", subject, "it does not move", remedy)
    else:
        yield Finding(
            "ok", subject, "it is at X, Y, W, H = " + ", ".join(map(str, last.picture.rect))
        )
