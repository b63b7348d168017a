"""`brothwatch replay`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from brothwatch.cli.connecting import LOCAL_URL, DateOrder, Timezone, Token, Url, connected
from brothwatch_models.errors import InputError


def replay(
    spectra: Annotated[Path, typer.Argument(help="A table of spectra or of named variables.")],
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
        Literal["s", "min", "h", "d"] | None,
        typer.Option(help="Of times that are numbers. By default the column's own, or else h."),
    ] = None,
    timezone: Timezone = None,
    date_order: DateOrder = None,
    pace: Annotated[
        bool, typer.Option("--pace", help="Send each row at its time, starting now.")
    ] = False,
    until_now: Annotated[
        bool, typer.Option("--until-now", help="Move the rows' dates, so that the last is now.")
    ] = False,
    start_batch: Annotated[
        str | None, typer.Option(metavar="ID", help="Start a batch with this id for the rows.")
    ] = None,
    product: Annotated[
        str | None, typer.Option(metavar="NAME", help="What the started batch makes.")
    ] = None,
    end_batch: Annotated[
        bool, typer.Option("--end-batch", help="End the started batch after its last row.")
    ] = False,
    url: Url = LOCAL_URL,
    token: Token = None,
) -> None:
    """Push a file's measurements to a running service, as fast as it stores them.

    Rows keep the dates of the table's time column. With --interval, or numbers in that column, or
    no such column, they count from --start, or else end now.
    """
    if start_batch is None and (end_batch or product):
        raise InputError("--end-batch and --product are for a batch of --start-batch: add that")
    if until_now and (start is not None or pace):
        raise InputError("--until-now sets the rows' times: leave out --start and --pace")
    from brothwatch.cli.replaying import OwnBatch, Timing, replay_file

    timing = Timing(start, interval, time_column, time_unit, timezone, date_order, pace, until_now)
    own = None if start_batch is None else OwnBatch(start_batch, product, end_batch)
    with connected(url, token) as client:
        replay_file(client, spectra, instrument, batch, timing, own)
