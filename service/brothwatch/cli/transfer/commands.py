"""`brothwatch import` and `brothwatch export`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from brothwatch.cli.connecting import LOCAL_URL, DateOrder, Timezone, Token, Url, connected
from brothwatch.cli.options import names_in
from brothwatch.cli.output import progress_bar, results


def import_batches(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(help="An export's folder, or tables and folders of measurements."),
    ] = None,
    instrument: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Whose measurements: once, or once for each path."),
    ] = None,
    batch_table: Annotated[
        list[Path] | None,
        typer.Option(metavar="TABLE", help="A row for each batch. Several are joined."),
    ] = None,
    samples: Annotated[
        list[Path] | None, typer.Option(metavar="TABLE", help="Laboratory values.")
    ] = None,
    notes: Annotated[
        list[Path] | None, typer.Option(metavar="TABLE", help="Feeds and notes.")
    ] = None,
    conditions: Annotated[
        str | None, typer.Option(metavar="A,B", help="Batch tables' columns of conditions.")
    ] = None,
    outcomes: Annotated[
        str | None, typer.Option(metavar="A,B", help="Batch tables' columns of outcomes.")
    ] = None,
    good_labels: Annotated[
        str, typer.Option(metavar="A,B", help="The words in a `label` column that mean good.")
    ] = "good",
    batch: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Only this batch. Given once, it takes rows with none."),
    ] = None,
    reactor: Annotated[
        str | None, typer.Option(metavar="ID", help="Of batches that have no measurements.")
    ] = None,
    product: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of batches whose tables give none.")
    ] = None,
    batch_column: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="In the tables that have it.")
    ] = None,
    time_column: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="In the tables that have it.")
    ] = None,
    time_unit: Annotated[
        Literal["s", "min", "h", "d"] | None,
        typer.Option(help="Of times that are numbers, counted from the batch's start."),
    ] = None,
    interval: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="Between rows that are counted, or have no time."),
    ] = None,
    timezone: Timezone = None,
    date_order: DateOrder = None,
    start: Annotated[
        str, typer.Option(metavar="TIME", help="Where made-up dates begin.")
    ] = "2000-01-01T00:00:00Z",
    allow_missing: Annotated[
        bool, typer.Option("--allow-missing", help="Store variables with no column as missing.")
    ] = False,
    skip_outside: Annotated[
        bool, typer.Option("--skip-outside", help="Leave out rows outside their batch's dates.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check everything, and store nothing.")
    ] = False,
    url: Url = LOCAL_URL,
    token: Token = None,
) -> None:
    """Load finished batches into a running service. Repeating it is safe.

    They move no live value or alarm. An import cannot be undone, so try --dry-run first.
    """
    from brothwatch.cli.transfer.reporting import print_report, remark_all
    from brothwatch.transfer.history import Wishes
    from brothwatch.transfer.importing import import_history

    wishes = Wishes(
        paths=paths or (),
        instruments=instrument or (),
        batch_tables=batch_table or (),
        samples=samples or (),
        notes=notes or (),
        conditions=names_in(conditions, "--conditions") or (),
        outcomes=names_in(outcomes, "--outcomes") or (),
        good_labels=names_in(good_labels, "--good-labels") or (),
        only=batch or (),
        reactor=reactor,
        product=product,
        batch_columns=batch_column or (),
        time_columns=time_column or (),
        time_unit=time_unit,
        interval=interval,
        timezone=timezone,
        date_order=date_order,
        start=start,
        allow_missing=allow_missing,
        skip_outside=skip_outside,
        dry_run=dry_run,
    )
    with connected(url, token) as client:
        report = import_history(client, wishes, progress_bar, remark_all)
    with results():
        print_report(report, dry_run)


def export_batches(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    batch: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Only this batch. May be repeated.")
    ] = None,
    reactor: Annotated[
        str | None, typer.Option(metavar="ID", help="Only this reactor's batches.")
    ] = None,
    product: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this product's batches.")
    ] = None,
    url: Url = LOCAL_URL,
    token: Token = None,
) -> None:
    """Write finished batches as CSV tables, which `import` reads back without loss."""
    from brothwatch.cli.transfer import exporting

    with connected(url, token) as client:
        exporting.export(client, folder, batch or (), reactor, product)
