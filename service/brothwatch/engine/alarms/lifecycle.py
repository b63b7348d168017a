"""One alarm for each excursion, from its raising to its acknowledgement."""

from dataclasses import replace
from typing import Any

from brothwatch.engine.alarms.conditions import NORMAL, Condition, Finding, Moment, Source
from brothwatch.engine.alarms.settings import look_up
from brothwatch.engine.clock import HOUR, to_text
from brothwatch.engine.errors import ConflictError, NotFoundError
from brothwatch.engine.state import Turn, batch_scope
from brothwatch.store import Snapshot
from brothwatch.store.records import Alarm, AlarmEntry, AlarmState, Deployment
from brothwatch_models.errors import InputError

INSTRUMENT_ALARMS = (
    "instrument_fault",
    "instrument_health",
    "silence",
    "clock",
    "unreadable",
    "model_out_of_range",
)
RELAPSE_WITHIN = HOUR
MAX_SHELF = 7 * 24 * HOUR

_QUIET = Condition()
_BY_DESIGN = ("suppressed", "out_of_service")
_SHOWN = (
    *("id", "kind", "state", "priority", "active", "reactor", "instrument", "batch", "name"),
    *("message", "value", "limit", "unit", "uncertain", "result", "contributions"),
    *("response", "acknowledged_by"),
)
_TIMES = ("time", "returned_at", "acknowledged_at", "shelved_until")


def alarm_json(alarm: Alarm) -> dict[str, Any]:
    own = vars(alarm)
    return {key: own[key] for key in _SHOWN} | {key: to_text(own[key]) for key in _TIMES}


def entry_json(entry: AlarmEntry) -> dict[str, Any]:
    keys = ("action", "state", "who", "comment")
    return {"at": to_text(entry.at), **{key: getattr(entry, key) for key in keys}}


def find_alarm(store: Snapshot, alarm_id: int) -> Alarm:
    alarm = store.record(Alarm, id=alarm_id)
    if alarm is None:
        raise NotFoundError(f"there is no alarm {alarm_id}: use an id from their list")
    return alarm


def deployment_mark(deployment: Deployment) -> str:
    """What the keys of a deployment's sources have in them."""
    return f"/deployment/{deployment.id}/"


def condition_of(turn: Turn, source: Source) -> Condition:
    saved = turn.scope(source.scope).get(source.key)
    return _QUIET if saved is None else Condition._make(saved)


def follow(
    turn: Turn, source: Source, finding: Finding | None, time: int
) -> tuple[Condition, Condition]:
    """Move a source's condition on by a finding. Returns it before and after."""
    before = condition_of(turn, source)
    after = before.after(source, finding, time)
    if after is not before:
        turn.remember(source.scope, source.key, None if after == _QUIET else list(after))
    return before, after


def judge(turn: Turn, source: Source, finding: Finding | None, moment: Moment) -> None:
    """Take a finding in, and raise or return the source's alarm if that changes its condition."""
    if finding is NORMAL and source.key not in turn.scope(source.scope):
        return
    before, after = follow(turn, source, finding, moment.time)
    if finding is None or not (before.active or after.active):
        return
    if not before.active:
        raise_alarm(turn, source, finding, moment)
    elif not after.active:
        return_alarm(turn, source.key, moment.time)
    elif finding.abnormal and not finding.uncertain:
        alarm = turn.state.alarms.get(source.key)
        if alarm and alarm.uncertain:
            _save(turn, replace(alarm, uncertain=False), "confirmed")


def raise_alarm(turn: Turn, source: Source, finding: Finding, moment: Moment) -> None:
    if known := turn.state.alarms.get(source.key) or _just_returned(turn, source, moment):
        if not known.active:
            again = replace(known, active=True, returned_at=None)
            _save(turn, again, "raised", finding.message)
        return
    batch = moment.batch
    over = batch is not None and batch.ended_at is not None and source.scope == batch_scope(batch)
    alarm = _new(turn, source, finding, moment)
    alarm = _save(turn, alarm, "raised", state="suppressed" if over else None)
    if over and turn.state.running_batch(alarm.reactor):
        _save(
            turn, replace(alarm, active=False, returned_at=turn.now), "closed", "a later batch runs"
        )


