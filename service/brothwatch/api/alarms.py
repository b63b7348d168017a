"""Alarms, and the limits that raise some of them."""

from collections.abc import Callable
from operator import attrgetter
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from brothwatch.api import bodies, documents
from brothwatch.api.common import DEFAULT_LIMIT, After, Limit, Number, TheEngine, Who, answer, page
from brothwatch.engine.alarms import lifecycle, limits, settings
from brothwatch.engine.alarms.lifecycle import alarm_json, entry_json, find_alarm
from brothwatch.engine.alarms.limits import limit_json
from brothwatch.engine.clock import SECOND, to_micros
from brothwatch.engine.engine import Engine
from brothwatch.engine.state import Turn
from brothwatch.store import Snapshot, records
from brothwatch.store.records import Alarm, AlarmEntry, AlarmKind, AlarmState

router = APIRouter(tags=["alarms"])


@router.get("/alarms", response_model=documents.AlarmPage)
async def list_alarms(
    engine: TheEngine,
    state: Annotated[list[AlarmState] | None, Query(description="May be repeated.")] = None,
    kind: Annotated[list[AlarmKind] | None, Query(description="May be repeated.")] = None,
    reactor: str | None = None,
    batch: str | None = None,
    after: After = None,
    limit: Limit = DEFAULT_LIMIT,
) -> Response:
    """All alarms, newest first. To follow on, open the stream with `after` set to `event_id`."""

    def read(store: Snapshot) -> Response:
        wanted: dict[str, Any] = {"state": state, "kind": kind, "reactor": reactor, "batch": batch}
        found = store.records(Alarm, after=after, limit=limit + 1, newest_first=True, **wanted)
        return page(found, limit, attrgetter("id"), alarm_json, event_id=store.last_id("events"))

    return await engine.read(read)


@router.get("/alarms/{id}", response_model=documents.AlarmWithHistory)
async def get_alarm(id: Number, engine: TheEngine) -> Response:
    """One alarm, with who did what to it and when."""
    return answer(await engine.read(lambda store: _with_history(store, find_alarm(store, id))))


@router.post("/alarms/{id}/acknowledge", response_model=documents.AlarmWithHistory)
async def acknowledge_alarm(
    id: Number, engine: TheEngine, who: Who, body: bodies.Remark | None = None
) -> Response:
    """Say that the alarm has been seen. It is `normal` once it has also returned."""
    comment = body.comment if body else None
    return await _act(engine, lambda turn: lifecycle.acknowledge(turn, who, id, comment))


@router.post("/alarms/{id}/comment", response_model=documents.AlarmWithHistory)
async def comment_on_alarm(
    id: Number, body: bodies.Comment, engine: TheEngine, who: Who
) -> Response:
    """Add a comment to the alarm's history."""
    return await _act(engine, lambda t: lifecycle.add_comment(t, who, id, body.comment))


@router.post("/alarms/{id}/shelve", response_model=documents.AlarmWithHistory)
async def shelve_alarm(id: Number, body: bodies.Shelf, engine: TheEngine, who: Who) -> Response:
    """Silence the alarm for up to seven days. If it is active after that, it sounds anew."""

    def shelve(turn: Turn) -> Alarm:
        until = turn.now + round((body.duration_s or 0) * SECOND)
        until = until if body.until is None else to_micros(body.until)
        return lifecycle.shelve(turn, who, id, until, body.comment)

    return await _act(engine, shelve)


@router.post("/alarms/{id}/unshelve", response_model=documents.AlarmWithHistory)
async def unshelve_alarm(
    id: Number, engine: TheEngine, who: Who, body: bodies.Remark | None = None
) -> Response:
    """Take the alarm off the shelf early."""
    comment = body.comment if body else None
    return await _act(engine, lambda turn: lifecycle.unshelve(turn, who, id, comment))


@router.post("/limits", status_code=201, response_model=documents.Limit)
async def add_limit(body: bodies.NewLimit, engine: TheEngine, who: Who) -> Response:
    """Alarm when a value that the reactor serves is above `high` or below `low`."""
    limit = await engine.writer.run(lambda turn: limits.add(turn, who, body.model_dump()))
    return answer(limit_json(limit), 201)


@router.get("/limits", response_model=documents.Page[documents.Limit])
async def list_limits(engine: TheEngine, reactor: str | None = None) -> Response:
    """The limits in force."""
    found = await engine.read(lambda store: store.records(records.Limit, reactor=reactor))
    return answer({"items": [limit_json(x) for x in found if x.removed_at is None], "next": None})


@router.get("/limits/{id}", response_model=documents.Limit)
async def get_limit(id: Number, engine: TheEngine) -> Response:
    """One limit."""
    return answer(limit_json(await engine.read(lambda store: limits.find_limit(store, id))))


@router.patch("/limits/{id}", response_model=documents.Limit)
async def adjust_limit(id: Number, body: bodies.Bounds, engine: TheEngine, who: Who) -> Response:
    """Change a limit. Keys left out stay, and null removes a side."""
    changes = body.model_dump(exclude_unset=True)
    return answer(limit_json(await engine.writer.run(lambda t: limits.adjust(t, who, id, changes))))


@router.delete("/limits/{id}", response_model=documents.Limit)
async def remove_limit(id: Number, engine: TheEngine, who: Who) -> Response:
    """Remove a limit. Its alarms return, and stay on record."""
    return answer(limit_json(await engine.writer.run(lambda turn: limits.remove(turn, who, id))))


@router.get("/alarm-settings", response_model=documents.Page[documents.AlarmSetting])
async def list_alarm_settings(engine: TheEngine) -> Response:
    """The priorities and response texts that have been set."""
    found = await engine.read(lambda store: store.records(records.AlarmSetting))
    return answer({"items": [settings.setting_json(each) for each in found], "next": None})


@router.put("/alarm-settings", response_model=documents.AlarmSetting)
async def put_alarm_setting(body: bodies.NewAlarmSetting, engine: TheEngine, who: Who) -> Response:
    """Set the priority and response text of a kind of alarm, for one product or for all.

    Null brings the default back. `high` and `low` alarms take theirs from their limit.
    """
    setting = await engine.writer.run(lambda turn: settings.put(turn, who, **body.model_dump()))
    return answer(settings.setting_json(setting))


async def _act(engine: Engine, action: Callable[[Turn], Alarm]) -> Response:
    """Answer an operator's action with the alarm as that left it."""
    return answer(await engine.writer.run(lambda turn: _with_history(turn.store, action(turn))))


def _with_history(store: Snapshot, alarm: Alarm) -> dict[str, object]:
    history = [entry_json(entry) for entry in store.records(AlarmEntry, alarm=alarm.id)]
    return alarm_json(alarm) | {"history": history, "event_id": store.last_id("events")}
