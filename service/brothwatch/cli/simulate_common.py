"""What the `simulate` commands share."""

import json
from collections.abc import Mapping
from typing import Annotated

import typer

Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free port.")]
Seed = Annotated[int, typer.Option(help="Picks the batch.")]
Step = Annotated[float, typer.Option(help="Hours of the batch between measurements.")]
Wait = Annotated[bool, typer.Option("--wait", help="Start only once a client is reading.")]


def plant_entry(keys: Mapping[str, object]) -> str:
    """An instrument's table in the plant file."""
    lines = (f"{key} = {_toml(value)}\n" for key, value in keys.items())
    return f"[[reactors.instruments]]\n{''.join(lines)}"


def _toml(value: object) -> str:
    if not isinstance(value, Mapping):
        return json.dumps(value, ensure_ascii=False)
    return f"{{ {', '.join(f'{_toml(key)} = {_toml(each)}' for key, each in value.items())} }}"
