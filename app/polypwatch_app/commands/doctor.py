"""`polypwatch doctor`: check a room or a server."""

import itertools
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from polypwatch.client import DEFAULT_SERVER
from polypwatch_app.commands import options

app = typer.Typer()


@app.command(
    epilog=options.examples(
        "polypwatch doctor /dev/video0 --server gpu.example:8001 --tls room-1",
        "polypwatch doctor --tls certs/server --weights weights/our-site",
    )
)
def doctor(
    source: Annotated[
        str | None,
        Argument(metavar="[SOURCE]", help="A room's source or a .toml list, as `watch` takes it."),
    ] = None,
    server: Annotated[str, Option(metavar="HOST:PORT", help="The server.")] = DEFAULT_SERVER,
    tls_folder: options.TlsFolder = None,
    weights: Annotated[
        Path | None, Option(metavar="DIR", help="The weights that the server should have.")
    ] = None,
    picture: options.Picture = None,
) -> None:
    """Check the certificate, the server, its answers and their delay, and a room's video."""
    from polypwatch_app import doctor as checks
    from polypwatch_app.live.suite import load_rooms

    tls = options.parse_tls(tls_folder)
    rooms = load_rooms(source, options.parse_picture(picture), False) if source else []
    has_failed = False
    for finding in itertools.chain(
        [checks.check_certificate(tls)] if tls else [],
        checks.check_server(server, tls, weights),
        *map(checks.check_source, rooms),
    ):
        typer.echo(finding)
        has_failed |= finding.outcome == "FAILED"
    raise typer.Exit(int(has_failed))
