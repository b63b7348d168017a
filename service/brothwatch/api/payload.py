"""Reading measurements out of a request body."""

import reprlib
import struct
from collections.abc import Mapping
from typing import Any, NamedTuple, get_args

import numpy as np
import orjson
from starlette.exceptions import HTTPException

from brothwatch.engine.clock import parse_time
from brothwatch_drivers.measurement import Measurement
from brothwatch_models.arrays import FloatArray
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError
from brothwatch_models.quality import Quality

MAX_LIST = 1000
MAX_SETTINGS_BYTES = 4096

_KEYS = ("time", "values", "counter", "dark", "settings", "quality", "reasons", "variable_quality")
_QUALITIES = get_args(Quality)
DTYPES = {"float32": "<f4", "float64": "<f8"}
_MAX_COUNTER = 2**63 - 1


class Parsed(NamedTuple):
    measurements: list[Measurement]
    is_list: bool


def load_json(body: bytes) -> Any:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError as error:
        hint = " Write a missing value as null." if b"NaN" in body or b"Infinity" in body else ""
        raise HTTPException(400, f"the body is not valid JSON: {error}.{hint}") from None


def parse_json(body: bytes, axis: Axis) -> Parsed:
    """One measurement or a list of them."""
    document = load_json(body)
    if not isinstance(document, list):
        return Parsed([_measurement(document, axis)], False)
    refuse_long_list(document)
    measurements = []
    for index, item in enumerate(document):
        try:
            measurements.append(_measurement(item, axis))
        except InputError as error:
            raise InputError(f"item {index}: {error}. Nothing of the list was stored") from None
    return Parsed(measurements, True)


def refuse_long_list(items: list[Any]) -> None:
    if len(items) > MAX_LIST:
        detail = f"the list has {len(items)} items, and the limit is {MAX_LIST}: send it in parts"
        raise HTTPException(413, detail)


def parse_binary(body: bytes, query: Mapping[str, str], axis: Axis) -> Parsed:
    """Little-endian floats, described by the query."""
    if unknown := query.keys() - {"time", "dtype", "counter"}:
        raise InputError(f"{min(unknown)!r} is not a parameter: use time, dtype and counter")
    if "time" not in query or query.get("dtype") not in DTYPES:
        raise InputError(
            "a binary body needs ?time=...&dtype=float32 or float64, got time "
            f"{reprlib.repr(query.get('time'))} and dtype {reprlib.repr(query.get('dtype'))}"
        )
    dtype = np.dtype(DTYPES[query["dtype"]])
    if len(body) != len(axis) * dtype.itemsize:
        raise InputError(
            f"the body's length is {len(body)} bytes, {len(body) / dtype.itemsize:g} values of "
            f"{query['dtype']}, but the axis has {axis}: check dtype, and send one value for each"
        )
    text = query.get("counter")
    counter = _counter(int(text) if text and text.isdecimal() and len(text) < 20 else text)
    measurement = Measurement(parse_time(query["time"]), axis, np.frombuffer(body, dtype), counter)
    return Parsed([measurement], False)


def numbers(what: str, given: Any, axis: Axis) -> FloatArray:
    """A list in the axis's order, or an object of named variables. Null is a missing value."""
    if isinstance(given, dict) and axis.names:
        _refuse_unknown_variables(what, given, axis)
        given = [given.get(name) for name in axis.names]
    if not isinstance(given, list):
        shape = "an object of named variables" if axis.names else "a list of numbers"
        raise InputError(f"{what} must be {shape}, got {reprlib.repr(given)}")
    if len(given) != len(axis):
        raise InputError(
            f"{what} has length {len(given)}, but the axis has {axis}: send one value for each, "
            "with null for a missing one"
        )
    try:
        # Several times faster than NumPy at this, and it takes no text for a number.
        values = np.frombuffer(struct.Struct(f"{len(given)}d").pack(*given))
        suspects: Any = np.flatnonzero((values == 0) | (values == 1)).tolist()
    except struct.error:
        values, suspects = None, range(len(given))
    for index in suspects:
        if type(given[index]) not in (float, int, type(None)):
            place = repr(axis.names[index]) if axis.names else index
            raise InputError(
                f"{what}[{place}] is {reprlib.repr(given[index])}: send a number, or null for a "
                "missing value"
            )
    return np.array(given, dtype=np.float64) if values is None else values


def _measurement(item: Any, axis: Axis) -> Measurement:
    if not isinstance(item, dict):
        raise InputError(f'a measurement is {{"time", "values"}}, got {reprlib.repr(item)}')
    values, dark = numbers("values", item.get("values"), axis), item.get("dark")
    return described(item, axis, values, None if dark is None else numbers("dark", dark, axis))


def described(
    item: Mapping[str, Any], axis: Axis, values: FloatArray, dark: FloatArray | None
) -> Measurement:
    """Values with what a JSON object says about them."""
    for key in item:
        if key not in _KEYS:
            raise InputError(f"{reprlib.repr(key)} is not a known key: use {', '.join(_KEYS)}")
    if "time" not in item:
        raise InputError("time is missing: add it, with its zone")
    whole, by_variable = item.get("quality"), item.get("variable_quality")
    if isinstance(whole, dict) and by_variable is None:
        whole, by_variable = None, whole
    return Measurement(
        time=parse_time(item["time"]),
        axis=axis,
        values=values,
        counter=_counter(item.get("counter")),
        settings=_settings(item.get("settings")),
        dark=dark,
        quality="good" if whole is None else _quality(whole),
        reasons=_reasons(item.get("reasons")),
        variable_quality={} if by_variable is None else _variable_quality(by_variable, axis),
    )


def _counter(given: Any) -> int | None:
    if given is None or (type(given) is int and 0 <= given <= _MAX_COUNTER):
        return given
    raise InputError(
        f"counter must be a whole number from 0 to 2^63 - 1, got {reprlib.repr(given)}"
    )


def _settings(given: Any) -> Mapping[str, Any]:
    if given is None:
        return {}
    flat = isinstance(given, dict) and not any(isinstance(v, dict | list) for v in given.values())
    if not flat or len(orjson.dumps(given)) > MAX_SETTINGS_BYTES:
        raise InputError(
            f"settings must be an object of plain values, at most {MAX_SETTINGS_BYTES} bytes, got "
            f"{reprlib.repr(given)}"
        )
    return dict(given)


def _quality(given: Any) -> Quality:
    if given not in _QUALITIES:
        raise InputError(f"quality must be good, uncertain or bad, got {reprlib.repr(given)}")
    quality: Quality = given
    return quality


def _variable_quality(given: Any, axis: Axis) -> Mapping[str, Quality]:
    if not isinstance(given, dict):
        raise InputError(f"variable_quality must be an object, got {reprlib.repr(given)}")
    _refuse_unknown_variables("quality", given, axis)
    return {name: each for name, each in given.items() if _quality(each) != "good"}


def _reasons(given: Any) -> tuple[str, ...]:
    if given is None:
        return ()
    short = isinstance(given, list) and len(given) <= 20
    if not short or not all(isinstance(each, str) and len(each) <= 2000 for each in given):
        raise InputError(
            f"reasons must be up to 20 texts of up to 2000 characters, got {reprlib.repr(given)}"
        )
    return tuple(given)


def _refuse_unknown_variables(what: str, given: Mapping[str, Any], axis: Axis) -> None:
    if unknown := given.keys() - set(axis.names):
        raise InputError(
            f"{what} names {reprlib.repr(min(unknown))}, which is not among the {axis}: check its "
            "spelling"
        )
