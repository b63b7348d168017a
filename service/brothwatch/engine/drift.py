"""A deployment's finished batches, charted against its trajectory's references."""

import json
import logging
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from brothwatch.engine.clock import SECOND, SECONDS_IN, to_text
from brothwatch.engine.following import read_checkpoint
from brothwatch.engine.library import Library
from brothwatch.engine.state import REBUILDS, Turn, batch_scope
from brothwatch.store import Snapshot
from brothwatch.store.records import Batch, Deployment
from brothwatch_models.errors import InputError
from brothwatch_models.preprocessing import AnyStep
from brothwatch_models.trajectory import BatchSummary, Drift, Trajectory, judge_drift
from brothwatch_models.trajectory.drift import AMONG_REFERENCES

log = logging.getLogger(__name__)

# The scope that holds, by deployment, the drift that the feed has told of.
_TOLD = "drift"
_MOST_BATCHES = 100


def drift_json(store: Snapshot, library: Library, deployment: Deployment) -> dict[str, Any]:
    """The drift of the newest finished batches, and with drift a wish for a new fit."""
    if deployment.kind != "trajectory":
        raise InputError(
            f"deployment {deployment.id} is of kind {deployment.kind}, which has no reference "
            "batches: name a trajectory's deployment"
        )
    model = library.model_of(store, deployment.model, Trajectory)
    found = store.records(Batch, reactor=deployment.reactor, product=deployment.product)
    finished = sorted((b for b in found if b.ended_at is not None), key=attrgetter("started_at"))
    rebuilds, summaries, left_out = store.states(REBUILDS), [], []
    for batch in finished[-_MOST_BATCHES:]:
        reason = _why_left_out(batch, model, rebuilding=batch_scope(batch) in rebuilds)
        if not reason and (summary := _summary(store, model, deployment, batch)):
            summaries.append((batch.id, summary))
        else:
            reason = reason or "the deployment has not followed it: rescore it with current models"
            left_out.append({"batch": batch.id, "reason": reason})
    drift = judge_drift(model, summaries)
    ends = {batch.id: to_text(batch.ended_at) for batch in finished}
    return {
        "deployment": deployment.id,
        "model": deployment.model,
        "reactor": deployment.reactor,
        **drift,
        "points": [point | {"ended_at": ends.get(point["batch"])} for point in drift["points"]],
        "left_out": left_out + drift["left_out"],
        "refit": _refit(model, deployment, drift, finished) if drift["drifting"] else None,
    }


def review(turn: Turn, batch: Batch) -> None:
    """After a batch's end, tell of drift that is new. What was told is not told again."""
    turn.finish()
    for deployment in turn.state.in_force[batch.reactor]:
        watching = (deployment.kind, deployment.mode) == ("trajectory", "live")
        if not watching or read_checkpoint(turn.store, deployment, batch) is None:
            continue
        try:
            drift = drift_json(turn.store, turn.state.library, deployment)
        except InputError:
            log.exception("The drift of deployment %s cannot be judged", deployment.id)
            continue
        name = str(deployment.id)
        told = set(turn.scope(_TOLD).get(name, ()))
        found = {f"{each['variable']} {each['direction']}" for each in drift["drifting"]}
        # Neighbouring bands of a spectrum come and go, and are all one drift.
        if found - told and (not told or deployment.settings["inputs"]):
            turn.emit("drift", batch.reactor, drift)
        turn.remember(_TOLD, name, sorted(found | told) if found else None)


def counted_beyond_end(turn: Turn, batch: Batch) -> bool:
    """Whether a summary of the batch holds measurements that its end has taken away."""
    turn.finish()
    for deployment in turn.state.deployments[batch.reactor]:
        if deployment.kind == "trajectory" and batch.ended_at is not None:
            saved = read_checkpoint(turn.store, deployment, batch)
            if saved and (until := saved["state"]["tally"]["until"]) is not None:
                elapsed = round(until * deployment.settings["time_unit_s"] * SECOND)
                if batch.started_at + elapsed >= batch.ended_at:
                    return True
    return False


def _why_left_out(batch: Batch, model: Trajectory, *, rebuilding: bool) -> str | None:
    if batch.voided:
        return "it is void"
    if batch.good is False:
        return "it is marked not good"
    if batch.id in model.references:
        return AMONG_REFERENCES
    return "it is being rebuilt" if rebuilding else None


def _summary(
    store: Snapshot, model: Trajectory, deployment: Deployment, batch: Batch
) -> BatchSummary | None:
    saved = read_checkpoint(store, deployment, batch)
    return model.monitor(state=saved["state"]).summary() if saved else None


def _refit(
    model: Trajectory, deployment: Deployment, drift: Drift, finished: Sequence[Batch]
) -> dict[str, Any]:
    """The model's settings, on as many of the reactor's newest batches as it has references."""
    charted = {point["batch"] for point in drift["points"]}
    usable = [b.id for b in finished if b.id in charted and not b.voided and b.good is not False]
    count = max(len(model.references), *(each["batches"] for each in drift["drifting"]))
    parts = model.parts
    # The service fits on clock time, also where the model counts samples.
    unit = "h" if model.time_unit == "sample" else model.time_unit
    scale = deployment.settings["time_unit_s"] / SECONDS_IN[unit]
    inputs: dict[str, Any] = {"variables": list(model.axis.names)}
    if parts.spectral:
        inputs = {"spectra": True, "recipe": _recipe(parts.spectral.preprocessing.steps)}
    return {
        "batches": usable[-count:],
        "instruments": deployment.settings["instruments"],
        **inputs,
        "time_unit": unit,
        "components": parts.latent.components,
        "align": parts.align,
        "max_age": {name: age * scale for name, age in model.max_age.items()},
        "false_alarm_rate": parts.validation.asked_false_alarm_rate,
    }


def _recipe(steps: Sequence[AnyStep]) -> str:
    """Numbers, texts and lists of them read the same in TOML as in JSON."""
    lines = []
    for step in steps:
        settings = step.model_dump(mode="json", exclude_none=True)
        lines += ["[[steps]]", *(f"{key} = {json.dumps(each)}" for key, each in settings.items())]
    return "\n".join(lines) or "steps = []"
