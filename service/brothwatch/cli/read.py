"""`brothwatch read`: show what was understood of a file."""

from pathlib import Path
from typing import Annotated

import typer

from brothwatch.cli.connecting import DateOrder
from brothwatch.cli.output import results


def read(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A table, an instrument's file, or a folder.")
    ],
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the axis and every measurement as JSON.")
    ] = False,
    date_order: DateOrder = None,
) -> None:
    """Show the axis, the measurements and the describing columns found in a file."""
    from brothwatch.cli.spectra_view import json_pieces, overview
    from brothwatch_drivers.formats import read_measurements

    spectra = read_measurements(file, date_order=date_order)
    with results():
        for piece in json_pieces(spectra) if as_json else overview(spectra):
            print(piece)
