"""Many measurements on one axis in one body, as `import` and `export` move them.

The first line is JSON: `axis`, `dtype`, and `rows` with each measurement's `time` and, where it has
them, `counter`, `settings`, `quality`, `reasons`, `variable_quality` and `"dark": true`. Then come
each row's values as little-endian floats, and then the dark readings as float64.
"""

import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson

from brothwatch.api import payload
from brothwatch.engine.clock import to_micros, to_text
from brothwatch_drivers.measurement import Measurement
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError

MEDIA_TYPE = "application/vnd.brothwatch.bundle"


def pack(measurements: Sequence[Measurement], **more: Any) -> bytes:
    """Measurements with times, on one axis. `more` goes into the first line."""
    values = np.array([each.values for each in measurements], dtype="<f8")
    with np.errstate(over="ignore"):
        narrow = values.astype("<f4")
    if np.array_equal(narrow, values, equal_nan=True):
        values = narrow
    darks = np.array([each.dark for each in measurements if each.dark is not None], dtype="<f8")
    head = {
        "axis": measurements[0].axis.to_json() if measurements else None,
        "dtype": values.dtype.name,
        "rows": [_row(each) for each in measurements],
        **more,
    }
    return b"".join((orjson.dumps(head), b"\n", values.tobytes(), darks.tobytes()))


def unpack(body: bytes) -> tuple[list[Measurement], dict[str, Any]]:
    """The measurements, and the first line."""
    split = body.find(b"\n")
    match head := payload.load_json(body[:split] if split > 0 else b"null"):
        case {"rows": []}:
            return [], head
        case {"axis": dict(), "dtype": "float32" | "float64", "rows": list(rows)}:
            payload.refuse_long_list(rows)
        case _:
            raise InputError("a bundle begins with a line of JSON that has axis, dtype and rows")
    try:
        axis = Axis.from_json(head["axis"])
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(f"the bundle's axis cannot be used: {error}") from None
    if wrong := [row for row in rows if not isinstance(row, dict)]:
        raise InputError(f"a bundle's row must be an object, got {reprlib.repr(wrong[0])}")
    dtype, width = np.dtype(payload.DTYPES[head["dtype"]]), len(axis)
    count, dark_count = len(rows) * width, sum(row.get("dark") is True for row in rows) * width
    darks_at = split + 1 + count * dtype.itemsize
    if len(body) != darks_at + 8 * dark_count:
        raise InputError(
            f"the bundle has {len(body)} bytes, but its first line calls for "
            f"{darks_at + 8 * dark_count}: send it whole"
        )
    values = np.frombuffer(body, dtype, count, split + 1).reshape(-1, width)
    darks = iter(np.frombuffer(body, "<f8", dark_count, darks_at).reshape(-1, width))
    return [
        payload.described(row, axis, own, next(darks) if row.get("dark") is True else None)
        for row, own in zip(rows, values, strict=True)
    ], head


def _row(measurement: Measurement) -> dict[str, Any]:
    row = {
        "time": measurement.time and to_text(to_micros(measurement.time)),
        "settings": dict(measurement.settings),
        "quality": measurement.quality != "good" and measurement.quality,
        "reasons": measurement.reasons,
        "variable_quality": dict(measurement.variable_quality),
        "dark": measurement.dark is not None,
    }
    counted = {} if measurement.counter is None else {"counter": measurement.counter}
    return {key: each for key, each in row.items() if each} | counted
