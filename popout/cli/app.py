"""The `popout` command. Each command imports its pipeline when it runs, so that help is quick."""

import signal
import sys
from typing import Annotated

import typer

from popout import __version__
from popout.cli import evaluate, models, predict, results, run, train
from popout.errors import PopoutError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(run.demo)
app.command()(run.run)
app.command()(predict.predict)
app.command()(results.status)
app.command()(results.report)
app.command()(results.export)
app.command("eval")(evaluate.evaluate)
app.add_typer(train.app, name="train")
app.command()(models.models)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"popout {__version__}")
        raise typer.Exit


@app.callback()
def _popout(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Salient object detection for whole image archives."""


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="popout")
    except PopoutError as error:
        sys.exit("error: " + str(error).replace("\n", "\n       "))
