"""The `brothwatch` command.

Each command lives in its own module and imports what is heavy inside its function, so that one
command never pays for another's libraries.
"""

import atexit
import gc
import io
import os
import sys
from typing import Annotated

import typer

from brothwatch import __version__
from brothwatch.cli import (
    acetification,
    adapt,
    advice,
    audit,
    calibrate,
    check,
    collect,
    compare,
    database,
    decompose,
    demo,
    deploy,
    experiments,
    forecast,
    health,
    opcua,
    outcome,
    predict,
    prune,
    read,
    replay,
    samples,
    serve,
    simulate,
    spool,
    tags,
    trajectory,
)
from brothwatch.cli.transfer import commands as transfer
from brothwatch_models.errors import InputError

app = typer.Typer(
    help="Live concentrations and batch monitoring from bioreactor spectra.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo.demo)
app.command()(read.read)
app.command()(calibrate.calibrate)
app.command()(adapt.correct)
app.command()(adapt.transfer)
app.command()(decompose.decompose)
app.command()(predict.predict)
app.command()(check.check)
app.command()(serve.serve)
app.command()(deploy.deploy)
app.command()(health.health)
app.command()(collect.collect)
app.command()(audit.verify)
app.command()(prune.prune)
app.command()(replay.replay)
app.command("import")(transfer.import_batches)
app.command("export")(transfer.export_batches)
app.add_typer(samples.app, name="samples")
app.add_typer(database.app, name="database")
app.add_typer(spool.app, name="spool")
app.add_typer(opcua.app, name="opcua")
app.add_typer(tags.tags_app, name="tags")
app.add_typer(tags.loop_test_app, name="loop-test")
app.add_typer(compare.app, name="compare")
app.add_typer(simulate.app, name="simulate")
app.add_typer(trajectory.app, name="trajectory")
app.add_typer(outcome.app, name="outcome")
app.add_typer(forecast.app, name="forecast")
app.add_typer(advice.app, name="advice")
app.add_typer(acetification.app, name="acetification")
app.add_typer(experiments.app, name="experiments")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run a command. A user's mistake gives one message and exit status 1."""
    for stream in (sys.stdout, sys.stderr):
        # On Windows, a pipe or a file would get a code page that lacks most characters.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    # Most of a short command's objects are its libraries', which no collection can free.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="brothwatch")
    except InputError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        place = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        sys.exit(f"Error: {place}{error.strerror or error}")
