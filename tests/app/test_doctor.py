import shutil

import numpy as np
import pytest

from polypwatch import TLS
from polypwatch_app import doctor
from polypwatch_app.hosting import certificates
from polypwatch_app.live.suite import RoomSpec
from polypwatch_serving.weights.format import DEFAULT_WEIGHTS, WeightsInfo, model_version
from support.frames import frame, write_video
from support.processes import free_port, polypwatch


def test_a_sound_room_passes_every_check(server, tmp_path):
    clip = write_video(tmp_path / "clip.mp4", [np.roll(frame(), 9 * n, axis=0) for n in range(6)])
    done = polypwatch("doctor", clip, "--server", server.address, "--weights", DEFAULT_WEIGHTS)
    passed = [line[8:].partition(":")[0] for line in done.stdout.splitlines() if line[:2] == "ok"]
    assert [subject for subject in passed if subject != "delay"] == [
        *("connection", "model", "test frame", "source of Room 1", "picture of Room 1")
    ]
    assert model_version(DEFAULT_WEIGHTS) in done.stdout and "delay: " in done.stdout


def test_each_failure_says_what_to_do_and_the_rest_is_still_checked(tmp_path):
    black = write_video(tmp_path / "black.mp4", [0 * frame()] * 3)
    done = polypwatch("doctor", black, "--server", f"127.0.0.1:{free_port()}", check=False)
    assert done.returncode == 1
    for text in (
        "FAILED  connection",
        "that the server runs",
        "FAILED  picture",
        "Point the scope",
    ):
        assert text in done.stdout


def test_other_weights_on_the_server_fail(server, tmp_path):
    other = shutil.copytree(DEFAULT_WEIGHTS, tmp_path / "other")
    WeightsInfo.load(other).replace(parent="another").save(other)
    outcomes = {
        each.subject: each.outcome for each in doctor.check_server(server.address, None, other)
    }
    assert (outcomes["model"], outcomes["test frame"]) == ("FAILED", "ok")


def test_a_server_that_misses_the_known_polyp_fails(client):
    assert doctor._check_answer(client.analyze(frame(0))).outcome == "FAILED"


@pytest.mark.parametrize(("days", "outcome"), [(730, "ok"), (20, "warning"), (-0.5, "FAILED")])
def test_a_certificates_end_is_told_in_time(monkeypatch, tmp_path, days, outcome):
    monkeypatch.setattr(certificates, "CERTIFICATE_DAYS", days)
    certificates.make_certificates(tmp_path, [], ["one"])
    finding = doctor.check_certificate(TLS.from_folder(tmp_path / "rooms/one"))
    assert finding.outcome == outcome and ("--renew" in finding.remedy) == (outcome != "ok")


def test_a_slow_server_is_a_warning():
    assert [doctor.check_delay([ms, ms, 900]).outcome for ms in (40, 200)] == ["ok", "warning"]


def test_a_frozen_picture_and_a_dead_stream_are_named(tmp_path):
    frozen = RoomSpec(name="A", source=str(write_video(tmp_path / "frozen.mp4", [frame()] * 25)))
    assert list(doctor.check_source(frozen))[-1].text == "it does not move"
    (dead,) = doctor.check_source(RoomSpec(name="B", source=f"rtsp://127.0.0.1:{free_port()}/"))
    assert dead.outcome == "FAILED" and "refused" in dead.text
