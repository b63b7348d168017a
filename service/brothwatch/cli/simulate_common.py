"""What the `simulate` commands share."""

from collections.abc import Mapping
from typing import Annotated

import typer

from brothwatch.cli.output import toml_lines

Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free port.")]
Seed = Annotated[int, typer.Option(help="Picks the batch.")]
Step = Annotated[float, typer.Option(help="Hours of the batch between measurements.")]
Wait = Annotated[bool, typer.Option("--wait", help="Start only once a client is reading.")]


def plant_entry(keys: Mapping[str, object]) -> str:
    """An instrument's table in the plant file."""
    return "\n".join(["[[reactors.instruments]]", *toml_lines(keys), ""])
