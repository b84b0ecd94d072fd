"""Commands that send frames: `analyze` and `watch`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from polypwatch import TLS, Client
from polypwatch.tracking import HOLD_OFF_MS
from polypwatch.wire import blank_frame
from polypwatch_app.commands import options
from polypwatch_serving.progress import console

app = typer.Typer()


@app.command()
def analyze(
    inputs: Annotated[
        list[Path], Argument(help="Videos, images, or folders of them.", readable=False)
    ],
    out: Annotated[Path, Option(help="The folder for the results.")],
    server: options.Server = None,
    weights: options.Weights = None,
    force_detect: Annotated[
        bool, Option("--force-detect", help="Let no gate stop a frame.")
    ] = False,
    picture: options.Picture = None,
    hold_off_ms: options.HoldOff = HOLD_OFF_MS,
    deinterlace: options.Deinterlace = False,
    tls_folder: options.TlsFolder = None,
) -> None:
    """Find and classify polyps in files. Writes frames.jsonl, annotated copies and reports."""
    from polypwatch_app import analysis
    from polypwatch_app.inputs import find_inputs

    tls = TLS.from_folder(tls_folder) if tls_folder else None
    settings = analysis.Options(
        force_detect, options.parse_picture(picture), hold_off_ms, deinterlace
    )
    found, problems = find_inputs(inputs, out)
    for problem in problems:
        console.print(f"error: {problem}")
    if not found:
        raise typer.Exit(1)
    out.mkdir(parents=True, exist_ok=True)
    with (
        options.reach_server(server, weights, tls) as (address, _),
        Client(address, timeout_s=60, tls=tls) as client,
    ):
        client.analyze(blank_frame())  # fail before earlier results are replaced
        failures = analysis.analyze(client, found, out, settings)
    console.print(f"wrote {out / 'frames.jsonl'}")
    raise typer.Exit(1 if failures or problems else 0)


@app.command()
def watch(
    source: Annotated[
        str, Argument(help="A capture device, a stream's URL, a video, or a .toml list of rooms.")
    ],
    out: Annotated[Path, Option(help="The folder for procedure reports.")] = Path("reports"),
    server: options.Server = None,
    weights: options.Weights = None,
    host: Annotated[str, Option(help="Where the page listens.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="The page's port.")] = 8080,
    token: Annotated[
        str | None, Option(envvar="POLYPWATCH_TOKEN", help="A secret, needed beyond loopback.")
    ] = None,
    picture: options.Picture = None,
    hold_off_ms: options.HoldOff = HOLD_OFF_MS,
    deinterlace: options.Deinterlace = False,
    tls_folder: options.TlsFolder = None,
) -> None:
    """Assist live rooms, and show them on a web page."""
    from polypwatch_app.live import suite, web
    from polypwatch_app.live.station import open_stations

    tls = TLS.from_folder(tls_folder) if tls_folder else None
    rooms = suite.load_rooms(source, options.parse_picture(picture), deinterlace)
    with (
        web.listen(host, port, token) as listener,
        options.reach_server(server, weights, tls) as (address, _),
        open_stations(rooms, address, tls, hold_off_ms, out) as stations,
    ):
        web.serve(listener, stations, token)
