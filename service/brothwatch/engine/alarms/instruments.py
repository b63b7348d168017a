"""Alarms about an instrument: a fault, silence, and a wrong clock."""

from functools import lru_cache
from typing import NamedTuple

from brothwatch.engine.alarms.conditions import NORMAL, Condition, Finding, Moment, Source
from brothwatch.engine.alarms.lifecycle import condition_of, judge, return_alarm, set_condition
from brothwatch.engine.clock import SECOND, to_text
from brothwatch.engine.freshness import health_key
from brothwatch.engine.plant import Instrument
from brothwatch.engine.state import Turn, batch_at

# A connection that is back within this time wakes nobody.
FAILURE_DELAY = 10 * SECOND


class _Sources(NamedTuple):
    fault: Source
    silence: Source
    clock: Source


@lru_cache(maxsize=4096)
def _sources(instrument: str, reactor: str) -> _Sources:
    prefix = f"instrument/{instrument}"
    return _Sources(
        Source(f"{prefix}/fault", "instrument_fault", "high", reactor, instrument),
        Source(f"{prefix}/silence", "silence", "high", reactor, instrument),
        Source(f"{prefix}/clock", "clock", "medium", reactor, instrument),
    )


def on_measurement(
    turn: Turn, instrument: Instrument, moment: Moment, fault: str | None, clock_fault: str | None
) -> None:
    """Judge an instrument by its newest measurement. `fault` says why that cannot be used."""
    sources = _sources(instrument.id, instrument.reactor)
    if fault != turn.recall(f"fault/{instrument.id}"):
        turn.remember(f"fault/{instrument.id}", fault)
    judge(turn, sources.fault, _fault(turn, instrument), moment)
    judge(turn, sources.silence, NORMAL, moment)
    judge(turn, sources.clock, Finding(True, clock_fault) if clock_fault else NORMAL, moment)


def on_tick(turn: Turn, instrument: Instrument) -> None:
    """Judge an instrument by the service's clock."""
    sources = _sources(instrument.id, instrument.reactor)
    moment = Moment(turn.now, batch_at(turn.state.batches[instrument.reactor], turn.now))
    judge(turn, sources.fault, _fault(turn, instrument), moment)
    heard_at = _last_heard(turn, instrument)
    # A failed instrument is silent too, and one failure is one alarm.
    if (
        turn.now - heard_at > instrument.max_age
        and not condition_of(turn, sources.fault.key).active
    ):
        message = f"{instrument.id} has sent nothing since {to_text(heard_at)}"
        silent_s, limit_s = (turn.now - heard_at) / SECOND, instrument.max_age / SECOND
        judge(turn, sources.silence, Finding(True, message, False, silent_s, limit_s, "s"), moment)


def withdraw_departed(turn: Turn) -> None:
    """An instrument that has left the plant file can never end its own alarms."""
    for alarm in list(turn.state.alarms.values()):
        if alarm.instrument is not None and alarm.instrument not in turn.state.plant.instruments:
            return_alarm(turn, alarm.source, turn.now, "its instrument has left the plant file")
            set_condition(turn, alarm.source, Condition())


def _fault(turn: Turn, instrument: Instrument) -> Finding | None:
    report = turn.recall(health_key(instrument.id)) if instrument.poller else None
    if cause := turn.recall(f"fault/{instrument.id}"):
        return Finding(True, f"{instrument.id}: {cause}")
    if report is None or report["health"] != "failure":
        return NORMAL
    if turn.now - report["since"] < FAILURE_DELAY:
        return None
    return Finding(True, f"{instrument.id}: {report['message'] or 'it reports a failure'}")


def _last_heard(turn: Turn, instrument: Instrument) -> int:
    if newest := turn.state.newest[instrument.id]:
        return newest.received_at
    key = f"expected/{instrument.id}"
    if turn.recall(key) is None:
        turn.remember(key, turn.now)
    expected_since: int = turn.recall(key)
    return expected_since
