"""The subcommands. Each imports torch and other heavy libraries only when it runs."""

import typer

from polypwatch_app.commands import data, load, models, rooms, server

app = typer.Typer(
    help="Polyp detection and optical diagnosis. Research software, not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # a traceback with locals would print frames
    rich_markup_mode="markdown",
)
for module in (rooms, server, load, models):
    app.add_typer(module.app)
app.add_typer(data.app, name="data")
