"""Start and stop a real Triton server."""

import re
import secrets
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Self

from polypwatch import Client
from polypwatch.errors import ServerError
from polypwatch_serving.triton import installation, supervisor
from polypwatch_serving.triton.endpoints import Endpoints, is_loopback
from polypwatch_serving.weights.repository import RepositoryMetadata, check_networks

START_TIMEOUT_S = 600
_CAUSE = re.compile(r"failed to (load|start)|error:|error while|Error:")
_HARMLESS = re.compile(r"Exit timeout")
# With a GPU, these lines are how Triton reports a driver that is too old.
_NO_GPU = re.compile(r"CUDA driver|pinned memory|GPU metrics|CudaDriverHelper|DCGM|NVML", re.I)


class TritonServer:
    """A context manager. `on_log` gets each line that Triton prints."""

    def __init__(
        self,
        repository: Path,
        endpoints: Endpoints | None = None,
        on_log: Callable[[str], None] = lambda line: None,
    ) -> None:
        self.repository = repository.resolve()
        self.endpoints = endpoints or Endpoints()
        self._on_log = on_log
        self._causes: deque[str] = deque(maxlen=8)
        self.process: subprocess.Popen[str] | None = None
        if not is_loopback(self.endpoints.host) and not installation.in_container():
            raise ServerError(
                "the embedded Triton 2.51 lacks later security fixes, so it listens on loopback "
                "only. To serve a network, run the container"
            )

    @property
    def address(self) -> str:
        return self.endpoints.address

    @property
    def is_running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def start(self) -> None:
        """Returns once the pipeline is ready. A later start uses the same ports."""
        installation.check_platform()
        check_networks(self.repository)
        self._expects_gpu = RepositoryMetadata.load(self.repository).target == "gpu"
        self.endpoints = self.endpoints.checked()
        environment = self.endpoints.environment()
        scratch = self._scratch = Path(tempfile.mkdtemp(prefix="polypwatch_"))
        self.shared_memory_prefix = f"{scratch.name}_"
        triton = installation.prepare(scratch)
        command = [
            *triton.command,
            f"--model-repository={self.repository}",
            "--model-control-mode=none",
            "--disable-auto-complete-config",
            # Unloading the models would add seconds to every stop. Without it, Triton leaves two
            # empty /tmp/python_env_* folders, whose names it does not tell us.
            "--exit-timeout-secs=1",
            "--log-info=false",
            "--metrics-config=summary_latencies=true",
            f"--backend-config=python,shm-region-prefix-name={self.shared_memory_prefix}",
            *self.endpoints.flags(admin_key=secrets.token_hex()),
        ]
        self._causes.clear()
        self.process = subprocess.Popen(
            [
                sys.executable,
                "-I",
                supervisor.__file__,
                self.shared_memory_prefix,
                scratch,
                *command,
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=triton.environment | environment,
            errors="replace",
            start_new_session=True,
        )
        self._reader = threading.Thread(target=self._read_log, args=[self.process], daemon=True)
        self._reader.start()
        try:
            self._wait_until_ready()
        except BaseException:
            self.stop()
            raise
        # The processes have their regions open by now. Without names, these end with them, however
        # they are killed.
        supervisor.unlink_shared_memory(self.shared_memory_prefix)

    def stop(self) -> None:
        if self.process and self.process.stdin:
            self.process.stdin.close()
            self.process.wait()
            # The supervisor has done this, unless it was killed.
            supervisor.clean_up(self.shared_memory_prefix, str(self._scratch))
            self._reader.join(timeout=2)

    def _read_log(self, process: subprocess.Popen[str]) -> None:
        assert process.stdout
        with process.stdout as lines:
            for line in map(str.rstrip, lines):
                is_hidden = _HARMLESS.search(line) or (
                    _NO_GPU.search(line) and not self._expects_gpu
                )
                if line and not is_hidden:
                    self._on_log(line)
                    if _CAUSE.search(line):
                        self._causes.append(line)

    def _wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_TIMEOUT_S
        with Client(self.address, timeout_s=1, tls=self.endpoints.tls) as client:
            while not client.is_ready():
                if not self.is_running:
                    self._reader.join(timeout=2)
                    raise ServerError("\n".join(["Triton could not start:", *self._causes]))
                if time.monotonic() > deadline:
                    raise ServerError(f"Triton was not ready after {START_TIMEOUT_S} s")
                time.sleep(0.1)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
