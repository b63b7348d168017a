"""One alarm for each excursion, from its raising to its acknowledgement."""

from dataclasses import replace
from typing import Any

from brothwatch.engine.alarms.conditions import Condition, Finding, Moment, Source
from brothwatch.engine.clock import HOUR, to_text
from brothwatch.engine.errors import ConflictError, NotFoundError
from brothwatch.engine.state import Turn
from brothwatch.store import Snapshot
from brothwatch.store.records import Alarm, AlarmEntry, AlarmState
from brothwatch_models.errors import InputError

PROCESS_ALARMS = ("tunnel", "deviation")
MAX_SHELF = 7 * 24 * HOUR

_QUIET = Condition()
_SHOWN = (
    *("id", "kind", "state", "priority", "active", "reactor", "instrument", "batch", "name"),
    *("message", "value", "limit", "unit", "uncertain", "result", "contributions"),
    "acknowledged_by",
)
_TIMES = ("time", "returned_at", "acknowledged_at", "shelved_until")


def alarm_json(alarm: Alarm) -> dict[str, Any]:
    shown = {key: getattr(alarm, key) for key in _SHOWN}
    return shown | {key: to_text(getattr(alarm, key)) for key in _TIMES}


def entry_json(entry: AlarmEntry) -> dict[str, Any]:
    keys = ("action", "state", "who", "comment")
    return {"at": to_text(entry.at), **{key: getattr(entry, key) for key in keys}}


def find_alarm(store: Snapshot, alarm_id: int) -> Alarm:
    alarm = store.record(Alarm, id=alarm_id)
    if alarm is None:
        raise NotFoundError(f"there is no alarm {alarm_id}: use an id from their list")
    return alarm


def condition_of(turn: Turn, key: str) -> Condition:
    saved = turn.recall(f"condition/{key}")
    return _QUIET if saved is None else Condition._make(saved)


def set_condition(turn: Turn, key: str, condition: Condition) -> None:
    turn.remember(f"condition/{key}", None if condition == _QUIET else list(condition))


def judge(turn: Turn, source: Source, finding: Finding | None, moment: Moment) -> None:
    """Take a finding in, and raise or return the source's alarm if that changes its condition."""
    before = condition_of(turn, source.key)
    after = before.after(source, finding, moment.time)
    if after is not before:
        set_condition(turn, source.key, after)
    if finding is None or not (before.active or after.active):
        return
    if not before.active:
        raise_alarm(turn, source, finding, moment)
        if source.kind in PROCESS_ALARMS and moment.batch and moment.batch.ended_at is not None:
            return_alarm(turn, source.key, moment.batch.ended_at, "the batch has ended")
    elif not after.active:
        return_alarm(turn, source.key, moment.time)
    elif finding.abnormal and not finding.uncertain:
        alarm = turn.state.alarms.get(source.key)
        if alarm and alarm.uncertain:
            _save(turn, replace(alarm, uncertain=False), "confirmed")


def raise_alarm(turn: Turn, source: Source, finding: Finding, moment: Moment) -> None:
    if shelved := turn.state.alarms.get(source.key):
        _save(turn, replace(shelved, active=True, returned_at=None), "raised", finding.message)
        return
    alarm = Alarm(
        id=turn.store.last_id("alarms") + 1,
        source=source.key,
        kind=source.kind,
        priority=source.priority,
        reactor=source.reactor,
        instrument=source.instrument,
        batch=moment.batch.id if moment.batch else None,
        name=source.name,
        time=moment.time,
        result=moment.result,
        message=finding.message,
        value=finding.value,
        limit=finding.limit,
        unit=finding.unit,
        uncertain=finding.uncertain,
        contributions=finding.contributions(),
    )
    _save(turn, alarm, "raised")


def return_alarm(turn: Turn, key: str, time: int, why: str | None = None) -> None:
    alarm = turn.state.alarms.get(key)
    if alarm and alarm.active:
        _save(turn, replace(alarm, active=False, returned_at=time), "returned", why)


def withdraw(turn: Turn, prefix: str, why: str) -> None:
    """Return the alarms of sources that are no more. They still want their acknowledgement."""
    for key in [key for key in turn.state.alarms if key.startswith(prefix)]:
        return_alarm(turn, key, turn.now, why)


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
    if alarm.shelved_until is not None:
        return "shelved"
    if alarm.active:
        return "unacknowledged" if alarm.acknowledged_at is None else "acknowledged"
    # Shelving is the operator's answer too, so an alarm that ends on the shelf asks for no other.
    answered = alarm.acknowledged_at is not None or alarm.state in ("shelved", "normal")
    return "normal" if answered else "returned"


def _save(
    turn: Turn, alarm: Alarm, action: str, comment: str | None = None, who: str | None = None
) -> Alarm:
    alarm = replace(alarm, state=_state(alarm))
    if who is None:
        turn.store.save_alarm(alarm)
    else:
        turn.store.change(alarm, action=action, who=who, at=turn.now)
    entry_id = turn.store.last_id("alarm_history") + 1
    turn.store.add(AlarmEntry(entry_id, alarm.id, turn.now, action, alarm.state, who, comment))
    turn.state.note_alarm(alarm)
    turn.emit("alarm", alarm.reactor, alarm_json(alarm))
    return alarm
