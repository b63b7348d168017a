"""What is known of an instrument's condition: its health, its errors, and whether it is in use."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, get_args

from brothwatch.engine.alarms import lifecycle
from brothwatch.engine.clock import SECOND, to_text
from brothwatch.engine.errors import ConflictError
from brothwatch.engine.plant import Instrument
from brothwatch.engine.state import Turn, instrument_scope
from brothwatch.spool.pieces import Standing
from brothwatch.store.records import StoredInstrument
from brothwatch.wording import counted
from brothwatch_drivers.driver import Health

Trouble = Literal["failures", "bad_measurements", "gaps", "unreadable"]

COLLECTOR_SILENCE = 30 * SECOND

_SPELLS_KEPT = 20
_AT_REST = Standing().model_dump()
# More time than this between two looks is the service's own absence.
_LONGEST_LOOK = 5 * SECOND


def driver_report(instrument: Instrument, checkpoints: Mapping[str, Any]) -> dict[str, Any] | None:
    """The `health` and `message` that a driver gives, unless the way from it is worse off."""
    if not instrument.has_driver:
        return None
    if instrument.collector and (since := checkpoints.get("collector_silent")) is not None:
        heard_at = to_text(since - since % SECOND)
        message = (
            f"its collector {instrument.collector!r} has been silent since {heard_at}: "
            "check that computer, its log and the network"
        )
        return {"health": "failure", "message": message, "since": since}
    report: dict[str, Any] | None = checkpoints.get("health")
    standing = checkpoints.get("spool", {})
    trouble = standing.get("trouble")
    if refused := standing.get("refused"):
        trouble = trouble or (
            f"its spool has set aside {counted(refused, 'item')} that could not be stored: "
            "`brothwatch spool show` says why"
        )
    if error := standing.get("clock_error_s"):
        trouble = trouble or (
            f"its collector's clock is {abs(error)} s {'ahead' if error > 0 else 'behind'}, and so "
            "are the times of files made there: set that clock"
        )
    if trouble and (report is None or report["health"] == "normal"):
        return {"health": "maintenance_required", "message": trouble}
    return report


def health_json(
    instrument: Instrument, checkpoints: Mapping[str, Any], stored: StoredInstrument | None
) -> dict[str, Any]:
    """The NE 107 state: what the driver says, unless the service knows worse."""
    report = driver_report(instrument, checkpoints)
    health, message = (report["health"], report["message"]) if report else (None, "")
    if stored and stored.out_of_service:
        health, message = "function_check", f"out of service: {stored.out_of_service}"
    elif health != "failure" and "fault" in checkpoints:
        health, message = "failure", checkpoints["fault"]
    last = checkpoints.get("last_error")
    return {
        "health": health,
        "message": message,
        "out_of_service": stored.out_of_service if stored else None,
        "collector": instrument.collector,
        "spool": _AT_REST | checkpoints.get("spool", {}) if instrument.has_driver else None,
        "errors": dict.fromkeys(get_args(Trouble), 0) | checkpoints.get("errors", {}),
        "last_error": last and {"at": to_text(last["at"]), "message": last["message"]},
    }


def count_error(turn: Turn, instrument: str, trouble: Trouble, message: str) -> None:
    scope = instrument_scope(instrument)
    counts = turn.scope(scope).get("errors", {})
    turn.remember(scope, "errors", counts | {trouble: counts.get(trouble, 0) + 1})
    turn.remember(scope, "last_error", {"at": turn.now, "message": message})


def set_health(turn: Turn, instrument: Instrument, health: Health, message: str) -> None:
    """Keep what a driver says of its instrument, and tell subscribers if it is news."""
    scope = instrument_scope(instrument.id)
    old = turn.scope(scope).get("health", {"health": None})
    report = {"health": health, "message": message}
    if old | report == old:
        return
    if health == "failure":
        count_error(turn, instrument.id, "failures", message)
    since = old["since"] if old["health"] == health else turn.now
    turn.remember(scope, "health", report | {"since": since})
    _tell(turn, instrument)


def set_standing(turn: Turn, instrument: Instrument, standing: Standing) -> None:
    """Keep how an instrument stands in its spool, which has thereby been heard from."""
    scope = instrument_scope(instrument.id)
    turn.state.unheard[instrument.id] = turn.now, 0
    known, new = turn.scope(scope), standing.model_dump(exclude_defaults=True) or None
    if is_silent := "collector_silent" in known:
        turn.remember(scope, "collector_silent", None)
        turn.remember(scope, "expected_since", turn.now)
    if is_silent or new != known.get("spool"):
        turn.remember(scope, "spool", new)
        _tell(turn, instrument)


def watch_collector(turn: Turn, instrument: Instrument) -> None:
    """Note a collector's silence. Only time in which the service could have heard it counts."""
    looked_at, unheard = turn.state.unheard.get(instrument.id, (turn.now, 0))
    unheard += min(max(turn.now - looked_at, 0), _LONGEST_LOOK)
    turn.state.unheard[instrument.id] = turn.now, unheard
    scope = instrument_scope(instrument.id)
    if unheard >= COLLECTOR_SILENCE and "collector_silent" not in turn.scope(scope):
        turn.remember(scope, "collector_silent", turn.now - unheard)
        count_error(turn, instrument.id, "failures", "its collector fell silent")
        _tell(turn, instrument)


