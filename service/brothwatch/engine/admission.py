"""Whether a measurement is new, and under which time it is kept.

A pusher can be told to mend its request, so it may be refused. An instrument cannot, so what a
driver delivers is always kept.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from brothwatch.engine.clock import CLOCK_TOLERANCE, DAY, SECOND, refuse_future, to_micros, to_text
from brothwatch.engine.deleted import digest_of
from brothwatch.engine.errors import ConflictError
from brothwatch.engine.state import Turn
from brothwatch.store.records import Header, Span, Values
from brothwatch_drivers.measurement import Measurement
from brothwatch_models.quality import worst

# A clock that was never set reads 1970 or 1601.
_EARLIEST_PLAUSIBLE = 365 * DAY
_NEIGHBOURS = 8


class New(NamedTuple):
    """A measurement to be stored under `time`."""

    measurement: Measurement
    time: int
    instrument_time: int | None = None
    clock_fault: str | None = None


def time_of(measurement: Measurement, received_at: int) -> int:
    return received_at if measurement.time is None else to_micros(measurement.time)


def admit_pushed(
    turn: Turn,
    instrument: str,
    measurements: Sequence[Measurement],
    received_at: int,
    taken: set[int],
) -> dict[int, New | Header]:
    """For each time in a push: what is new, or the stored measurement that it repeats.

    `taken` holds those of the times that the instrument already has. A refusal changes nothing.
    """
    admitted: dict[int, New | Header] = {}
    times = [time_of(each, received_at) for each in measurements]
    known = {each.time: each for each in turn.store.at_times(instrument, taken.intersection(times))}
    values = turn.store.values([each.id for each in known.values()])
    for time, measurement in zip(times, measurements, strict=True):
        refuse_future("the time", time, received_at)
        earlier = admitted.get(time)
        if isinstance(earlier, New):
            same = _equal(measurement, Values(earlier.measurement.values, earlier.measurement.dark))
        elif header := known.get(time):
            same = _repeats(measurement, header, values.get(header.id))
            admitted[time] = header
        else:
            same = True
            admitted[time] = New(measurement, time)
        if not same:
            raise ConflictError(
                f"instrument {instrument!r} already has a measurement at {to_text(time)} with "
                "other values. Measurements are never overwritten: give each its own time"
            )
    return admitted


def admit_polled(
    turn: Turn, instrument: str, measurement: Measurement, received_at: int
) -> New | Header:
    """What a driver delivered, under a time that keeps the instrument's measurements in order."""
    newest = turn.newest(instrument)
    fallback = max(received_at, turn.last_time(instrument) + 1)
    if measurement.backlog and newest and received_at < newest.received_at:
        # It has waited in a spool while newer ones came another way, and must not pass them.
        known = turn.store.stamped(instrument, received_at)
        if measurement.time is None and is_recognisable(measurement):
            known += _around(turn, instrument, received_at, measurement.counter)
        if repeated := _repeated(turn, measurement, known):
            return repeated
        fallback = _free_time(turn, instrument, received_at)
    if measurement.time is None:
        return _untimed_repeat(turn, measurement, newest) or New(measurement, fallback)

    stamp = to_micros(measurement.time)
    if repeated := _repeated(turn, measurement, _stamped(turn, instrument, stamp)):
        return repeated
    if stamp > received_at + CLOCK_TOLERANCE:
        turn.state.last_stamp[instrument] = max(turn.state.last_stamp[instrument], stamp)
        fault = f"is {(stamp - received_at) / SECOND:.0f} s ahead"
    elif stamp < _EARLIEST_PLAUSIBLE:
        fault = "has not been set"
    elif newest is None or stamp > newest.time or measurement.backlog or _follows(stamp, newest):
        earliest = stamp if measurement.backlog or newest is None else max(stamp, newest.time)
        time = _free_time(turn, instrument, earliest)
        return New(measurement, time, None if time == stamp else stamp)
    else:
        fault = f"is {(newest.time - stamp) / SECOND:.0f} s behind its newest measurement"
    reason = f"the instrument's clock {fault}, so the receipt time is used"
    doubted = replace(
        measurement,
        quality=worst(measurement.quality, "uncertain"),
        reasons=(*measurement.reasons, reason),
    )
    return New(doubted, fallback, stamp, reason)


def _around(turn: Turn, instrument: str, time: int, counter: int | None) -> list[Header]:
    """Where another service's reading of the same spectrum would be."""
    before = turn.store.last_few(Span(instrument=instrument, end=time), _NEIGHBOURS)
    after = turn.store.headers(Span(instrument=instrument, start=time), None, _NEIGHBOURS)
    return [each for each in (*before, *after) if each.counter == counter]


def _stamped(turn: Turn, instrument: str, stamp: int) -> list[Header]:
    """The measurements that may have had this stamp. One later than all before needs no query."""
    last_stamp = turn.state.last_stamp
    if instrument not in last_stamp:
        last_stamp[instrument] = turn.store.last_stamp(instrument) or -1
    is_new = stamp > max(turn.last_time(instrument), last_stamp[instrument])
    return [] if is_new else turn.store.stamped(instrument, stamp)


def _free_time(turn: Turn, instrument: str, time: int) -> int:
    """The first microsecond from `time` on at which the instrument has no measurement."""
    while time <= turn.last_time(instrument) and turn.store.times_taken(instrument, [time]):
        time += 1
    return time


def _follows(stamp: int, newest: Header) -> bool:
    """Whether a stamp at or just before the newest time is no step back of the clock.

    That is so when several spectra share a stamp, and when a mended clock is catching up with the
    receipt times that stood in for it.
    """
    if newest.instrument_time is None:
        return stamp == newest.time
    return stamp >= newest.time - CLOCK_TOLERANCE


def is_recognisable(measurement: Measurement) -> bool:
    """Whether `admit_polled` would know it again, were it to come twice in a row."""
    # Process values may well stand still; two spectra never agree in their noise.
    unmarked = measurement.time is None and measurement.counter is None
    return not unmarked or measurement.axis.kind != "variables"


def _untimed_repeat(turn: Turn, measurement: Measurement, newest: Header | None) -> Header | None:
    if newest is None or not is_recognisable(measurement):
        return None
    return _repeated(turn, measurement, [newest] if newest.counter == measurement.counter else [])


def _repeated(turn: Turn, measurement: Measurement, candidates: Sequence[Header]) -> Header | None:
    # A clock that has stopped stamps thousands alike; only the last few can come round again.
    candidates = sorted(candidates)[-64:]
    stored = turn.store.values([each.id for each in candidates])
    return next(
        (each for each in candidates if _repeats(measurement, each, stored.get(each.id))), None
    )


def _repeats(measurement: Measurement, header: Header, values: Values | None) -> bool:
    if header.axis != measurement.axis.digest:
        return False
    if values is None:
        return digest_of(measurement) == header.deleted.get("spectra")
    return _equal(measurement, values)


def _equal(measurement: Measurement, other: Values) -> bool:
    if measurement.dark is None or other.dark is None:
        same_dark = measurement.dark is None and other.dark is None
    else:
        same_dark = np.array_equal(measurement.dark, other.dark, equal_nan=True)
    return same_dark and np.array_equal(measurement.values, other.values, equal_nan=True)
