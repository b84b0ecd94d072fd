import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[2]
POLYPWATCH = [sys.executable, "-m", "polypwatch_app"]
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def program(name):
    """The path of a program that .ci/run installs."""
    path = shutil.which(name)
    if path:
        return path
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


def run(*command, check=True, env=None, **options):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, errors="replace", timeout=600,
        env=os.environ | (env or {}), **options,
    )  # fmt: skip
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def polypwatch(*arguments, **options):
    return run(*POLYPWATCH, *arguments, **options)


@contextmanager
def running(*command, log, env=None):
    with log.open("w") as file:
        process = subprocess.Popen(
            list(map(str, command)), stdout=file, stderr=file, env=os.environ | (env or {})
        )
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(30)
        finally:
            process.kill()


def wait_for(condition, timeout_s=90):
    """The condition's first true value. The timeout guards against a hang; it is no target."""
    deadline = time.monotonic() + timeout_s
    while True:
        value = condition()
        if value:
            return value
        assert time.monotonic() < deadline, f"still waiting after {timeout_s} s"
        time.sleep(0.02)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as held:
        return held.getsockname()[1]


def fetch(port, path, headers=None, method="GET", body=None):
    """The status and body of a request to a server of the test's own; 0 if it is not up."""
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}{path}", body, headers or {}, method=method
    )
    try:
        with _DIRECT.open(request, timeout=20) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()
    except OSError:
        return 0, b""


def metric(port, prefix):
    lines = fetch(port, "/metrics")[1].decode().splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(prefix))


def family(pid):
    return psutil.Process(pid).children(recursive=True)


def stub(pid, model):
    """The process that runs a Python model, among the descendants of `pid`."""
    (found,) = (p for p in family(pid) if any(a.startswith(f"{model}_0") for a in p.cmdline()))
    return found


def triton_process(server):
    return next(p for p in family(server.process.pid) if p.name() == "tritonserver")


def survivors(processes):
    def alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if alive(process)]
