"""`brothwatch read`: show what was understood of a file."""

from pathlib import Path
from typing import Annotated

import typer

from brothwatch.cli.connecting import DateOrder
from brothwatch.cli.output import results
from brothwatch_models.errors import InputError


def read(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A table, an instrument's file, or a folder.")
    ],
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the axis and every measurement as JSON.")
    ] = False,
    axis_only: Annotated[
        bool, typer.Option("--axis", help="Print only the axis, as a plant file states it.")
    ] = False,
    date_order: DateOrder = None,
) -> None:
    """Show the axis, the measurements and the describing columns found in a file."""
    if as_json and axis_only:
        raise InputError("give either --json or --axis")
    from brothwatch.cli.spectra_view import json_pieces, overview, plant_lines
    from brothwatch_drivers.formats import read_measurements

    spectra = read_measurements(file, date_order=date_order)
    view = plant_lines if axis_only else json_pieces if as_json else overview
    with results():
        for piece in view(spectra):
            print(piece)
