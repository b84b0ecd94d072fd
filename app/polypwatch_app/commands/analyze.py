"""`polypwatch analyze`: find and classify the polyps in files."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from polypwatch import Client, Priority
from polypwatch.live.tracker import HOLD_OFF_MS
from polypwatch_app.commands import options
from polypwatch_serving.progress import console

app = typer.Typer()


@app.command(
    epilog=options.examples(
        "polypwatch analyze recordings/ --out results",
        "polypwatch analyze colon.mp4 --out results --server gpu.example:8001 --tls room-1",
    )
)
def analyze(
    inputs: Annotated[
        list[Path],
        Argument(metavar="INPUT", help="Videos, images, or folders of them.", readable=False),
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the results.")],
    server: options.Server = None,
    weights: options.Weights = None,
    force_detect: Annotated[
        bool, Option("--force-detect", help="Run the detector on every frame of a video.")
    ] = False,
    picture: options.Picture = None,
    hold_off_ms: options.HoldOff = HOLD_OFF_MS,
    deinterlace: options.Deinterlace = False,
    annotate: Annotated[
        bool, Option("--annotate/--no-annotate", help="Write a copy of each input with markers.")
    ] = True,
    tls_folder: options.TlsFolder = None,
) -> None:
    """Find and classify polyps in files. After an interruption, run it again to go on."""
    from polypwatch_app.analysis import batch
    from polypwatch_app.analysis.folder import FRAMES_FILE
    from polypwatch_app.analysis.inputs import find_inputs
    from polypwatch_app.analysis.options import Options

    tls = options.parse_tls(tls_folder)
    settings = Options(
        force_detect, options.parse_picture(picture), hold_off_ms, deinterlace, annotate
    )
    found, problems = find_inputs(inputs)
    for problem in problems:
        console.print(f"error: {problem}")
    if not found:
        raise typer.Exit(1)
    out.mkdir(parents=True, exist_ok=True)
    with (
        options.reach_server(server, weights, tls) as addresses,
        Client(addresses.grpc, timeout_s=60, tls=tls, priority=Priority.BULK) as client,
    ):
        failures = batch.analyze(client, found, out, settings)
    console.print(f"each frame is a line of {out / FRAMES_FILE}")
    raise typer.Exit(1 if failures or problems else 0)
