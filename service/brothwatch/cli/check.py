"""`brothwatch check`."""

from pathlib import Path
from typing import Annotated

import typer


def check(plant_file: Annotated[Path, typer.Argument(help="The plant file.")]) -> None:
    """Check a plant file and show what it describes, without starting anything."""
    from brothwatch.config import load_config
    from brothwatch.engine.clock import SECOND
    from brothwatch_models.errors import InputError

    plant = load_config(plant_file).plant
    if not plant.reactors:
        raise InputError(f"{plant_file} has no reactor: add a [[reactors]] table with an id")
    print(f"{plant_file} is valid.")
    for reactor in plant.reactors:
        print(f"Reactor {reactor.id}" + ("" if reactor.instruments else ": no instruments"))
        for each in reactor.instruments:
            axis = each.axis or "axis from the instrument"
            print(f"  {each.id}: {each.driver}, {axis}, stale after {each.max_age / SECOND:g} s")
