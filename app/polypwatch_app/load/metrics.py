"""From raw samples to metrics. A frame that was dropped, refused or late is a miss."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from polypwatch_app.load.rooms import Sample

_MAX_LAG = 0.25  # of the budget
_MAX_CPU = 0.8  # of one core, which is all that Python's threads can count on


def is_on_time(sample: Sample, budget_ms: float) -> bool:
    return sample.fate == "analysed" and sample.latency_ms <= budget_ms


def summarise(samples: Sequence[Sample], seconds: float, budget_ms: float) -> dict[str, Any]:
    """The keys are those of `load.json`. Frames that were bad on purpose count as no miss."""
    good = [sample for sample in samples if sample.fate != "rejected"]
    answered = [sample for sample in good if sample.status]
    used = Counter(sample.room for sample in good if sample.fate == "analysed")
    rooms = sorted({sample.room for sample in samples})
    return {
        "rooms": len(rooms),
        "frames": len(samples),
        "on_time": sum(is_on_time(sample, budget_ms) for sample in good) / max(1, len(good)),
        "analysed_fps": used.total() / seconds,
        "latency_ms": _percentiles([sample.latency_ms for sample in answered]),
        "generator_lag_ms": _percentiles([sample.lag_ms for sample in samples]),
        "fates": dict(Counter(sample.fate for sample in samples)),
        "statuses": dict(Counter(sample.status for sample in answered)),
        "shares": [used[room] * len(rooms) / max(1, used.total()) for room in rooms],
    }


def timeline(samples: Sequence[Sample], step_s: float, budget_ms: float) -> list[dict[str, Any]]:
    start_s = min((sample.captured_s for sample in samples), default=0)
    steps = defaultdict(list)
    for sample in samples:
        steps[int((sample.captured_s - start_s) / step_s)].append(sample)
    return [
        {"from_s": step * step_s} | summarise(steps[step], step_s, budget_ms)
        for step in sorted(steps)
    ]


def generator_warning(summary: dict[str, Any], cores: float, budget_ms: float) -> str | None:
    """`cores` is the busiest generating process's CPU time for each second."""
    lag_ms = summary["generator_lag_ms"]["p99"] if summary["frames"] else 0
    if cores <= _MAX_CPU and lag_ms <= _MAX_LAG * budget_ms:
        return None
    return (
        f"the load generator is a bottleneck: it used {cores:.0%} of a core, and its captures ran "
        f"up to {lag_ms:.0f} ms late (p99). The server may hold more than this shows"
    )


def headline(summary: dict[str, Any]) -> str:
    text = (
        f"{summary['on_time']:.1%} of {summary['frames']} frames on time, "
        f"{summary['analysed_fps']:.1f} analysed a second"
    )
    latency = summary["latency_ms"]
    if latency:
        text += ", latency p50 {p50:.0f}, p99 {p99:.0f}, max {max:.0f} ms".format(**latency)
    return text


def _percentiles(values: Sequence[float]) -> dict[str, float] | None:
    if not values:
        return None
    found = np.percentile(values, [50, 99, 100], method="higher").tolist()
    return dict(zip(("p50", "p99", "max"), found, strict=True))
