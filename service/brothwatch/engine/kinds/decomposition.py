"""Decompositions: scores from one measurement, and the phase that its batch has reached."""

from typing import Any

from brothwatch.engine.alarms.conditions import NORMAL, Finding
from brothwatch.engine.applied import NO_BATCH, Applied, Scene
from brothwatch.engine.binding import Binding, Wish
from brothwatch.engine.kinds.common import blank_values, check_axis, place, served_names
from brothwatch.engine.predicting import (
    doubts_of,
    memory_for,
    unaccepted_settings,
    usable_values,
)
from brothwatch.engine.state import Turn
from brothwatch_models.calibration.settings import settings_reason
from brothwatch_models.decomposition.model import Decomposition
from brothwatch_models.decomposition.parts import PHASE
from brothwatch_models.decomposition.scorer import Memory, Reading, Scorer

OPTIONS = ("names",)

blank = blank_values


def bind(turn: Turn, model: Decomposition, wish: Wish) -> Binding:
    reactor, instrument = place(turn, wish, reads_spectra=True)
    assert instrument
    check_axis(turn, instrument, wish, lambda axis: model.scorer(axis).mismatch)
    units = {score.name: score.unit for score in model.scores}
    extras: dict[str, dict[str, Any]] = {
        name: dict.fromkeys(("t2", "t2_limit", "q", "q_limit")) for name in units
    }
    if model.phases:
        units[PHASE], extras[PHASE] = None, {"label": ""}
    settings = {"instruments": [instrument.id], "looks_back": model.looks_back}
    settings |= {"units": units, "blank": extras}
    return Binding(reactor, instrument.id, served_names(list(units), wish), settings)


def apply(scene: Scene) -> Applied:
    deployment, stored, header = scene.deployment, scene.stored, scene.stored.header
    if header.quality == "bad":
        return Applied(
            {"scores": blank(deployment, scene.names, header.detail("reasons", []))}, None
        )
    scorer, model = _prepared(scene)
    reading = scorer.score(usable_values(stored), stored.values.dark, _memory(scene, scorer, model))
    if reading.scores is None:
        no_batch = scene.batch is None and model.preprocessing.looking_back
        values = blank(deployment, scene.names, [NO_BATCH] if no_batch else reading.reasons)
        return Applied({"scores": values}, None, None if no_batch else reading.reasons[0])
    doubts = doubts_of(header, model.axis.names)
    found = unaccepted_settings(model, deployment, header)
    unlike = [settings_reason(found)] if found else []
    finding = None if doubts else NORMAL
    if outside := unlike + reading.reasons * reading.outside:
        message = f"model {deployment.model} is out of its range ({', '.join(outside)})"
        finding = Finding(True, message, bool(doubts))
    reading.doubt([*doubts, *unlike])
    values = values_of(model, deployment.model, reading)
    return Applied({"scores": {name: values[own] for own, name in scene.names.items()}}, finding)


def values_of(model: Decomposition, model_id: str, reading: Reading) -> dict[str, dict[str, Any]]:
    """A reading as served values, under the model's own names."""
    shared = {"low": None, "high": None, "model": model_id}
    judged: dict[str, Any] = {"quality": reading.quality, "reasons": reading.reasons, **shared}
    judged |= {"t2": reading.t2, "t2_limit": model.limits.t2}
    judged |= {"q": reading.q, "q_limit": model.limits.q}
    values = {
        score.name: {"value": reading.scores and reading.scores[at], "unit": score.unit, **judged}
        for at, score in enumerate(model.scores)
    }
    if model.phases:
        label = model.phases.labels[reading.phase - 1] if reading.phase else ""
        values[PHASE] = {"value": reading.phase, "unit": None, "label": label, **shared}
        values[PHASE] |= {"quality": reading.phase_quality, "reasons": reading.phase_reasons}
    return values


def read_ahead(scene: Scene) -> None:
    _memory(scene, *_prepared(scene))


def _prepared(scene: Scene) -> tuple[Scorer, Decomposition]:
    def prepare() -> tuple[Scorer, Decomposition]:
        model = scene.library.model_of(scene.store, scene.deployment.model, Decomposition)
        return model.scorer(scene.stored.axis, scene.saturation), model

    return scene.kept((scene.deployment.model, scene.stored.header.axis, scene.saturation), prepare)


def _memory(scene: Scene, scorer: Scorer, model: Decomposition) -> Memory | None:
    phases = model.phases is not None
    return memory_for(scene, scorer, phases, phases) if model.looks_back else None
