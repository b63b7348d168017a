"""Time as the engine counts it: whole microseconds since 1970, UTC."""

import re
import reprlib
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import overload

import orjson

from brothwatch_models.errors import InputError

Clock = Callable[[], int]

SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR
SECONDS_IN = {"s": 1, "min": 60, "h": 3600, "d": 86_400}
# How far another machine's clock may run ahead of the service's.
CLOCK_TOLERANCE = 60 * SECOND

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_EPOCH = _EPOCH.replace(tzinfo=None)
_MICROSECOND = timedelta(microseconds=1)
# In a URL, an unescaped plus sign arrives as a space.
_LOST_PLUS = re.compile(r" (?=\d\d:\d\d$)")


def system_clock() -> int:
    return time.time_ns() // 1000


def to_micros(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def to_datetime(micros: int) -> datetime:
    return _EPOCH + _MICROSECOND * micros


@overload
def to_text(micros: int) -> str: ...
@overload
def to_text(micros: None) -> None: ...
def to_text(micros: int | None) -> str | None:
    if micros is None:
        return None
    # Three times as fast as `isoformat`, and the same text.
    return orjson.dumps(_NAIVE_EPOCH + _MICROSECOND * micros)[1:-1].decode() + "Z"


def parse_time(text: object) -> datetime:
    """Read an ISO 8601 time that states its zone."""
    try:
        moment = datetime.fromisoformat(_LOST_PLUS.sub("+", text))  # type: ignore[call-overload]
    except (TypeError, ValueError):
        raise InputError(
            f"the time {reprlib.repr(text)} is not ISO 8601: write it like 2026-03-02T09:15:00Z"
        ) from None
    if moment.tzinfo is None:
        raise InputError(
            f"the time {text!r} has no time zone: end it with Z for UTC, or an offset like +01:00"
        )
    if not (1970 <= moment.year < 3000 and moment >= _EPOCH):
        raise InputError(f"the time {text!r} is outside the years 1970 to 2999: check the clock")
    return moment


def refuse_future(what: str, micros: int, now: int) -> None:
    if micros > now + CLOCK_TOLERANCE:
        raise InputError(
            f"{what} {to_text(micros)} is in the future, {(micros - now) / SECOND:.0f} s ahead of "
            f"the service's clock ({to_text(now)}); {CLOCK_TOLERANCE // SECOND} s are allowed. "
            "Check the sender's clock and time zone"
        )
