"""Nutrient forecasts: amino acids ahead in the running batch, and an alarm before one runs out."""

from collections.abc import Iterator, Mapping
from typing import Any

from brothwatch.engine.alarms.conditions import NORMAL, Finding
from brothwatch.engine.applied import NO_BATCH, Applied, Scene
from brothwatch.engine.binding import Binding, Wish
from brothwatch.engine.clock import HOUR, to_text
from brothwatch.engine.cultures import hours_in, live_values, run_of
from brothwatch.engine.kinds import INSTRUMENT_PARTS
from brothwatch.engine.kinds.common import blank_values, deployment_source, place, served_names
from brothwatch.engine.state import Turn
from brothwatch.engine.values import ValueName, served_by
from brothwatch_models.errors import InputError
from brothwatch_models.process.nutrients import Forecast, Forecaster, names
from brothwatch_models.process.nutrients.forecasting import CLEARS_AT, EXTRAS
from brothwatch_models.process.nutrients.model import UNIT

OPTIONS = ("names", "sources")
# As a source: the laboratory alone.
SAMPLES = "samples"

_EVERY_S = 1800
# Samples come about once a day.
_MAX_AGE_S = 36 * 3600

blank = blank_values


def bind(turn: Turn, model: Forecast, wish: Wish) -> Binding:
    reactor, _ = place(turn, wish, reads_spectra=False)
    inputs = list(_live_inputs(turn, reactor, model, wish))
    settings = {
        "instruments": list(dict.fromkeys(each.instrument for each in inputs)),
        "inputs": [each._asdict() for each in inputs],
        "units": dict.fromkeys(model.targets, UNIT),
        "blank": {name: EXTRAS | {"depletes": False} for name in model.targets},
        "every_s": _EVERY_S,
        "max_age_s": _MAX_AGE_S,
    }
    return Binding(reactor, wish.instrument, served_names(list(model.targets), wish), settings)


def _live_inputs(turn: Turn, reactor: str, model: Forecast, wish: Wish) -> Iterator[ValueName]:
    """What the reactor serves of the model's inputs. The rest comes from samples."""
    read = [*model.inputs, "volume", *model.targets]
    if unknown := sorted(set(wish.sources) - set(read)):
        raise InputError(f"sources: {unknown[0]!r} is not among the inputs, {', '.join(read)}")
    served = [v for v in dict.fromkeys(served_by(turn, reactor)) if v.part in INSTRUMENT_PARTS]
    for name in read:
        source = wish.sources.get(name, wish.instrument)
        found = [
            v for v in served if names.analyte(v.name) == name and source in (None, v.instrument)
        ]
        if not found and wish.sources.get(name, SAMPLES) != SAMPLES:
            raise InputError(f'sources: {source!r} serves no {name}: name another, or "{SAMPLES}"')
        remedy = f'"sources": {{"{name}": "{SAMPLES}"}}'
        if len(found) > 1:
            places = " and ".join(f"{each.name} of {each.instrument}" for each in found)
            raise InputError(f"{name} may be {places}: name an instrument, or give {remedy}")
        for each in found:
            try:
                names.factor(name, each.unit)
            except InputError as error:
                raise InputError(f"{each.instrument}: {error}, or give {remedy}") from None
            yield each


def apply(scene: Scene) -> Applied:
    store, batch, deployment = scene.store, scene.batch, scene.deployment
    if batch is None:
        return Applied({"forecasts": blank(deployment, scene.names, [NO_BATCH])}, None)
    model = scene.library.model_of(store, deployment.model, Forecast)
    inputs = {ValueName(**each)[:3] for each in deployment.settings["inputs"]}
    try:
        instruments = deployment.settings["instruments"]
        live = live_values(store, scene.library, batch, instruments, lambda v: v[:3] in inputs)
        run = run_of(store, batch, live)
    except InputError as error:
        return Applied({"forecasts": blank(deployment, scene.names, [str(error)])}, None)
    forecaster = scene.kept(("forecaster", deployment.model), lambda: Forecaster(model))
    outlook = forecaster.forecast(run, hours_in(batch, scene.time))
    if outlook.days is None:
        return Applied({"forecasts": blank(deployment, scene.names, outlook.doubts)}, None)
    values, findings = {}, []
    for target, name in scene.names.items():
        value = values[name] = outlook.values[target]
        value["model"] = deployment.model
        for curve in (value["ahead"], value["assays"]):
            curve["time"] = [to_text(batch.started_at + round(h * HOUR)) for h in curve["time"]]
        source = deployment_source(scene, f"depletion/{name}", "depletion", "medium", name)
        doubtful = bool(outlook.doubts or outlook.outside)
        findings.append((source, _depletion(name, value, model.warn_h, doubtful)))
    outside = Finding(True, "; ".join(outlook.outside)) if outlook.outside else NORMAL
    return Applied({"forecasts": values}, outside, findings=tuple(findings))


def _depletion(name: str, value: Mapping[str, Any], warn_h: float, doubt: bool) -> Finding | None:
    """Doubt about the inputs keeps an alarm from clearing. A poor validation only marks it."""
    hours, level = value["depletion_h"], value["depleted_below"]
    if not value["depletes"]:
        near = hours is not None and hours <= CLEARS_AT * warn_h
        return None if near else Finding(False, uncertain=doubt)
    when = f"in {hours:.0f} h, at the earliest in {value['earliest_h']:.0f} h" if hours else "now"
    message = f"{name} is forecast to be below {level:.3g} {UNIT} {when}, under the planned feeds"
    return Finding(True, message, value["quality"] != "good", value["value"], level, UNIT)
