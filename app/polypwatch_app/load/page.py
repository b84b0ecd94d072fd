"""Write what `polypwatch capacity` found as JSON and as a self-contained page."""

import json
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from polypwatch_app.pages import templates
from polypwatch_serving.files.whole import write_text
from polypwatch_training.plotting import draw_all

FORMAT_VERSION = 1
Found = dict[str, Any]

# These networks run inside a stage, and for only some of its frames. Their mean is one over calls
# and the stage's is one over frames, so the two cannot share an axis.
_CALLERS = {"afp_net": "detect", "classifier": "classify"}


def verdict(found: Found) -> str:
    """The result in one sentence."""
    goal = found["goal"]
    rooms = found["rooms"]
    terms = f"with {100 * goal['on_time']:g}% of frames within {goal['budget_ms']:g} ms"
    if rooms:
        count = f"{'At least ' if rooms == goal['max_rooms'] else ''}{rooms}"
        return (
            f"{count} {'room fits' if rooms == 1 else 'rooms fit'} at {goal['fps']} fps, {terms}."
        )
    if found["fps"]:
        return f"No room fits at {goal['fps']} fps. One fits at {found['fps']} fps, {terms}."
    latency = found["trials"][-1]["latency_ms"]
    cause = f"a frame takes up to {latency['p99']:.0f} ms" if latency else "no frame was answered"
    return f"No room fits at any frame rate, {terms}: even at 1 fps, {cause}."


def write_capacity(found: Found, out: Path) -> Path:
    content = {"format_version": FORMAT_VERSION} | found
    write_text(out / "capacity.json", json.dumps(content, indent=1, allow_nan=False) + "\n")
    plots = {
        "Latency of the answered frames": _latency,
        "Each room's share, under the most load": _shares,
        "Mean batch size": _batches,
        "Time in each stage": _stages,
    }
    html = templates.get_template("capacity.html").render(
        verdict=verdict(found),
        plots=draw_all(found, plots),
        stages=_last_that_held(found)["stages"],
        callers=_CALLERS,
        **found,
    )
    page = out / "capacity.html"
    write_text(page, html)
    return page


def _by_load(axes: Axes, found: Found) -> list[tuple[int, Found]]:
    """The trials along the axis that was searched."""
    key, label = ("rooms", "rooms") if found["rooms"] else ("fps", "frame rate of one room")
    axes.set_xlabel(label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return sorted(((trial[key], trial) for trial in found["trials"]), key=lambda pair: pair[0])


def _latency(axes: Axes, found: Found) -> None:
    rows = [(x, trial["latency_ms"]) for x, trial in _by_load(axes, found) if trial["latency_ms"]]
    for name in ("p50", "p99"):
        axes.plot([x for x, _ in rows], [latency[name] for _, latency in rows], "o-", label=name)
    axes.axhline(found["goal"]["budget_ms"], linestyle=":", color="grey", label="budget")
    axes.set(ylabel="ms from the scheduled capture", ylim=0)


def _shares(axes: Axes, found: Found) -> None:
    trial = max(found["trials"], key=lambda trial: trial["rooms"] * trial["fps"])
    axes.bar(range(1, len(trial["shares"]) + 1), trial["shares"], label="analysed frames")
    axes.axhline(1, linestyle=":", color="grey", label="an equal share")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="room", ylim=(0, 1.3 * max([1, *trial["shares"]])))


def _batches(axes: Axes, found: Found) -> None:
    trials = _by_load(axes, found)
    for model in sorted({model for _, trial in trials for model in trial["stages"]}):
        rows = [(x, t["stages"][model]["batch"]) for x, t in trials if model in t["stages"]]
        axes.plot(*zip(*rows, strict=True), "o-", label=model)


def _stages(axes: Axes, found: Found) -> None:
    trial = _last_that_held(found)
    stages = {name: stage for name, stage in trial["stages"].items() if name not in _CALLERS}
    if stages:
        compute = [stage["compute_ms"] for stage in stages.values()]
        queue = [stage["queue_ms"] for stage in stages.values()]
        axes.barh(list(stages), compute, label="computing")
        axes.barh(list(stages), queue, left=compute, label="queueing")
        axes.set_xlabel(f"mean ms for a frame, with {trial['rooms']} at {trial['fps']} fps")


def _last_that_held(found: Found) -> Found:
    held: list[Found] = [trial for trial in found["trials"] if trial["holds"]]
    return (held or found["trials"])[-1]
