"""`polypwatch analyze` finds the polyps in files, and `polypwatch study` sums them up."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from polypwatch import BadInputError, Client, Priority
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
    _write_study(out)
    raise typer.Exit(1 if failures or problems else 0)


@app.command(epilog=options.examples("polypwatch study results"))
def study(
    results: Annotated[Path, Argument(metavar="DIR", help="The --out of `polypwatch analyze`.")],
) -> None:
    """Write the tables and the index page of a results folder again, as after a review."""
    if not results.is_dir() or not _write_study(results):
        raise BadInputError(f"{results} holds no report of a video")


def _write_study(results: Path) -> bool:
    from polypwatch_app.analysis.folder import locked
    from polypwatch_app.study.writing import write_study

    with locked(results):
        files = write_study(results)
    if files:
        page, *tables = files
        console.print(f"the study is {page}, with {', '.join(table.name for table in tables)}")
    return bool(files)
