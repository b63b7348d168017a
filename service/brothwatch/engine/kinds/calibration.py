"""Calibrations: predictions from one measurement."""

from collections.abc import Mapping
from typing import Any

from brothwatch.engine.alarms.conditions import NORMAL, Finding
from brothwatch.engine.applied import Applied, Scene
from brothwatch.engine.binding import Binding, Wish
from brothwatch.engine.clock import HOUR
from brothwatch.engine.kinds.common import check_axis, place, served_names
from brothwatch.engine.predicting import (
    doubts_of,
    memory_for,
    scorer_for,
    unaccepted_settings,
    usable_values,
)
from brothwatch.engine.state import Turn
from brothwatch.store.records import Deployment
from brothwatch_models.calibration import Calibration, Prediction, Scorer
from brothwatch_models.calibration.scorer import FAR
from brothwatch_models.calibration.settings import settings_reason
from brothwatch_models.quality import worst

OPTIONS = ("names",)


def bind(turn: Turn, model: Calibration, wish: Wish) -> Binding:
    reactor, instrument = place(turn, wish, reads_spectra=True)
    assert instrument
    check_axis(
        turn,
        instrument,
        wish,
        lambda axis: next(iter(model.scorer(axis).mismatches.values()), None),
    )
    units = {name: target.unit for name, target in model.targets.items()}
    settings = {"instruments": [instrument.id], "looks_back": model.looks_back, "units": units}
    return Binding(reactor, instrument.id, served_names(list(units), wish), settings)


def blank(deployment: Deployment, names: Mapping[str, str], reasons: list[str]) -> dict[str, Any]:
    return {
        name: {
            **dict.fromkeys(("value", "low", "high")),
            "unit": deployment.settings["units"][target],
            "quality": "bad",
            "reasons": list(reasons),
            **dict.fromkeys(("t2", "t2_limit", "q", "q_limit")),
            "model": deployment.model,
        }
        for target, name in names.items()
    }


def apply(scene: Scene) -> Applied:
    deployment, names, batch, stored = scene.deployment, scene.names, scene.batch, scene.stored
    header = stored.header
    if header.quality == "bad":
        return Applied(
            {"predictions": blank(deployment, names, header.detail("reasons", []))}, None
        )
    key = (deployment.model, header.axis, scene.saturation)
    scorer, model = scene.prepared.get(key) or scene.kept(key, lambda: _prepare(scene))
    memory = memory_for(scene, scorer, model.timed) if model.looks_back else None
    scored = scorer.score(usable_values(stored), stored.values.dark, memory, header.time / HOUR)
    doubts = doubts_of(header, model.axis.names)
    found = unaccepted_settings(model, deployment, header)
    unlike = [settings_reason(found)] if found else []
    predictions, outside, fault = {}, unlike.copy(), None
    for target, name in names.items():
        own = scored[target]
        predictions[name] = served = own.to_json()
        served["model"] = deployment.model
        if own.quality == "uncertain" and _is_outside(own, model.targets[target].accepted_range):
            outside.append(f"{name}: {', '.join(own.reasons)}")
        elif own.quality == "bad" and (batch or not model.looks_back):
            fault = own.reasons[0]
        if doubts or unlike:
            served["quality"] = worst(own.quality, "uncertain")
            served["reasons"] = [*doubts, *unlike, *own.reasons]
    finding = None if fault or doubts else NORMAL
    if outside:
        message = f"model {deployment.model} is out of its range ({'; '.join(outside)})"
        finding = Finding(True, message, bool(doubts))
    return Applied({"predictions": predictions}, finding, fault)


def read_ahead(scene: Scene) -> None:
    key = (scene.deployment.model, scene.stored.header.axis, scene.saturation)
    scorer, model = scene.kept(key, lambda: _prepare(scene))
    memory_for(scene, scorer, model.timed)


def _prepare(scene: Scene) -> tuple[Scorer, Calibration]:
    store, library, model = scene.store, scene.library, scene.deployment.model
    scorer = scorer_for(store, library, model, scene.stored.axis, scene.saturation)
    return scorer, library.model_of(store, model, Calibration)


def _is_outside(prediction: Prediction, accepted: tuple[float, float]) -> bool:
    """Whether a value is doubted for leaving its model's range, and not for a young baseline."""
    value, t2, q = prediction.value or 0, prediction.t2 or 0, prediction.q or 0
    beyond = t2 > (prediction.t2_limit or 0) or q > (prediction.q_limit or 0)
    return beyond or FAR in prediction.reasons or not accepted[0] <= value <= accepted[1]
