"""The container's entry point, with mutual TLS, on the embedded server."""

import re
import shutil
import sys
from types import SimpleNamespace

import pytest
import tritonclient.grpc as triton
from cryptography import x509
from tritonclient.utils import InferenceServerException

from polypwatch import TLS, BadInputError, Client, ServerError, Status, UnreachableError
from polypwatch.transport import channel_arguments
from polypwatch_app.hosting.certificates import make_certificates
from polypwatch_serving.files.certificates import expiry
from polypwatch_serving.triton.endpoints import Endpoints
from polypwatch_serving.triton.server import TritonServer
from support.frames import frame
from support.processes import free_port, metric, polypwatch, run, running, stub, wait_for


@pytest.fixture(scope="module")
def container(repository, certificates, tmp_path_factory):
    log, port = tmp_path_factory.mktemp("container") / "log", free_port()
    entry = [
        sys.executable,
        "-m",
        "polypwatch_app.hosting.container",
        "--host=127.0.0.1",
        f"--grpc-port={port}",
    ]
    entry += ["--metrics-port=0", f"--repository={repository}", f"--tls={certificates / 'server'}"]
    with running(*entry, "serve", log=log) as process:
        wait_for(lambda: "with mutual TLS" in log.read_text())
        room = TLS.from_folder(certificates / "rooms/room-1")
        yield SimpleNamespace(
            address=f"localhost:{port}", entry=entry, log=log, pid=process.pid, room=room
        )
    assert process.returncode == 0


def analyze(container, tls):
    with Client(container.address, tls=tls) as client:
        return client.analyze(frame())


def test_a_room_with_a_certificate_is_served(container):
    assert analyze(container, container.room).status == Status.POLYP


def test_any_other_room_is_refused_with_the_reason(container, tmp_path):
    polypwatch("certs", tmp_path, "--room", "stranger")
    ours, theirs = container.room, TLS.from_folder(tmp_path / "rooms/stranger")
    for tls, reason in [
        (None, "needs TLS"),
        (TLS(ours.ca), "this room has no certificate"),
        (TLS(ours.ca, theirs.cert, theirs.key), "another authority"),
        (theirs, "server's certificate"),
    ]:
        with pytest.raises(UnreachableError, match=reason):
            analyze(container, tls)


def test_a_room_may_only_infer(container):
    with triton.InferenceServerClient(
        **channel_arguments(container.address, container.room)
    ) as plain:
        for call in (
            plain.get_log_settings,
            plain.get_model_repository_index,
            plain.get_system_shared_memory_status,
        ):
            with pytest.raises(InferenceServerException, match="restricted"):
                call()


def test_it_heals_when_a_python_model_dies(container):
    run(*container.entry, "probe")
    stub(container.pid, "detect").kill()
    wait_for(lambda: "ready again" in container.log.read_text(), 150)
    assert analyze(container, container.room).status == Status.POLYP


def test_the_probe_fails_without_a_server(container):
    assert run(*container.entry, f"--grpc-port={free_port()}", "probe", check=False).returncode == 1


def test_nothing_listens_beyond_loopback_without_tls_or_on_the_old_triton(repository, certificates):
    with pytest.raises(BadInputError, match="needs mutual TLS"):
        Endpoints(host="0.0.0.0")
    with pytest.raises(ServerError, match="loopback only"):
        TritonServer(
            repository, Endpoints(host="0.0.0.0", tls=TLS.from_folder(certificates / "server"))
        )


def test_a_renewed_room_is_served_by_a_server_that_is_not_renewed_yet(
    container, certificates, tmp_path
):
    site = shutil.copytree(certificates, tmp_path / "site")
    polypwatch("certs", site, "--renew")
    for name in ("server", "rooms/room-1", "authority"):
        old, new = (
            x509.load_pem_x509_certificate((s / name / "cert.pem").read_bytes())
            for s in (certificates, site)
        )
        assert (old == new) == (name == "authority") and list(old.extensions) == list(
            new.extensions
        )
    assert analyze(container, TLS.from_folder(site / "rooms/room-1")).status == Status.POLYP
    assert (
        "nothing to renew" in polypwatch("certs", site, "--renew", "--room=new", check=False).stderr
    )


def test_the_metrics_carry_the_model_and_the_certificates_end(container, certificates):
    port = int(re.search(r"metrics (\d+)", container.log.read_text())[1])
    version = analyze(container, container.room).model_version
    assert metric(port, f'polypwatch_model_info{{model_version="{version}"') == 1
    ends = expiry(TLS.from_folder(certificates / "server")).timestamp()
    assert metric(port, "polypwatch_certificate_expiry_timestamp_seconds") == pytest.approx(ends)


def test_rooms_can_be_added_and_nothing_is_overwritten(tmp_path):
    make_certificates(tmp_path, ["gpu.example"], ["one"])
    assert make_certificates(tmp_path, [], ["two"]) == [tmp_path / "rooms/two"]
    assert len({path.read_bytes() for path in tmp_path.rglob("ca.pem")}) == 1
    assert {path.stat().st_mode & 0o777 for path in tmp_path.rglob("key.pem")} == {0o600}
    for name, cause in [("two", "exists"), ("../up", "a name has")]:
        with pytest.raises(BadInputError, match=cause):
            make_certificates(tmp_path, [], [name])