def raise_past(
    turn: Turn, source: Source, finding: Finding, onset: Moment, end: int, why: str
) -> None:
    """Raise and return an excursion that is over, whatever its source has done since."""
    current = turn.state.alarms.get(source.key)
    if current and current.state == "shelved":
        _save(turn, current, "commented", f"{why}: at {to_text(onset.time)}, {finding.message}")
        return
    return_unseen(turn, _save(turn, _new(turn, source, finding, onset), "raised", why), end, why)
    if current:
        turn.state.note_alarm(current)


def back_date(turn: Turn, alarm: Alarm, finding: Finding, onset: Moment, why: str) -> Alarm:
    """The excursion has turned out to begin earlier. What was first said stays in its history."""
    said = f"{why}: it began before {to_text(alarm.time)}, when it said: {alarm.message}"
    return _save(turn, replace(alarm, **_as_found(finding, onset)), "corrected", said)


def return_unseen(turn: Turn, alarm: Alarm, time: int, why: str) -> None:
    """End an excursion that nobody could see end. It wants an answer even if its batch is over."""
    unanswered = alarm.acknowledged_at is None and alarm.state not in ("shelved", "out_of_service")
    ended = replace(alarm, active=False, returned_at=time)
    action = "returned" if alarm.active else "corrected"
    _save(turn, ended, action, why, state="returned" if unanswered else None)


def _as_found(finding: Finding, moment: Moment) -> dict[str, Any]:
    said = {key: getattr(finding, key) for key in ("message", "value", "limit", "unit")}
    return said | {
        "time": moment.time,
        "result": moment.result,
        "contributions": finding.contributions(),
    }


def _new(turn: Turn, source: Source, finding: Finding, moment: Moment) -> Alarm:
    batch = moment.batch
    priority, response = look_up(turn, source.kind, batch.product if batch else None)
    turn.state.last_alarm += 1
    return Alarm(
        id=turn.state.last_alarm,
        scope=source.scope,
        source=source.key,
        kind=source.kind,
        priority=priority or source.priority,
        reactor=source.reactor,
        instrument=source.instrument,
        batch=batch.id if batch else None,
        name=source.name,
        uncertain=finding.uncertain,
        response=source.response or response,
        **_as_found(finding, moment),
    )


def _just_returned(turn: Turn, source: Source, moment: Moment) -> Alarm | None:
    """A probe that comes and goes has one failure, until an operator has answered it."""
    if source.kind not in ("instrument_fault", "instrument_health", "silence", "clock"):
        return None
    found = turn.store.records(
        Alarm, state="returned", source=source.key, newest_first=True, limit=1
    )
    recent = found and abs(moment.time - (found[0].returned_at or 0)) <= RELAPSE_WITHIN
    return found[0] if recent else None


def return_alarm(turn: Turn, key: str, time: int, why: str | None = None) -> None:
    alarm = turn.state.alarms.get(key)
    if alarm and alarm.active:
        _save(turn, replace(alarm, active=False, returned_at=time), "returned", why)


def suppress(turn: Turn, alarm: Alarm, state: AlarmState, why: str) -> None:
    """Take an alarm out of the operator's sight by design, without saying that it has returned."""
    if alarm.active and alarm.state != state:
        _save(turn, replace(alarm, shelved_until=None), "suppressed", why, state=state)


def close(turn: Turn, alarm: Alarm, why: str) -> None:
    """End an alarm whose source is no more, or starts afresh."""
    turn.remember(alarm.scope, alarm.source, None)
    ended = replace(alarm, active=False, returned_at=alarm.returned_at or turn.now)
    _save(turn, replace(ended, shelved_until=None), "closed", why)


