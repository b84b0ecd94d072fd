"""`polypwatch serve` starts, heals, refuses overload, and leaves nothing behind."""

import os
import platform
import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from polypwatch import BadInputError, Client, ServerError, Status
from polypwatch_serving.triton.installation import check_platform
from polypwatch_serving.triton.server import TritonServer
from polypwatch_serving.triton.watchdog import Watchdog, probe
from polypwatch_serving.weights.repository import RepositoryMetadata
from support.frames import frame
from support.processes import (
    POLYPWATCH,
    family,
    free_port,
    polypwatch,
    running,
    stub,
    survivors,
    wait_for,
)

ANY_PORTS = ["--http-port=0", "--metrics-port=0"]


def shared_memory(prefix):
    return list(Path("/dev/shm").glob(f"{prefix}*"))


@contextmanager
def serve(log, *options):
    port = free_port()
    with running(
        *POLYPWATCH, "serve", f"--grpc-port={port}", *ANY_PORTS, *options, log=log
    ) as process:
        wait_for(lambda: "Serving model" in log.read_text() or process.poll() is not None, 240)
        assert process.poll() is None, log.read_text()
        with Client(f"127.0.0.1:{port}", timeout_s=60) as client:
            yield process, client


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_is_left_behind(repository, tmp_path, number):
    with serve(tmp_path / "log") as (process, client):
        assert client.analyze(frame()).status == Status.POLYP
        children = family(process.pid)
        listening = {
            c.laddr.ip for p in children for c in p.net_connections() if c.status == "LISTEN"
        }
        assert listening <= {"127.0.0.1", "::ffff:127.0.0.1"}
        prefix = next(word for word in children[0].cmdline() if word.startswith("polypwatch_"))
        assert any(prefix in region.path for region in stub(process.pid, "detect").memory_maps())
        process.send_signal(number)
        process.wait(30)
    if number == signal.SIGKILL:
        wait_for(lambda: not survivors(children))
    assert survivors(children) == [] and shared_memory(prefix) == []
    assert "Traceback" not in (tmp_path / "log").read_text()


def test_a_killed_supervisor_leaves_nothing_and_the_server_can_start_again(repository):
    with TritonServer(repository) as server:
        children = family(server.process.pid)
        scratch = Path(psutil.Process(server.process.pid).cmdline()[4])
        server.process.kill()
        wait_for(lambda: not survivors(children))
        assert shared_memory(server.shared_memory_prefix) == []
        server.stop()
        assert not scratch.exists()
        server.start()
        assert probe(server.address, None, repository) is None


def test_the_lines_of_a_missing_gpu_are_hidden_only_where_none_is_expected(repository, tmp_path):
    expects_gpu = shutil.copytree(repository, tmp_path / "models")
    RepositoryMetadata.load(expects_gpu).replace(target="gpu").seal(expects_gpu)
    for folder, is_told in ((repository, False), (expects_gpu, True)):
        lines = []
        with TritonServer(folder, on_log=lines.append):
            assert any("CUDA driver" in line for line in lines) == is_told


def test_a_failed_start_names_its_cause_and_leaves_nothing(repository, tmp_path):
    broken = shutil.copytree(repository, tmp_path / "broken")
    (broken / "gate/1/model.onnx").write_bytes(b"junk")
    RepositoryMetadata.load(broken).seal(broken)
    server = TritonServer(broken)
    with pytest.raises(ServerError, match=r"failed to load 'gate'.*Unable to read the model"):
        server.start()
    assert shared_memory(server.shared_memory_prefix) == []


@pytest.mark.parametrize("name", ["afp_net/1/model.onnx", "classify/1/classifier.safetensors"])
def test_a_damaged_network_is_never_served(repository, tmp_path, name):
    damaged = shutil.copytree(repository, tmp_path / "damaged")
    with (damaged / name).open("r+b") as file:
        file.seek(500_000)
        file.write(bytes(64))
    with pytest.raises(BadInputError, match=f"{name} is damaged"):
        TritonServer(damaged).start()


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = polypwatch("serve", f"--grpc-port={port}", *ANY_PORTS, check=False)
    assert done.returncode == 1 and f"port {port}: Address already in use" in done.stderr


def test_an_unsupported_platform_is_named(monkeypatch):
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", "2.31"))
    with pytest.raises(ServerError, match=r"needs Linux with glibc 2\.35"):
        check_platform()


def test_a_backbone_that_cannot_be_downloaded_is_named(tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    done = polypwatch("serve", "--grpc-port=0", *ANY_PORTS, env=offline, check=False)
    assert (
        done.returncode == 1 and "cannot download the backbone facebook/dinov2-small" in done.stderr
    )


def test_the_pytorch_route_gives_the_same_answer(tmp_path, client):
    (expected,) = client.analyze(frame()).polyps
    with serve(tmp_path / "log", "--runtime=pytorch") as (process, by_torch):
        (found,) = by_torch.analyze(frame()).polyps
        assert any(
            "libtorch" in region.path for region in stub(process.pid, "afp_net").memory_maps()
        )
    assert found.xyxy == pytest.approx(expected.xyxy, abs=2)  # the other is in int8
    assert found.confidence == pytest.approx(expected.confidence, abs=0.03)


def test_the_watchdog_restarts_a_server_whose_model_hangs(repository, caplog):
    caplog.set_level("INFO", "polypwatch_serving")
    with TritonServer(repository) as server:
        hung = stub(server.process.pid, "classifier")
        hung.suspend()
        with Watchdog(server, interval_s=0.1, timeout_s=3):
            wait_for(lambda: "ready again" in caplog.text)
        assert "because classifier" in caplog.text and survivors([hung]) == []
        assert probe(server.address, None, repository) is None


def test_no_batcher_can_preempt_its_model(server):
    if subprocess.run(["chrt", "--batch", "0", "true"], check=False).returncode:
        pytest.skip("this sandbox has no scheduling policies")
    (triton,) = psutil.Process(server.process.pid).children()
    assert {os.sched_getscheduler(thread.id) for thread in triton.threads()} == {os.SCHED_BATCH}
