"""Dates and times as they are written. Nothing that has two readings is guessed."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, tzinfo
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from brothwatch_drivers.formats.names import quoted
from brothwatch_models.errors import InputError

DateOrder = Literal["day-first", "month-first"]

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_FLAGS = re.IGNORECASE | re.ASCII
_MOMENT = re.compile(
    r"(?P<date>.{6,30}?)(?:T|,? )(?P<hour>\d\d?):(?P<minute>\d\d)(?P<second>:\d\d(?:[.,]\d+)?)?"
    r" ?(?P<half>[ap]m)? ?(?:(?P<utc>Z|UTC|GMT)|(?:UTC|GMT)?(?P<offset>[+-]\d\d(?::?\d\d)?))?",
    _FLAGS,
)
_COMPACT = re.compile(r"\d{8}T\d{4}\S*", _FLAGS)
_YEAR_LAST = re.compile(r"(\d\d?)[/-](\d\d?)[/-](\d{4})", _FLAGS)
_SHORT_YEAR_LAST = re.compile(r"(\d\d?)[/.-](\d\d?)[/.-](\d\d)(?=,? )", _FLAGS)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_PLAIN_DATES = [
    re.compile(pattern, _FLAGS)
    for pattern in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})",
        _WEEKDAY + r"(?P<day>\d\d?)\.?[-/ ]?(?P<month>[a-z]{3,9})\.?,?[-/ ]?(?P<year>\d{4})",
        _WEEKDAY + r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})",
    )
]
_EXAMPLE = "write it like 2026-03-02T09:15:00+01:00"
_STATE_ORDER = "give the date order, day-first or month-first"


def parse_times(
    cells: Sequence[str], place: Callable[[int], str], order: DateOrder | None = None
) -> list[datetime | None]:
    """A column's times, with a zone only where one is written. `place(i)` names cell i.

    `order` is that of dates such as 02/03/2026. Once it is stated, the year may have two digits.
    """
    texts = [" ".join(cell.split()) for cell in cells]
    day_first = order == "day-first" if order else _is_day_first(texts)
    times: list[datetime | None] = []
    for i, text in enumerate(texts):
        try:
            times.append(_parse(_with_century(text, order), day_first) if text else None)
        except InputError as error:
            raise InputError(f"{place(i)}: {quoted(text)} {error}") from None
        except (ValueError, OverflowError):
            date = f"{order} date" if order else "date"
            raise InputError(
                f"{place(i)}: {quoted(text)} is not a {date} with a four-digit year and a time "
                f"of day: {_EXAMPLE}"
            ) from None
    return times


def find_zone(timezone: str | tzinfo | None) -> tzinfo | None:
    """The zone of an IANA name."""
    if not isinstance(timezone, str):
        return timezone
    try:
        return ZoneInfo(timezone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(
            f"{quoted(timezone)} is not a time zone: give a name such as Europe/Berlin or UTC"
        ) from None


def in_utc(time: datetime, zone: tzinfo | None) -> datetime:
    """A time in UTC. One without a zone of its own is a clock reading in `zone`."""
    if time.tzinfo is None:
        if zone is None:
            raise InputError(f"has no time zone: give the timezone, or {_EXAMPLE}")
        time = time.replace(tzinfo=zone)
        if time.utcoffset() != time.replace(fold=1).utcoffset():
            exists = time.astimezone(UTC).astimezone(zone) == time
            cause = "happens twice" if exists else "does not exist"
            raise InputError(f"{cause} in {zone}, as the clocks change then: {_EXAMPLE}")
    return time.astimezone(UTC)


def _with_century(text: str, order: DateOrder | None) -> str:
    if not (match := _SHORT_YEAR_LAST.match(text)):
        return text
    if order is None:
        raise InputError(f"has no four-digit year to show its order: {_STATE_ORDER}, or {_EXAMPLE}")
    century = 19 if int(match[3]) >= 80 else 20
    return f"{match[1]}/{match[2]}/{century}{match[3]}{text[match.end() :]}"


def _is_day_first(texts: Sequence[str]) -> bool | None:
    """The order in 02/03/2026, where the column's other dates show one order and not the other."""
    dates = [(int(m[1]), int(m[2])) for m in map(_YEAR_LAST.match, texts) if m]
    day_first = any(first > 12 for first, _ in dates)
    month_first = any(second > 12 for _, second in dates)
    return None if day_first == month_first else day_first


def _parse(text: str, day_first: bool | None) -> datetime:
    if _COMPACT.fullmatch(text):
        time = datetime.fromisoformat(text)
    elif match := _MOMENT.fullmatch(text):
        year, month, day = _date(match["date"], day_first)
        hour = int(match["hour"])
        if half := match["half"]:
            if not 1 <= hour <= 12:
                raise ValueError(text)
            hour = hour % 12 + (12 if half.lower() == "pm" else 0)
        clock = f"{hour:02}:{match['minute']}{match['second'] or ''}"
        zone = "Z" if match["utc"] else match["offset"] or ""
        time = datetime.fromisoformat(f"{year:04}-{month:02}-{day:02}T{clock}{zone}")
    else:
        raise ValueError(text)
    if not 1900 < time.year < 3000:
        raise InputError(f"lies in the year {time.year}: correct it, or leave the cell empty")
    return time


def _date(text: str, day_first: bool | None) -> tuple[int, int, int]:
    if match := _YEAR_LAST.fullmatch(text):
        first, second, year = map(int, match.groups())
        if day_first is None and first != second:
            raise InputError(
                f"may have the day or the month first, and the column does not settle which: "
                f"{_STATE_ORDER}, or {_EXAMPLE}"
            )
        return (year, second, first) if day_first else (year, first, second)
    for pattern in _PLAIN_DATES:
        if match := pattern.fullmatch(text):
            return int(match["year"]), _month(match["month"]), int(match["day"])
    raise ValueError(text)


def _month(text: str) -> int:
    named = (i for i, name in enumerate(_MONTHS, start=1) if name.startswith(text.lower()))
    return next(named, None) or int(text)
