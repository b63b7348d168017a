"""`brothwatch read`: show what was understood of a file."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from brothwatch.cli.output import results


class DateOrder(StrEnum):
    """How a date such as 02/03/2026 is read."""

    day_first = "day-first"
    month_first = "month-first"


DateOrderOption = Annotated[
    DateOrder | None, typer.Option(help="How dates such as 02/03/2026 are read.")
]


def read(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A table, an instrument's file, or a folder.")
    ],
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the axis and every measurement as JSON.")
    ] = False,
    date_order: DateOrderOption = None,
) -> None:
    """Show the axis, the measurements and the describing columns found in a file."""
    from brothwatch.cli.spectra_view import json_pieces, overview
    from brothwatch_drivers.formats import read_measurements

    spectra = read_measurements(file, date_order=date_order.value if date_order else None)
    with results():
        for piece in json_pieces(spectra) if as_json else overview(spectra):
            print(piece)
