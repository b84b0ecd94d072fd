"""Options that several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, NamedTuple

from typer import Option

from polypwatch import TLS, BadInputError, Rect

Weights = Annotated[
    Path | None,
    Option(metavar="DIR", help="A folder of weights.", show_default="the default weights"),
]
Server = Annotated[
    str | None, Option(metavar="HOST:PORT", help="A running server.", show_default="start one")
]
TlsFolder = Annotated[
    Path | None,
    Option("--tls", metavar="DIR", help="Holds ca.pem, cert.pem and key.pem, for mutual TLS."),
]
Picture = Annotated[
    str | None,
    Option(metavar="X,Y,W,H", help="Where the endoscope's picture is.", show_default="find it"),
]
HoldOff = Annotated[
    float, Option(min=0, metavar="MS", help="How long a polyp must be seen before its alert.")
]
Deinterlace = Annotated[
    bool, Option("--deinterlace", help="For video that is interlaced without saying so.")
]
Data = Annotated[
    Path, Option(metavar="PATH", help="A manifest, or the folder of public data sets.")
]


class Addresses(NamedTuple):
    grpc: str
    metrics: str | None = None


def examples(*commands: str) -> str:
    """The end of a command's help."""
    title = "Example:" if len(commands) == 1 else "Examples:"
    # After \b, a paragraph is not wrapped.
    return "\n".join(["\b", title, *(f"  {command}" for command in commands)])


def parse_picture(text: str | None) -> Rect | None:
    if text is None:
        return None
    try:
        return Rect._make(map(int, text.split(",")))
    except (TypeError, ValueError):
        raise BadInputError(f"--picture takes four whole numbers, X,Y,W,H, not {text!r}") from None


def parse_tls(folder: Path | None) -> TLS | None:
    return TLS.from_folder(folder) if folder else None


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
    from polypwatch_app.hosting.runtime import serving_repository
    from polypwatch_app.hosting.serving import serve_briefly

    with serving_repository(weights) as repository, serve_briefly(repository) as endpoints:
        yield Addresses(endpoints.address, f"{endpoints.host}:{endpoints.metrics_port}")
