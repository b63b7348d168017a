"""Fitting a model to a reactor: what it reads there, and what it serves."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from brothwatch.engine.clock import SECONDS_IN
from brothwatch.engine.plant import Instrument
from brothwatch.engine.state import Turn
from brothwatch.engine.values import ValueName, find_value
from brothwatch.store.records import Mode
from brothwatch_models.calibration import Calibration
from brothwatch_models.errors import AxisMismatchError, InputError
from brothwatch_models.model_file import Model
from brothwatch_models.trajectory import Outcome, Trajectory
from brothwatch_models.trajectory.backtest import TUNNEL_SD


@dataclass(frozen=True)
class Wish:
    """A deployment as a user asks for it."""

    model: str
    instrument: str | None = None
    reactor: str | None = None
    mode: Mode = "live"
    product: str | None = None
    replaces: int | None = None
    names: Mapping[str, str] = field(default_factory=dict)
    sources: Mapping[str, str] = field(default_factory=dict)
    interval_s: float | None = None
    k: float | None = None
    tunnel_delay_s: float | None = None


class Binding(NamedTuple):
    reactor: str
    instrument: str | None
    names: dict[str, str]
    settings: dict[str, Any]


_OPTIONS = {
    "calibration": ("names",),
    "trajectory": ("sources", "interval_s", "k", "tunnel_delay_s"),
    "outcome": ("names", "sources", "interval_s"),
}


def bind(turn: Turn, model: Model, wish: Wish) -> Binding:
    """Check that a model can work where it is wished, and settle its deployment's settings."""
    for option in {each for options in _OPTIONS.values() for each in options}:
        if option not in _OPTIONS[model.kind] and getattr(wish, option) not in (None, {}):
            raise InputError(f"{option} means nothing to a {model.kind} model: leave it out")
    reads_spectra = isinstance(model, Calibration) or not model.axis.names
    reactor, instrument = _place(turn, wish, reads_spectra)
    inputs: list[ValueName] = []
    if instrument and reads_spectra:
        _check_axis(turn, model, instrument, wish)
        instruments = [instrument.id]
    else:
        inputs = _inputs(turn, model, reactor, wish)
        instruments = list(dict.fromkeys(each.instrument or "" for each in inputs))

    settings: dict[str, Any] = {"instruments": instruments}
    if isinstance(model, Calibration):
        settings["looks_back"] = model.looks_back
    else:
        settings["inputs"] = [each._asdict() for each in inputs]
        settings["blank"] = model.no_output([])
        settings["time_unit_s"] = unit_seconds(model.time_unit, wish.interval_s)
    if isinstance(model, Trajectory):
        settings |= {"k": wish.k or TUNNEL_SD, "tunnel_delay_s": wish.tunnel_delay_s or 0}
        return Binding(reactor, wish.instrument, {"trajectory": "trajectory"}, settings)
    units = (
        dict(model.targets)
        if isinstance(model, Outcome)
        else {n: t.unit for n, t in model.targets.items()}
    )
    return Binding(reactor, wish.instrument, _names(list(units), wish), settings | {"units": units})


def unit_seconds(time_unit: str, interval_s: float | None) -> float:
    """The length of one unit of a model's time."""
    if time_unit == "sample":
        if interval_s is None:
            raise InputError(
                'the model counts time in samples: add "interval_s", the seconds between them'
            )
        return interval_s
    if interval_s is not None:
        raise InputError(f'the model counts time in {time_unit}: leave out "interval_s"')
    return SECONDS_IN[time_unit]


def _place(turn: Turn, wish: Wish, reads_spectra: bool) -> tuple[str, Instrument | None]:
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


def _check_axis(turn: Turn, model: Model, instrument: Instrument, wish: Wish) -> None:
    if (axis := turn.known_axis(instrument)) is None:
        return
    if isinstance(model, Calibration):
        cause = next(iter(model.scorer(axis).mismatches.values()), None)
    else:
        cause = model.mismatch(axis)
    if cause:
        raise AxisMismatchError(
            f"model {wish.model} cannot read instrument {instrument.id!r}: {cause}"
        )


def _inputs(turn: Turn, model: Model, reactor: str, wish: Wish) -> list[ValueName]:
    axis = model.axis
    if unknown := sorted(set(wish.sources) - set(axis.names)):
        raise InputError(f"sources: {unknown[0]!r} is not among the model's {axis}")
    inputs = []
    for name, unit in zip(axis.names, axis.units, strict=True):
        instrument = wish.sources.get(name, wish.instrument)
        value = find_value(turn, reactor, name, instrument, ("predictions", "variables"))
        if unit and value.unit and unit != value.unit:
            raise AxisMismatchError(
                f"the model has {name} in {unit}, but {value.instrument} serves it in "
                f"{value.unit}: fit the model in that unit"
            )
        inputs.append(value._replace(unit=unit or value.unit))
    return inputs


def _names(targets: list[str], wish: Wish) -> dict[str, str]:
    if unknown := sorted(set(wish.names) - set(targets)):
        raise InputError(
            f"names: model {wish.model} has no target {unknown[0]!r}: "
            f"use one of {', '.join(targets)}"
        )
    names = {target: wish.names.get(target, target) for target in targets}
    if len(set(names.values())) < len(names):
        raise InputError(f"names: two targets would share a name in {names}: give each its own")
    return names
