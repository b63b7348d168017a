"""An item as people and their scripts read it."""

import base64
from datetime import UTC, datetime, timedelta
from typing import Any

import orjson

from brothwatch.spool.items import Item, unpack
from brothwatch_drivers.measurement import Measurement
from brothwatch_models.errors import InputError

_PLAIN = ("time", "counter", "settings", "quality", "reasons", "variable_quality", "backlog")


def to_json(item: Item, refused: str | None = None) -> str:
    """One line. An item that cannot be read is given as its bytes."""
    received_at = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=item.stamp.at)
    head = {"instrument": item.instrument, "received_at": received_at, "refused": refused}
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_UTC_Z
    return orjson.dumps(head | _content(item), option=options).decode()


def _content(item: Item) -> dict[str, Any]:
    try:
        told = unpack(item)
    except InputError:
        axis = item.axis and item.axis.decode(errors="replace")
        return {"kind": "unknown", "axis": axis, "base64": base64.b64encode(item.body).decode()}
    if not isinstance(told, Measurement):
        return told.model_dump()
    return {
        "kind": "measurement",
        **{name: getattr(told, name) for name in _PLAIN},
        "axis": told.axis.to_json(),
        "values": told.values.astype(float),
        "dark": None if told.dark is None else told.dark.astype(float),
    }
