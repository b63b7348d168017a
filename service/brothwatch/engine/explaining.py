"""Looking inside a stored result, with the model that made it."""

from typing import Any

from brothwatch.engine import deleted
from brothwatch.engine.clock import HOUR
from brothwatch.engine.deployments import find_deployment
from brothwatch.engine.errors import NotFoundError
from brothwatch.engine.following import monitor_before
from brothwatch.engine.inputs import Inputs
from brothwatch.engine.library import Library
from brothwatch.engine.plant import Plant
from brothwatch.engine.predicting import recall, scorer_for, usable_values
from brothwatch.engine.results import Stored, read_results
from brothwatch.engine.slices import at_once
from brothwatch.store import Snapshot
from brothwatch.store.records import Batch, Deployment, Header, Output
from brothwatch_models.calibration import Explanation
from brothwatch_models.errors import InputError
from brothwatch_models.trajectory import Trajectory


def explain_prediction(
    store: Snapshot,
    library: Library,
    plant: Plant,
    stored: Stored,
    name: str | None,
    deployment_id: int | None,
) -> tuple[dict[str, Any], Explanation]:
    """Explain the prediction served under a name, by the live deployment or the one given."""
    header = stored.header
    made_by = {
        served: output.deployment
        for output in _outputs(store, header, deployment_id)
        for served in output.body.get("predictions", ())
    }
    if name is None and len(made_by) > 1:
        raise InputError(f"result {header.id} has several: add ?target= with {', '.join(made_by)}")
    name = name or next(iter(made_by), "")
    if name not in made_by:
        remedy = f"use one of {', '.join(made_by)}" if made_by else "no model scored it"
        raise NotFoundError(f"result {header.id} has no prediction {name!r}: {remedy}")

    deployment = find_deployment(store, made_by[name])
    target = next(target for target, served in deployment.names.items() if served == name)
    scorer = scorer_for(
        store, library, deployment.model, stored.axis, plant.saturation(header.instrument)
    )
    batch = store.batch_at(header.reactor, header.time)
    memory = recall(store, library, scorer, batch, header) if batch else None
    explanation = scorer.explain(
        usable_values(stored), target, stored.values.dark, memory, header.time / HOUR
    )
    about = {"result": header.id, "target": name, "model": deployment.model}
    return about | {"axis": explanation.axis.to_json()}, explanation


def explain_trajectory(
    store: Snapshot,
    library: Library,
    plant: Plant,
    stored: Stored,
    score: int | None,
    deployment_id: int | None,
) -> dict[str, Any]:
    """A result's contributions against the average batch: by plain distance, or to one score."""
    header = stored.header
    deployment, batch = judged_by(store, header, deployment_id)
    model = library.model_of(store, deployment.model, Trajectory)
    inputs = Inputs(deployment, plant)
    own = (library, model, deployment, inputs, batch, header)
    monitor = at_once(store, lambda reader: monitor_before(reader, *own))
    monitor.step(inputs.row(batch, stored, read_results(store, library, [header])[0]))
    about = {"result": header.id, "model": deployment.model, "score": score}
    return about | {"contributions": monitor.contributions(score)}


def judged_by(
    store: Snapshot, header: Header, deployment_id: int | None
) -> tuple[Deployment, Batch]:
    """The trajectory deployment that could judge a measurement, and the measurement's batch."""
    outputs = [each for each in _outputs(store, header, deployment_id) if "trajectory" in each.body]
    if not outputs:
        raise NotFoundError(f"result {header.id} has no trajectory: no such model scored it")
    served = outputs[0].body["trajectory"]
    batch = store.batch_at(header.reactor, header.time)
    if served["quality"] == "bad" or batch is None:
        raise InputError(
            f"result {header.id} has no contributions, as its trajectory is bad: "
            + "; ".join(served["reasons"])
        )
    return find_deployment(store, outputs[0].deployment), batch


def _outputs(store: Snapshot, header: Header, deployment_id: int | None) -> list[Output]:
    """The live outputs of a measurement, or that of one deployment."""
    deleted.require([header], "results")
    return [
        output
        for output in store.outputs([header])[header.id]
        if (output.served if deployment_id is None else output.deployment == deployment_id)
    ]
