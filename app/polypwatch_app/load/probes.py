"""What the server says of itself: its metrics and, if it is on this machine, its memory."""

import urllib.request
from collections import Counter
from contextlib import suppress

import psutil
from prometheus_client.parser import text_string_to_metric_families

from polypwatch import UnreachableError
from polypwatch.contract import PIPELINE
from polypwatch_serving.triton.endpoints import is_loopback

Counters = Counter[tuple[str, str]]
_PREFIX = "nv_inference_"


def read_counters(metrics: str) -> Counters:
    """Triton's counters, by name and model."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"http://{metrics}/metrics", timeout=10) as response:
            text = response.read().decode()
    except OSError as error:
        raise UnreachableError(f"cannot read Triton's metrics at {metrics}: {error}") from None
    counters: Counters = Counter()
    for family in text_string_to_metric_families(text):
        if family.type == "counter" and family.name.startswith(_PREFIX):
            for sample in family.samples:  # one for each GPU, or each reason for a failure
                counters[family.name.removeprefix(_PREFIX), sample.labels["model"]] += int(
                    sample.value
                )
    return counters


def stage_metrics(counters: Counters) -> dict[str, dict[str, float]]:
    """Means for each request. A stage's time includes that of the network which it calls."""
    return {
        model: {
            "batch": counters["count", model] / counters["exec_count", model],
            "queue_ms": counters["queue_duration_us", model] / requests / 1000,
            "compute_ms": counters["compute_infer_duration_us", model] / requests / 1000,
        }
        for (name, model), requests in sorted(counters.items())
        if name == "request_success" and model != PIPELINE and counters["exec_count", model]
    }


def memory_mb(server: str) -> dict[str, float] | None:
    """The PSS of the process that listens at `server` and its children, and their /dev/shm."""
    host, _, port = server.rpartition(":")
    if not is_loopback(host):
        return None
    for connection in psutil.net_connections("tcp"):
        if connection.pid and connection.status == "LISTEN" and connection.laddr.port == int(port):
            with suppress(psutil.Error, OSError):  # another user's server, or one that is stopping
                return _memory_of(psutil.Process(connection.pid))
    return None


def _memory_of(triton: psutil.Process) -> dict[str, float]:
    processes = [triton, *triton.children(recursive=True)]
    # Its regions have no names in the folder, but Triton maps them all.
    regions = [region for region in triton.memory_maps() if region.path.startswith("/dev/shm/")]
    return {
        "pss": sum(process.memory_full_info().pss for process in processes) / 1e6,
        "shm": sum(region.size for region in regions) / 1e6,
    }
