"""Alarms about an instrument: a fault, silence, poor health, a wrong clock, unreadable input."""

from functools import lru_cache
from typing import NamedTuple

from brothwatch.engine.alarms import lifecycle
from brothwatch.engine.alarms.conditions import NORMAL, Finding, Moment, Source
from brothwatch.engine.alarms.lifecycle import condition_of, judge
from brothwatch.engine.clock import SECOND, to_text
from brothwatch.engine.health import count_error, driver_report, watch_collector
from brothwatch.engine.plant import Instrument
from brothwatch.engine.state import Turn, batch_at, instrument_scope

# A connection that is back within this time wakes nobody.
FAILURE_DELAY = 10 * SECOND

_AILING = ("out_of_specification", "maintenance_required")


class _Sources(NamedTuple):
    fault: Source
    silence: Source
    clock: Source
    health: Source


@lru_cache(maxsize=4096)
def _sources(instrument: str, reactor: str) -> _Sources:
    scope = instrument_scope(instrument)
    return _Sources(
        Source(scope, f"{scope}/fault", "instrument_fault", "high", reactor, instrument),
        Source(scope, f"{scope}/silence", "silence", "high", reactor, instrument),
        Source(scope, f"{scope}/clock", "clock", "medium", reactor, instrument),
        Source(scope, f"{scope}/health", "instrument_health", "low", reactor, instrument),
    )


def on_measurement(
    turn: Turn, instrument: Instrument, moment: Moment, clock_fault: str | None
) -> None:
    """Judge an instrument that is in service by its newest measurement."""
    sources = _sources(instrument.id, instrument.reactor)
    scope, stale = sources.silence.scope, turn.now - moment.time > instrument.max_age
    if stale != ("stale_since" in turn.scope(scope)):
        turn.remember(scope, "stale_since", turn.now if stale else None)
    if not stale:
        judge(turn, sources.silence, NORMAL, moment)
    if not condition_of(turn, sources.silence).active:
        judge(turn, sources.fault, _fault(turn, instrument, sources), moment)
    judge(turn, sources.clock, Finding(True, clock_fault) if clock_fault else NORMAL, moment)


def on_tick(turn: Turn, instrument: Instrument) -> None:
    """Judge an instrument by the service's clock."""
    if instrument.collector:
        watch_collector(turn, instrument)
    if turn.state.out_of_service(instrument.id):
        return
    sources, moment = _sources(instrument.id, instrument.reactor), _now(turn, instrument)
    judge(turn, sources.health, _health(turn, instrument, sources), moment)
    # A failed instrument is silent too, and one failure is one alarm: whichever came first.
    if not condition_of(turn, sources.silence).active:
        judge(turn, sources.fault, _fault(turn, instrument, sources), moment)
    heard_at = _last_heard(turn, instrument)
    if turn.now - heard_at > instrument.max_age and not condition_of(turn, sources.fault).active:
        message = f"{instrument.id} has sent nothing current since {to_text(heard_at)}"
        silent_s, limit_s = (turn.now - heard_at) / SECOND, instrument.max_age / SECOND
        judge(turn, sources.silence, Finding(True, message, False, silent_s, limit_s, "s"), moment)


def on_unreadable(turn: Turn, instrument: Instrument, name: str, cause: str | None) -> None:
    """Raise or end the alarm about one thing, such as a file, that a driver cannot use."""
    scope = instrument_scope(instrument.id)
    key = f"{scope}/unreadable/{name}"
    source = Source(scope, key, "unreadable", "medium", instrument.reactor, instrument.id, name)
    if cause is None:
        judge(turn, source, NORMAL, _now(turn, instrument))
    elif not condition_of(turn, source).active:
        count_error(turn, instrument.id, "unreadable", cause)
        if not turn.state.out_of_service(instrument.id):
            judge(turn, source, Finding(True, f"{instrument.id}: {cause}"), _now(turn, instrument))


def withdraw_departed(turn: Turn) -> None:
    """An instrument that has left its reactor can never end the alarms that it raised there."""
    for alarm in list(turn.state.alarms.values()):
        instrument = turn.state.plant.instruments.get(alarm.instrument or "")
        if alarm.instrument and (instrument is None or instrument.reactor != alarm.reactor):
            lifecycle.close(turn, alarm, "its instrument has left the reactor")


def _now(turn: Turn, instrument: Instrument) -> Moment:
    return Moment(turn.now, batch_at(turn.state.batches[instrument.reactor], turn.now))


def _fault(turn: Turn, instrument: Instrument, sources: _Sources) -> Finding | None:
    known = turn.scope(sources.fault.scope)
    if "fault" in known:
        return Finding(True, f"{instrument.id}: {known['fault']}")
    report = driver_report(instrument, known)
    if report is None or report["health"] != "failure":
        return NORMAL
    if turn.now - report["since"] < FAILURE_DELAY:
        return None
    return Finding(True, f"{instrument.id}: {report['message'] or 'it reports a failure'}")


def _health(turn: Turn, instrument: Instrument, sources: _Sources) -> Finding | None:
    report = driver_report(instrument, turn.scope(sources.health.scope))
    if report is None or report["health"] not in _AILING:
        return None if report and report["health"] == "failure" else NORMAL
    words = (report["health"].replace("_", " "), report["message"])
    return Finding(True, ": ".join(filter(None, (instrument.id, *words))))


def _last_heard(turn: Turn, instrument: Instrument) -> int:
    scope, newest = instrument_scope(instrument.id), turn.newest(instrument.id)
    if newest is None and "expected_since" not in turn.scope(scope):
        turn.remember(scope, "expected_since", turn.now)
    expected_since: int = turn.scope(scope).get("expected_since", 0)
    # Measurements that are over-age on arrival count as a sign of life only at first.
    heard_at: int = turn.scope(scope).get("stale_since", newest.received_at if newest else 0)
    return max(expected_since, heard_at)
