"""Measurements that an instrument made and the service never saw."""

from dataclasses import asdict
from typing import Any

from brothwatch.engine.clock import to_text
from brothwatch.engine.health import count_error
from brothwatch.engine.plant import Instrument
from brothwatch.engine.state import Turn
from brothwatch.store.records import Gap, Header, Span

_COUNTER_RANGE = 2**32


def gap_json(gap: Gap) -> dict[str, Any]:
    return asdict(gap) | {"started_at": to_text(gap.started_at), "ended_at": to_text(gap.ended_at)}


def record_gap(
    turn: Turn,
    instrument: Instrument,
    reason: str,
    missed: int | None,
    ended_at: int,
    late: bool = False,
) -> None:
    """Record a gap that began with the instrument's newest measurement, or last before it ended."""
    before = Span(instrument=instrument.id, end=ended_at)
    newest = turn.store.newest(before) if late else turn.newest(instrument.id)
    started_at = newest.time if newest else None
    gap = Gap(turn.store.last_id("gaps") + 1, instrument.id, started_at, ended_at, missed, reason)
    turn.store.add(gap)
    count_error(turn, instrument.id, "gaps", reason)
    turn.emit("gap", instrument.reactor, gap_json(gap))


def check_counter(turn: Turn, instrument: Instrument, header: Header) -> None:
    """Record a gap if the counter of this next measurement skips."""
    newest = turn.newest(instrument.id)
    if newest is None or newest.counter is None or header.counter is None:
        return
    old, new = newest.counter, header.counter
    wrapped = old < _COUNTER_RANGE and 0 < new + _COUNTER_RANGE - old < 2**16
    step = new - old + (_COUNTER_RANGE if wrapped else 0)
    if step > 1:
        reason = f"the counter went from {old} to {new}"
        record_gap(turn, instrument, reason, step - 1, header.time)
    elif step < 0 and new > 1:
        reason = f"the counter started again after {old}, and was first seen at {new}"
        record_gap(turn, instrument, reason, None, header.time)
