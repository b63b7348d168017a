"""Taking a plant file's reactors, instruments and rules into use."""

from dataclasses import replace
from typing import Any

from brothwatch.engine.plant import Instrument, Plant
from brothwatch.engine.retention.keeper import adopt_rules
from brothwatch.engine.state import Turn, instrument_scope
from brothwatch.store.records import StoredInstrument

_SCOPE, _APPROVAL = "plant", "require_approval"


def adopt(turn: Turn, who: str, plant: Plant) -> dict[str, Any]:
    """Put each change on record, and say which instruments differ from the plant before."""
    state = turn.state
    report: dict[str, list[Any]] = {"added": [], "changed": [], "removed": []}
    for name in dict.fromkeys([*plant.instruments, *state.instruments]):
        old = state.instruments.get(name, StoredInstrument(name, None, None))
        if instrument := plant.instruments.get(name):
            new = replace(old, reactor=instrument.reactor, definition=dict(instrument.definition))
        else:
            new = replace(old, reactor=None, definition=None)
        if new == old:
            continue
        action = "added" if old.reactor is None else "changed" if instrument else "removed"
        report[action].append(name)
        turn.store.change(new, action=f"{action} by the plant file", who=who, at=turn.now)
        state.instruments[name] = new
        if old.reactor not in (None, new.reactor):
            moves = turn.scope(instrument_scope(name)).get("left", [])
            turn.remember(instrument_scope(name), "left", [*moves, [turn.now, old.reactor]])
        if action == "added":
            turn.remember(instrument_scope(name), "expected_since", turn.now)
    state.plant = plant
    _note_approval(turn, who)
    adopt_rules(turn, who)
    state.working.clear()
    report["stranded_deployments"] = [
        deployment.id
        for deployments in state.in_force.values()
        for deployment in deployments
        if any(
            state.instruments[name].reactor != deployment.reactor
            for name in deployment.settings["instruments"]
        )
    ]
    return report


def as_placed(turn: Turn, instrument: Instrument, at: int) -> Instrument:
    """The instrument on the reactor that it had at an earlier time."""
    for until, reactor in turn.scope(instrument_scope(instrument.id)).get("left", ()):
        if at < until <= turn.now:  # One ahead of now was stamped by a clock since set back.
            return replace(instrument, reactor=reactor)
    return instrument


def _note_approval(turn: Turn, who: str) -> None:
    old, new = turn.scope(_SCOPE).get(_APPROVAL), turn.state.plant.require_approval
    if bool(old) != new:
        entry = (f"{_SCOPE}/{_APPROVAL}", {_APPROVAL: old}, {_APPROVAL: new}, None)
        turn.store.note(entry, action="changed by the plant file", who=who, at=turn.now)
        turn.remember(_SCOPE, _APPROVAL, new)
