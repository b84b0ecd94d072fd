"""Our own metrics, beside Triton's. Only Triton's stub process can import this."""

import os
import threading
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import triton_python_backend_utils as triton

from polypwatch_serving.triton.endpoints import EXPIRY_VARIABLE

_REPORT_INTERVAL_S = 0.5


class Tally:
    """A counter with one label. Each update is a message to Triton, so they are sent seldom."""

    def __init__(self, name: str, description: str, label: str, values: Iterable[str]) -> None:
        self._family = triton.MetricFamily(name, description, triton.MetricFamily.COUNTER)
        self._metrics = {str(value): self._family.Metric({label: str(value)}) for value in values}
        self._unreported: Counter[str] = Counter()
        self._lock = threading.Lock()
        threading.Thread(target=self._keep_reporting, daemon=True).start()

    def add(self, counts: Iterable[str] | Mapping[str, int]) -> None:
        with self._lock:
            self._unreported.update(counts)

    def _keep_reporting(self) -> None:
        while True:
            time.sleep(_REPORT_INTERVAL_S)
            with self._lock:
                counts = +self._unreported
                self._unreported.clear()
            for value, count in counts.items():
                self._metrics[value].increment(float(count))


def publish_facts(model_version: str) -> list[Any]:
    """Set the gauges that never change. They last as long as the result is kept."""
    kept = _gauge("polypwatch_model_info", "The model in use", {"model_version": model_version}, 1)
    if EXPIRY_VARIABLE in os.environ:
        kept += _gauge(
            "polypwatch_certificate_expiry_timestamp_seconds",
            "When the server's certificate or its authority expires",
            {},
            float(os.environ[EXPIRY_VARIABLE]),
        )
    return kept


def _gauge(name: str, description: str, labels: dict[str, str], value: float) -> list[Any]:
    family = triton.MetricFamily(name, description, triton.MetricFamily.GAUGE)
    metric = family.Metric(labels)
    metric.set(value)
    return [family, metric]