def set_fault(turn: Turn, instrument: Instrument, fault: str | None) -> None:
    """Keep why the newest measurement cannot be used, or that it can."""
    scope = instrument_scope(instrument.id)
    old = turn.scope(scope).get("fault")
    if fault:
        count_error(turn, instrument.id, "bad_measurements", fault)
    if fault != old:
        turn.remember(scope, "fault", fault)
    if bool(fault) != bool(old):
        _tell(turn, instrument)


def why_out_of_service(turn: Turn, instrument: str, time: int) -> str | None:
    """The reason, if the instrument is out of service, or was at the time of a measurement."""
    if reason := turn.state.out_of_service(instrument):
        return reason
    for start, end, why in turn.scope(instrument_scope(instrument)).get("spells_out", ()):
        if start <= time < end:
            return str(why)
    return None


def take_out_of_service(turn: Turn, who: str, instrument: Instrument, reason: str) -> None:
    """From now on its values are never `good`, and it raises no alarm."""
    if not turn.state.out_of_service(instrument.id):
        turn.remember(instrument_scope(instrument.id), "taken_out_at", turn.now)
    _save(turn, who, instrument, reason, "take out of service", reason)
    for alarm in list(turn.state.alarms.values()):
        if alarm.instrument == instrument.id and alarm.kind in lifecycle.INSTRUMENT_ALARMS:
            lifecycle.suppress(turn, alarm, "out_of_service", reason)


def return_to_service(turn: Turn, who: str, instrument: Instrument, reason: str | None) -> None:
    """What was wrong before is closed. What is still wrong raises an alarm anew."""
    if not turn.state.out_of_service(instrument.id):
        raise ConflictError(f"instrument {instrument.id!r} is in service: there is nothing to do")
    scope = instrument_scope(instrument.id)
    known = turn.scope(scope)
    spell = [known["taken_out_at"], turn.now, turn.state.out_of_service(instrument.id)]
    turn.remember(scope, "spells_out", [*known.get("spells_out", ()), spell][-_SPELLS_KEPT:])
    turn.remember(scope, "fault", None)
    turn.remember(scope, "expected_since", turn.now)
    _save(turn, who, instrument, None, "return to service", reason)
    for alarm in list(turn.state.alarms.values()):
        if alarm.instrument == instrument.id and alarm.state == "out_of_service":
            lifecycle.close(turn, alarm, "the instrument is back in service")


def _save(
    turn: Turn, who: str, instrument: Instrument, out: str | None, action: str, reason: str | None
) -> None:
    stored = replace(turn.state.instruments[instrument.id], out_of_service=out)
    turn.store.change(stored, action=action, who=who, at=turn.now, reason=reason)
    turn.state.instruments[instrument.id] = stored
    _tell(turn, instrument)


def _tell(turn: Turn, instrument: Instrument) -> None:
    checkpoints = turn.scope(instrument_scope(instrument.id))
    report = health_json(instrument, checkpoints, turn.state.instruments.get(instrument.id))
    turn.emit(
        "health",
        instrument.reactor,
        {"instrument": instrument.id, "reactor": instrument.reactor, **report},
    )
