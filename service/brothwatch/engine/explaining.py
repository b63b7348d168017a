"""Looking inside a stored prediction, with the model that made it."""

from typing import Any

from brothwatch.engine.deployments import find_deployment
from brothwatch.engine.errors import NotFoundError
from brothwatch.engine.library import Library
from brothwatch.engine.plant import Plant
from brothwatch.engine.scoring import Stored, scorer_for, usable_values
from brothwatch.store import Snapshot
from brothwatch_models.calibration import Explanation
from brothwatch_models.errors import InputError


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
        for output in store.outputs([header])[header.id]
        if (output.served if deployment_id is None else output.deployment == deployment_id)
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
    explanation = scorer.explain(usable_values(stored), target, stored.values.dark)
    about = {"result": header.id, "target": name, "model": deployment.model}
    return about | {"axis": explanation.axis.to_json()}, explanation
