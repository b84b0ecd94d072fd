"""The command that sizes a server: `capacity`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from polypwatch import Client
from polypwatch_app.commands import options
from polypwatch_app.load.scenarios import BUDGET_MS, FPS, ON_TIME, SCENARIOS
from polypwatch_serving.progress import console

app = typer.Typer()


@app.command(
    epilog=options.examples(
        "polypwatch capacity recordings/ --server gpu.example:8001 --tls room-1"
    )
)
def capacity(
    frames: Annotated[
        list[Path] | None,
        Argument(help="Videos, images or folders to send.", show_default="the synthetic clip"),
    ] = None,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the results.")] = Path(
        "out/capacity"
    ),
    server: options.Server = None,
    metrics: Annotated[
        str | None, Option(metavar="HOST:PORT", help="That server's metrics, for its stages.")
    ] = None,
    weights: options.Weights = None,
    fps: Annotated[int, Option(min=1, max=240, metavar="N", help="Each room's frame rate.")] = FPS,
    budget_ms: Annotated[
        float, Option(min=1, max=500, metavar="MS", help="From capture to answer.")
    ] = BUDGET_MS,
    on_time: Annotated[
        float,
        Option(
            min=0.5, max=1, metavar="SHARE", help="The share of frames that must meet the budget."
        ),
    ] = ON_TIME,
    scenario: Annotated[
        Literal["typical", "polyps", "in-phase"],
        Option(help="A polyp in a tenth of the frames, or in all, or cameras in step."),
    ] = "typical",
    seconds: Annotated[int, Option(min=3, metavar="N", help="The length of each trial.")] = 20,
    max_rooms: Annotated[
        int, Option(min=1, max=512, metavar="N", help="Where the search stops.")
    ] = 128,
    tls_folder: options.TlsFolder = None,
) -> None:
    """Find how many rooms a server holds. It overloads the server: run it out of hours."""
    from polypwatch_app.load.capacity import Goal, Trials, find_capacity
    from polypwatch_app.load.footage import load_footage
    from polypwatch_app.load.page import verdict, write_capacity
    from polypwatch_app.load.rooms import Load

    tls = options.parse_tls(tls_folder)
    goal = Goal(fps, budget_ms, on_time, max_rooms)
    chosen = SCENARIOS[scenario]
    out.mkdir(parents=True, exist_ok=True)
    with options.reach_server(server, weights, tls) as (address, own_metrics):
        with Client(address, timeout_s=60, tls=tls) as client:
            footage = load_footage(client, frames or [], chosen.polyp_share)
        load = Load(address, tls, footage, chosen, fps)
        found = find_capacity(goal, Trials(load, own_metrics or metrics, seconds, budget_ms).run)
    found = {
        "goal": asdict(goal),
        "scenario": scenario,
        "frames": [str(path) for path in frames or []],
        "seconds": seconds,
        "server": server or "embedded, on the load generator's machine",
    } | found
    console.print(*found["warnings"], f"wrote {write_capacity(found, out)}", sep="\n")
    typer.echo(verdict(found))
