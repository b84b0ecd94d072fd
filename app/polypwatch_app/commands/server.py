"""Commands for whoever runs the server: `serve`, `export` and `certs`."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from polypwatch_app.commands import options
from polypwatch_app.logs import start_logging
from polypwatch_serving.progress import console
from polypwatch_serving.weights.format import DEFAULT_WEIGHTS

app = typer.Typer()
Port = Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes a free port.")]


@app.command(epilog=options.examples("polypwatch serve --weights weights/our-site"))
def serve(
    grpc_port: Port = 8001,
    http_port: Port = 8000,
    metrics_port: Port = 8002,
    weights: options.Weights = None,
    runtime: Annotated[
        Literal["auto", "cpu", "cuda", "pytorch"],
        Option(help="OpenVINO on the CPU, ONNX Runtime on CUDA, or PyTorch. auto prefers a GPU."),
    ] = "auto",
    tls_folder: options.TlsFolder = None,
) -> None:
    """Run the pipeline on the embedded Triton, on loopback, until Ctrl-C."""
    from polypwatch_app.hosting.runtime import serving_repository
    from polypwatch_app.hosting.serving import serve_forever
    from polypwatch_serving.triton.endpoints import Endpoints

    start_logging()
    tls = options.parse_tls(tls_folder)
    endpoints = Endpoints(grpc_port, http_port, metrics_port, tls=tls).checked()
    with serving_repository(weights, runtime) as repository:
        serve_forever(repository, endpoints)


@app.command(epilog=options.examples("polypwatch export --out models --target gpu"))
def export(
    out: Annotated[Path, Option(metavar="DIR", help="The model repository to write or replace.")],
    target: Annotated[Literal["cpu", "gpu"], Option(help="gpu writes FP16 graphs.")] = "cpu",
    weights: options.Weights = None,
) -> None:
    """Write a Triton model repository, and check each graph against PyTorch."""
    from polypwatch_export import repository

    metadata = repository.export(weights or DEFAULT_WEIGHTS, out, target)
    console.print(f"wrote {out}: model {metadata.model_version}, for a {target.upper()}")


@app.command(
    epilog=options.examples(
        "polypwatch certs certs --server gpu.example --room room-1 --room room-2",
        "polypwatch certs certs --renew",
    )
)
def certs(
    out: Annotated[Path, Argument(metavar="DIR", help="The site's folder of certificates.")],
    server: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A name or address by which rooms reach the server."),
    ] = None,
    room: Annotated[
        list[str] | None, Option(metavar="NAME", help="A room that needs a certificate.")
    ] = None,
    renew: Annotated[
        bool, Option("--renew", help="Issue the named certificates again, or else all of them.")
    ] = False,
) -> None:
    """Make a site's authority and certificates for mutual TLS, add to them, or renew them."""
    from polypwatch_app.hosting.certificates import make_certificates, renew_certificates

    issue = renew_certificates if renew else make_certificates
    for folder in issue(out, server or [], room or []):
        console.print(f"wrote {folder}")
