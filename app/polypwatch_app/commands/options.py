"""Options that several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, NamedTuple

from typer import Option

from polypwatch import TLS, BadInputError, Rect

Weights = Annotated[
    Path | None, Option(help="A folder of weights.", show_default="the default weights")
]
Server = Annotated[
    str | None, Option(metavar="HOST:PORT", help="A running server.", show_default="start one")
]
TlsFolder = Annotated[
    Path | None, Option("--tls", help="A folder with ca.pem, cert.pem and key.pem, for mutual TLS.")
]
Picture = Annotated[
    str | None,
    Option(metavar="X,Y,W,H", help="Where the endoscope's picture is.", show_default="find it"),
]
HoldOff = Annotated[float, Option(min=0, help="How long a polyp must be seen before its alert.")]
Deinterlace = Annotated[
    bool, Option("--deinterlace", help="For video that is interlaced without saying so.")
]
Data = Annotated[Path, Option(help="A manifest, or the folder of public data sets.")]


def parse_picture(text: str | None) -> Rect | None:
    if text is None:
        return None
    try:
        return Rect._make(map(int, text.split(",")))
    except (TypeError, ValueError):
        raise BadInputError(f"--picture takes four whole numbers, X,Y,W,H, not {text!r}") from None


class Addresses(NamedTuple):
    grpc: str
    metrics: str | None = None


@contextmanager
def reach_server(server: str | None, weights: Path | None, tls: TLS | None) -> Iterator[Addresses]:
    """`server`, or an embedded one that lives as long as the block."""
    if server:
        if weights:
            raise BadInputError("--weights has no effect with --server, which has its own")
        yield Addresses(server)
        return
    if tls:
        raise BadInputError("--tls needs --server")
    from polypwatch_export.launch import serving_repository
    from polypwatch_serving.server import TritonServer
    from polypwatch_serving.watchdog import Watchdog

    with (
        serving_repository(weights) as repository,
        TritonServer(repository) as triton,
        Watchdog(triton),
    ):
        yield Addresses(triton.address, f"{triton.endpoints.host}:{triton.endpoints.metrics_port}")
