"""The priority and the operator's response text of each kind of alarm, by product."""

from dataclasses import asdict
from typing import Any

from brothwatch.engine.state import Turn
from brothwatch.store.records import AlarmKind, AlarmSetting, Priority
from brothwatch_models.errors import InputError


def setting_json(setting: AlarmSetting) -> dict[str, Any]:
    return {key: value for key, value in asdict(setting).items() if key != "id"}


def put(
    turn: Turn,
    who: str,
    kind: AlarmKind,
    product: str | None,
    priority: Priority | None,
    response: str | None,
) -> AlarmSetting:
    """Set what alarms of a kind carry from now on, for one product or for all."""
    if kind in ("high", "low"):
        raise InputError(f"a {kind} alarm has the priority and response of its limit: change that")
    known = {each.product: each.id for each in turn.store.records(AlarmSetting, kind=kind)}
    number = known.get(product) or turn.store.last_id("alarm_settings") + 1
    setting = AlarmSetting(number, kind, product, priority, response)
    turn.store.change(setting, action="set", who=who, at=turn.now)
    turn.state.alarm_settings = turn.store.records(AlarmSetting)
    return setting


def look_up(turn: Turn, kind: AlarmKind, product: str | None) -> tuple[Priority | None, str | None]:
    """The product's own priority and response, each falling back on that for all products."""
    known = {each.product: each for each in turn.state.alarm_settings if each.kind == kind}
    found = [known[name] for name in (product, None) if name in known]
    priority = next((each.priority for each in found if each.priority), None)
    return priority, next((each.response for each in found if each.response), None)
