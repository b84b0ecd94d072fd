"""Run Triton for as long as standard input stays open, then remove its shared memory and scratch.

The pipe closes however the parent ends, so even a killed parent leaves no server behind. If
this process is killed, the kernel kills Triton, whose Python stubs then leave by themselves.
Usage: python supervisor.py SHARED_MEMORY_PREFIX SCRATCH_FOLDER COMMAND...
"""

import contextlib
import ctypes
import os
import select
import shutil
import signal
import subprocess
import sys
from pathlib import Path

GRACE_S = 5
_PR_SET_PDEATHSIG = 1


def main(prefix: str, scratch: str, *command: str) -> int:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit(1))
    _keep_batchers_from_preempting()
    server = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, process_group=0, preexec_fn=_die_with_parent
    )
    try:
        while server.poll() is None and not select.select([sys.stdin], [], [], 0.1)[0]:
            pass
    finally:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        server.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            server.wait(GRACE_S)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)  # the Python stubs too
        server.wait()
        clean_up(prefix, scratch)
    return server.returncode


def clean_up(prefix: str, scratch: str) -> None:
    unlink_shared_memory(prefix)
    shutil.rmtree(scratch, ignore_errors=True)


def unlink_shared_memory(prefix: str) -> None:
    for region in Path("/dev/shm").glob(f"{prefix}*"):
        region.unlink(missing_ok=True)


def _die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _keep_batchers_from_preempting() -> None:
    """A model wakes its batcher just before it counts as idle. If the batcher gets in first, and
    its queue has a limit, it sleeps for 500 ms. Under this policy, a woken thread waits its turn.
    """
    with contextlib.suppress(OSError):  # a sandbox may have no policies
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
