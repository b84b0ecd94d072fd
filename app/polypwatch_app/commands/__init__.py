"""The subcommands. Each imports torch and other heavy libraries only when it runs."""

from typing import Annotated

import typer

import polypwatch
from polypwatch_app.commands import analyze, data, doctor, load, models, options, rooms, server

app = typer.Typer(
    help="Polyp detection and optical diagnosis. Research software, not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # a traceback with locals would print frames
    rich_markup_mode=None,  # plain help, in which a flag shows no type
    epilog=options.examples("polypwatch analyze colon.mp4 --out results"),
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"polypwatch {polypwatch.__version__}")
        raise typer.Exit


@app.callback()
def _common_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


for module in (analyze, rooms, server, doctor, load, models):
    app.add_typer(module.app)
app.add_typer(data.app, name="data")
