"""Laboratory values as a request carries them. A command sends them without loading the API."""

from collections.abc import Mapping
from typing import Any

from brothwatch_models.samples import Bound, Reading


def readings_json(readings: Mapping[str, Reading]) -> dict[str, Any]:
    """The `values` and `units` of a request."""
    return {
        "values": {n: str(r) if isinstance(r, Bound) else r for n, (r, _) in readings.items()},
        "units": {name: unit for name, (_, unit) in readings.items() if unit},
    }