def rename_batch(turn: Turn, old: str, new: str) -> None:
    turn.store.rename_batch_of_alarms(old, new)
    for alarm in list(turn.state.alarms.values()):
        if alarm.batch == old:
            turn.state.note_alarm(replace(alarm, batch=new))


def acknowledge(turn: Turn, who: str, alarm_id: int, comment: str | None) -> Alarm:
    """Acknowledge an alarm. The first to do so stays on record; a later comment is added."""
    alarm = find_alarm(turn.store, alarm_id)
    if alarm.acknowledged_at is not None:
        return add_comment(turn, who, alarm_id, comment) if comment else alarm
    acknowledged = replace(alarm, acknowledged_at=turn.now, acknowledged_by=who)
    return _save(turn, acknowledged, "acknowledged", comment, who)


def add_comment(turn: Turn, who: str, alarm_id: int, comment: str) -> Alarm:
    return _save(turn, find_alarm(turn.store, alarm_id), "commented", comment, who)


def shelve(turn: Turn, who: str, alarm_id: int, until: int, comment: str | None) -> Alarm:
    """Silence an alarm's source until a time. Excursions meanwhile join this alarm's history."""
    alarm = find_alarm(turn.store, alarm_id)
    if not turn.now < until <= turn.now + MAX_SHELF:
        raise InputError(
            f"the shelf would end at {to_text(until)}: give a time within the next "
            f"{MAX_SHELF // (24 * HOUR)} days from {to_text(turn.now)}"
        )
    if alarm.state in _BY_DESIGN:
        raise ConflictError(f"alarm {alarm.id} is {alarm.state}: it is silent already")
    current = turn.state.alarms.get(alarm.source, alarm)
    if current.id != alarm.id:
        raise ConflictError(f"alarm {alarm.id} has been followed by {current.id}: shelve that one")
    return _save(turn, replace(alarm, shelved_until=until), "shelved", comment, who)


def unshelve(turn: Turn, who: str | None, alarm_id: int, comment: str | None) -> Alarm:
    """An alarm that is still active sounds anew; one that has returned is over."""
    alarm = find_alarm(turn.store, alarm_id)
    if alarm.shelved_until is None:
        raise ConflictError(f"alarm {alarm_id} is {alarm.state}, not shelved: nothing to do")
    if alarm.active:
        alarm = replace(alarm, acknowledged_at=None, acknowledged_by=None)
    return _save(turn, replace(alarm, shelved_until=None), "unshelved", comment, who)


def expire_shelves(turn: Turn) -> None:
    for alarm in list(turn.state.alarms.values()):
        if alarm.shelved_until is not None and alarm.shelved_until <= turn.now:
            unshelve(turn, None, alarm.id, "the shelf expired")


def _state(alarm: Alarm) -> AlarmState:
    """The state that follows from an alarm's other fields and its state so far."""
    if alarm.shelved_until is not None:
        return "shelved"
    if alarm.active and alarm.state in _BY_DESIGN:
        return alarm.state
    if alarm.active:
        return "unacknowledged" if alarm.acknowledged_at is None else "acknowledged"
    # An alarm that ends while it is silenced asks for no acknowledgement.
    answered = alarm.acknowledged_at is not None or alarm.state not in (
        "unacknowledged",
        "returned",
    )
    return "normal" if answered else "returned"


def _save(
    turn: Turn,
    alarm: Alarm,
    action: str,
    comment: str | None = None,
    who: str | None = None,
    state: AlarmState | None = None,
) -> Alarm:
    alarm = replace(alarm, state=state or _state(alarm))
    if who is None:
        turn.store.save_alarm(alarm)
    else:
        turn.store.change(alarm, action=action, who=who, at=turn.now, reason=comment)
    entry_id = turn.state.last_entry = turn.state.last_entry + 1
    turn.store.add(AlarmEntry(entry_id, alarm.id, turn.now, action, alarm.state, who, comment))
    turn.state.note_alarm(alarm)
    turn.emit("alarm", alarm.reactor, alarm_json(alarm))
    return alarm
