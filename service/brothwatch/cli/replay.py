"""`brothwatch replay`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from brothwatch.cli.serve import TOKEN_VARIABLE
from brothwatch_models.errors import InputError


def replay(
    spectra: Annotated[Path, typer.Argument(help="A table of spectra or of named variables.")],
    url: Annotated[str, typer.Option(help="The service, like http://127.0.0.1:8000.")],
    instrument: Annotated[str, typer.Option(metavar="ID", help="The instrument to push to.")],
    start: Annotated[
        str | None, typer.Option(metavar="TIME", help="The first row's time, with a zone.")
    ] = None,
    interval: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Between the rows' times.")
    ] = None,
    batch: Annotated[
        str | None, typer.Option(metavar="ID", help="Only the rows of this batch.")
    ] = None,
    time_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: time, if there is one.")
    ] = None,
    time_unit: Annotated[
        Literal["s", "min", "h", "d"], typer.Option(help="Of a time column that holds numbers.")
    ] = "h",
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="Of times in the table that have none.")
    ] = None,
    pace: Annotated[
        bool, typer.Option("--pace", help="Send each row at its time, starting now.")
    ] = False,
    token: Annotated[
        str | None, typer.Option(envvar=["BROTHWATCH_TOKEN", TOKEN_VARIABLE], show_default=False)
    ] = None,
) -> None:
    """Push a file's measurements to a running service, as fast as it stores them.

    Rows keep the dates of the table's time column. With --interval, or numbers in that column, or
    no such column, they count from --start, or else end now.
    """
    if not token:
        raise InputError("no token: set BROTHWATCH_TOKEN to one that the service accepts")
    from brothwatch.cli.replaying import Timing, replay_file

    timing = Timing(start, interval, time_column, time_unit, timezone, pace)
    replay_file(spectra, url, token.strip(), instrument, batch, timing)
