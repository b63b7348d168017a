"""What the modules of the kinds are built from."""

from collections.abc import Callable, Mapping
from typing import Any

from brothwatch.engine.alarms.conditions import Source
from brothwatch.engine.alarms.lifecycle import deployment_mark
from brothwatch.engine.applied import Applied, Scene
from brothwatch.engine.binding import Binding, Wish, unit_seconds
from brothwatch.engine.errors import GoneError
from brothwatch.engine.kinds import INSTRUMENT_PARTS, no_output, serving
from brothwatch.engine.plant import Instrument
from brothwatch.engine.state import Turn, batch_scope
from brothwatch.engine.values import ValueName, find_value
from brothwatch.store.records import AlarmKind, Deployment, Priority
from brothwatch_models.axis import Axis
from brothwatch_models.errors import AxisMismatchError, InputError
from brothwatch_models.trajectory import Outcome, Trajectory

__all__ = ["Binding", "Wish"]


def place(turn: Turn, wish: Wish, reads_spectra: bool) -> tuple[str, Instrument | None]:
    """The reactor, and the instrument if one is named."""
    plant = turn.state.plant
    if wish.instrument is not None:
        instrument = plant.instrument(wish.instrument)
        if wish.reactor not in (None, instrument.reactor):
            raise InputError(
                f"instrument {instrument.id!r} is on reactor {instrument.reactor!r}, not "
                f'{wish.reactor!r}: leave out "reactor"'
            )
        return instrument.reactor, instrument
    if reads_spectra:
        raise InputError(f'model {wish.model} reads one instrument: name it with "instrument"')
    if wish.reactor is None:
        raise InputError('the deployment has no place: add "instrument" or "reactor"')
    return plant.reactor(wish.reactor).id, None


def check_axis(
    turn: Turn, instrument: Instrument, wish: Wish, mismatch: Callable[[Axis], str | None]
) -> None:
    """Refuse an instrument whose axis, where it is known, the model cannot read."""
    axis = turn.known_axis(instrument)
    if axis is not None and (cause := mismatch(axis)):
        raise AxisMismatchError(
            f"model {wish.model} cannot read instrument {instrument.id!r}: {cause}"
        )


def named_inputs(
    turn: Turn, reactor: str, units: Mapping[str, str | None], wish: Wish
) -> list[ValueName]:
    """Where the reactor serves each of a model's inputs, in the unit that the model has it in."""
    if unknown := sorted(set(wish.sources) - set(units)):
        raise InputError(
            f"sources: {unknown[0]!r} is not among the model's inputs, "
            f"{', '.join(list(units)[:30])}"
        )
    inputs = []
    for name, unit in units.items():
        instrument = wish.sources.get(name, wish.instrument)
        value = find_value(turn, reactor, name, instrument, INSTRUMENT_PARTS)
        if unit and value.unit and unit != value.unit:
            raise AxisMismatchError(
                f"the model has {name} in {unit}, but {value.instrument} serves it in "
                f"{value.unit}: fit the model in that unit"
            )
        inputs.append(value._replace(unit=unit or value.unit))
    return inputs


def follower_settings(
    turn: Turn, model: Trajectory | Outcome, wish: Wish
) -> tuple[str, dict[str, Any]]:
    """The reactor and settings of a model that reads whole spectra or named values."""
    axis = model.axis
    reactor, instrument = place(turn, wish, not axis.names)
    inputs: list[ValueName] = []
    if instrument and not axis.names:
        check_axis(turn, instrument, wish, model.mismatch)
        instruments = [instrument.id]
    else:
        inputs = named_inputs(turn, reactor, dict(zip(axis.names, axis.units, strict=True)), wish)
        instruments = list(dict.fromkeys(each.instrument or "" for each in inputs))
    return reactor, {
        "instruments": instruments,
        "inputs": [each._asdict() for each in inputs],
        "blank": model.no_output([]),
        "time_unit_s": unit_seconds(model.time_unit, wish.interval_s),
    }


def served_names(targets: list[str], wish: Wish) -> dict[str, str]:
    if unknown := sorted(set(wish.names) - set(targets)):
        raise InputError(
            f"names: model {wish.model} has no target {unknown[0]!r}: "
            f"use one of {', '.join(targets)}"
        )
    names = {target: wish.names.get(target, target) for target in targets}
    if len(set(names.values())) < len(names):
        raise InputError(f"names: two targets would share a name in {names}: give each its own")
    return names


def blank_values(
    deployment: Deployment, names: Mapping[str, str], reasons: list[str]
) -> dict[str, Any]:
    """`bad` values, with the further fields that the setting `blank` gives for a target."""
    return {
        name: {
            **dict.fromkeys(("value", "low", "high")),
            "unit": deployment.settings["units"][target],
            **deployment.settings.get("blank", {}).get(target, {}),
            "quality": "bad",
            "reasons": list(reasons),
            "model": deployment.model,
        }
        for target, name in names.items()
    }


def deployment_source(
    scene: Scene, key: str, kind: AlarmKind, priority: Priority, name: str | None = None
) -> Source:
    """A source of alarms that ends with the scene's batch or its deployment."""
    assert scene.batch
    deployment, scope = scene.deployment, batch_scope(scene.batch)
    where = (deployment.reactor, deployment.instrument, name)
    return Source(scope, f"{scope}{deployment_mark(deployment)}{key}", kind, priority, *where)


def apply_kind(scene: Scene) -> Applied:
    """A deployment's output, in whichever lane."""
    try:
        return serving(scene.deployment.kind).apply(scene)
    except GoneError:
        reason = "it looks back on the batch, from which retention has deleted"
        return Applied(no_output(scene.deployment, scene.names, [reason]), None)
