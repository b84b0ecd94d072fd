"""`polypwatch watch`: assist live rooms, and review reports."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from polypwatch import BadInputError, Room
from polypwatch.live.tracker import HOLD_OFF_MS, STALE_MS
from polypwatch_app.commands import options
from polypwatch_app.logs import start_logging

app = typer.Typer()


@app.command(
    epilog=options.examples(
        "polypwatch watch /dev/video0 --server gpu.example:8001 --tls room-1",
        "polypwatch watch suite.toml",
        "polypwatch watch --out results",
    )
)
def watch(
    source: Annotated[
        str | None,
        Argument(
            metavar="[SOURCE]",
            help="A capture device, a stream's URL, a video, or a .toml list of rooms. "
            "Without one, the page only shows the reports in --out.",
        ),
    ] = None,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for procedure reports.")] = Path(
        "reports"
    ),
    server: options.Server = None,
    weights: options.Weights = None,
    host: Annotated[str, Option(metavar="ADDRESS", help="Where the page listens.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="The page's port.")] = 8080,
    token: Annotated[
        str | None,
        Option(envvar="POLYPWATCH_TOKEN", metavar="SECRET", help="It is needed beyond loopback."),
    ] = None,
    picture: options.Picture = None,
    hold_off_ms: options.HoldOff = HOLD_OFF_MS,
    stale_ms: Annotated[
        float, Option(min=1, metavar="MS", help="The age at which an answer is too old to show.")
    ] = STALE_MS,
    deinterlace: options.Deinterlace = False,
    tls_folder: options.TlsFolder = None,
) -> None:
    """Assist live rooms on a web page, and review their reports there."""
    from polypwatch_app.live import suite, web
    from polypwatch_app.live.recorder import prepare_folder
    from polypwatch_app.live.station import open_stations

    start_logging()
    if source is None:
        if not out.is_dir():
            raise BadInputError(f"name a SOURCE, or a folder of reports with --out: {out} is none")
        with web.listen(host, port, token) as listener:
            web.serve(listener, [], out, token)
        return
    tls = options.parse_tls(tls_folder)
    rooms = suite.load_rooms(source, options.parse_picture(picture), deinterlace)
    prepare_folder(out)
    open_room = partial(Room, tls=tls, hold_off_ms=hold_off_ms, stale_ms=stale_ms)
    with (
        web.listen(host, port, token) as listener,
        options.reach_server(server, weights, tls) as addresses,
        open_stations(rooms, partial(open_room, addresses.grpc), out) as stations,
    ):
        web.serve(listener, stations, out, token)
