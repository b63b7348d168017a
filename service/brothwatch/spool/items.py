"""What a driver can tell its sink, and its form in a spool and on the wire.

A body is a CRC-32 of the rest, the length of a JSON head, the head, and a measurement's arrays.
"""

import struct
import zlib
from datetime import datetime
from functools import lru_cache
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import orjson
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from brothwatch.wording import printable
from brothwatch_drivers.driver import Health
from brothwatch_drivers.measurement import Measurement
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError
from brothwatch_models.quality import Quality
from brothwatch_models.validation import explain

# Of the file, of the bodies in it, and of a piece on the wire. A release reads all earlier ones.
FORMAT = 1

_LENGTH = struct.Struct("<I")
_MOST_HEAD_BYTES = 2**20


def tidy(words: str, most: int = 2000) -> str:
    return printable(words[:most])


Text = Annotated[str, AfterValidator(tidy)]
Whole = Annotated[int, Field(ge=-(2**63), lt=2**63)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Missed(Strict):
    kind: Literal["gap"] = "gap"
    reason: Text
    missed: Whole | None


class Report(Strict):
    kind: Literal["health"] = "health"
    health: Health
    message: Text


class Unreadable(Strict):
    kind: Literal["unreadable"] = "unreadable"
    name: Annotated[Text, Field(max_length=300)]
    cause: Text | None


class BatchTag(Strict):
    """`since` is in microseconds, on the clock of the machine that runs the driver."""

    kind: Literal["batch"] = "batch"
    batch: Text | None
    since: Annotated[int, Field(gt=-(2**60), lt=2**60)] | None


class Reminder(Strict):
    """A driver's note. Both texts are escaped, since a file's name need not be valid text."""

    kind: Literal["note"] = "note"
    key: Annotated[str, Field(pattern=r"^[ -~]*$")]
    note: Annotated[str, Field(pattern=r"^[ -~]*$")] | None


class _Described(Strict):
    kind: Literal["measurement"]
    time: str | None
    dtype: Literal["<f2", "<f4", "<f8"]
    dark: bool
    counter: Whole | None
    settings: dict[str, Any]
    quality: Quality
    reasons: list[Text]
    variable_quality: dict[str, Quality]
    backlog: bool


Statement = Missed | Report | Unreadable | BatchTag | Reminder
Told = Measurement | Statement

_HEAD: TypeAdapter[Statement | _Described] = TypeAdapter(
    Annotated[Statement | _Described, Field(discriminator="kind")]
)


class Stamp(NamedTuple):
    """Which item this is, and when it was told.

    A run is one stretch of one process on an unbroken clock, under a random name. So no number
    comes twice, also where a spool is restored from a backup or could not be written.
    """

    run: str
    number: int
    at: int


class Item(NamedTuple):
    """Something told, as bytes. Only a measurement has an `axis`, which is JSON."""

    instrument: str
    stamp: Stamp
    axis: bytes | None
    body: bytes


def escaped(text: str) -> str:
    return text.encode("unicode_escape").decode()


def unescaped(text: str) -> str:
    return text.encode().decode("unicode_escape", errors="replace")


def pack(instrument: str, stamp: Stamp, told: Told) -> Item:
    if not isinstance(told, Measurement):
        return Item(instrument, stamp, None, seal(told.model_dump_json().encode(), b""))
    dtype = f"<f{min(told.values.itemsize, 8)}"
    head = {
        "kind": "measurement",
        "time": told.time and told.time.isoformat(),
        "dtype": dtype,
        "dark": told.dark is not None,
        "counter": None if told.counter is None else int(told.counter),
        "settings": dict(told.settings),
        "quality": told.quality,
        "reasons": list(told.reasons),
        "variable_quality": dict(told.variable_quality),
        "backlog": bool(told.backlog),
    }
    arrays = told.values.astype(dtype, copy=False).tobytes()
    if told.dark is not None:
        arrays += told.dark.astype("<f8", copy=False).tobytes()
    return Item(instrument, stamp, _axis_json(told.axis), seal(orjson.dumps(head), arrays))


def seal(head: bytes, arrays: bytes) -> bytes:
    rest = _LENGTH.pack(len(head)) + head + arrays
    return _LENGTH.pack(zlib.crc32(rest)) + rest


def unpack(item: Item) -> Told:
    """Raise `InputError` unless the item is whole and makes sense."""
    try:
        return _unpack(item.axis, item.body)
    except ValidationError as error:
        cause = explain(error.errors())
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        cause = str(error)
    raise InputError(f"an item of {item.instrument!r} cannot be read: {tidy(cause, 300)}")


def _unpack(axis_json: bytes | None, body: bytes) -> Told:
    if len(body) < 8 or _LENGTH.unpack_from(body)[0] != zlib.crc32(memoryview(body)[4:]):
        raise ValueError("its checksum is wrong, so it has been damaged")
    (length,) = _LENGTH.unpack_from(body, 4)
    if length > _MOST_HEAD_BYTES:
        raise ValueError(f"its description has {length} bytes, over {_MOST_HEAD_BYTES}")
    head, arrays = _HEAD.validate_python(orjson.loads(body[8 : 8 + length])), body[8 + length :]
    if not isinstance(head, _Described):
        return head
    if axis_json is None:
        raise ValueError("it is a measurement with no axis")
    axis, dtype = _axis(axis_json), np.dtype(head.dtype)
    size = len(axis) * dtype.itemsize
    if len(arrays) != size + head.dark * len(axis) * 8:
        raise ValueError(f"its {len(arrays)} bytes of values do not fit its axis of {axis}")
    time = None if head.time is None else datetime.fromisoformat(head.time)
    if time is not None and time.tzinfo is None:
        raise ValueError(f"its time {head.time!r} has no zone")
    orjson.dumps([[head.settings]])  # Too deeply nested to be stored, it is refused here.
    return Measurement(
        time,
        axis,
        np.frombuffer(arrays, dtype, len(axis)),
        head.counter,
        head.settings,
        np.frombuffer(arrays, "<f8", offset=size) if head.dark else None,
        head.quality,
        tuple(head.reasons),
        head.variable_quality,
        head.backlog,
    )


@lru_cache(maxsize=128)
def _axis_json(axis: Axis) -> bytes:
    return orjson.dumps(axis.to_json())


@lru_cache(maxsize=64)
def _axis(document: bytes) -> Axis:
    axis = Axis.from_json(orjson.loads(document))
    if not all(
        each is None or each.isprintable() for each in (axis.unit, *axis.names, *axis.units)
    ):
        raise ValueError("a name or unit in its axis is not printable text")
    return axis
