"""Applying the deployments in force to one measurement."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from brothwatch import __version__
from brothwatch.engine.library import Library
from brothwatch.engine.state import Turn
from brothwatch.store import Snapshot, StoreFailure
from brothwatch.store.records import Batch, Deployment, Header, Output, Revision, Values
from brothwatch_models.axis import Axis
from brothwatch_models.calibration import Calibration, Scorer
from brothwatch_models.errors import InputError
from brothwatch_models.quality import worst

log = logging.getLogger(__name__)

_MOST_PREPARED = 500


class Stored(NamedTuple):
    """A measurement as the store has it."""

    header: Header
    axis: Axis
    values: Values


def at_work(
    deployments: Iterable[Deployment], product: str | None
) -> list[tuple[Deployment, Mapping[str, str]]]:
    """Those of a reactor's deployments that apply to a product, each with the names it serves.

    A live deployment for the product itself takes a name over from one for all products.
    """
    applying = [each for each in deployments if each.product in (None, product)]
    taken_over = {
        (each.kind, name)
        for each in applying
        if each.product is not None and each.mode == "live"
        for name in each.names.values()
    }
    working = []
    for each in applying:
        names = each.names
        if taken_over and each.product is None and each.mode == "live":
            names = {t: name for t, name in names.items() if (each.kind, name) not in taken_over}
        if names:
            working.append((each, names))
    return working


def score(
    turn: Turn, stored: Stored, batch: Batch | None, deployments: Sequence[Deployment]
) -> list[Output]:
    """The outputs of a measurement, under the revision that its header names."""
    header = stored.header
    return [
        Output(
            header.id,
            header.revision,
            deployment.id,
            deployment.mode == "live",
            {"predictions": _predictions(turn, stored, deployment, names)},
        )
        for deployment, names in at_work(deployments, batch.product if batch else None)
        if deployment.instrument == header.instrument
    ]


def keep(turn: Turn, header: Header, batch: Batch | None, outputs: Sequence[Output]) -> None:
    batch_id = batch.id if batch else None
    revision = Revision(header.id, header.revision, batch_id, turn.now, __version__)
    turn.store.add_revision(revision, outputs)


def calibration(library: Library, store: Snapshot, model_id: str) -> Calibration:
    model = library.model(store, model_id)
    if not isinstance(model, Calibration):
        raise InputError(f"model {model_id} is a {model.kind} model: this needs a calibration")
    return model


def scorer_for(
    store: Snapshot, library: Library, model_id: str, axis: Axis, saturation: float | None = None
) -> Scorer:
    return library.scorers.get(
        (model_id, axis.digest, saturation),
        lambda: calibration(library, store, model_id).scorer(axis, saturation),
    )


def usable_values(stored: Stored) -> np.ndarray[Any, Any]:
    """The values, with each variable that the instrument calls bad made missing."""
    verdicts = stored.header.detail("variable_quality", None)
    if not verdicts:
        return stored.values.values
    bad = [verdicts.get(name) == "bad" for name in stored.axis.names]
    return np.where(bad, np.nan, stored.values.values)


def no_prediction(model: str, unit: str | None, reasons: Iterable[str]) -> dict[str, Any]:
    return {
        **dict.fromkeys(("value", "low", "high")),
        "unit": unit,
        "quality": "bad",
        "reasons": list(reasons),
        **dict.fromkeys(("t2", "t2_limit", "q", "q_limit")),
        "model": model,
    }


def _predictions(
    turn: Turn, stored: Stored, deployment: Deployment, names: Mapping[str, str]
) -> dict[str, Any]:
    header = stored.header
    reasons: list[str] = header.detail("reasons", [])
    if header.quality != "bad":
        try:
            scorer, reads = _scorer(turn, stored, deployment.model)
            predictions = scorer.score(usable_values(stored), stored.values.dark)
        except InputError as error:
            reasons = [f"the model cannot be used: {error}"]
        except StoreFailure:
            raise
        except Exception as error:
            log.exception("Model %s failed on measurement %s", deployment.model, header.id)
            reasons = [f"the model failed: {error!r}"]
        else:
            served = {name: predictions[target].to_json() for target, name in names.items()}
            doubts = _doubts(header, reads)
            for prediction in served.values():
                prediction["model"] = deployment.model
                if doubts:
                    prediction["quality"] = worst(prediction["quality"], "uncertain")
                    prediction["reasons"] = [*doubts, *prediction["reasons"]]
            return served
    units = deployment.settings["units"]
    return {name: no_prediction(deployment.model, units[t], reasons) for t, name in names.items()}


def _doubts(header: Header, reads: Sequence[str]) -> list[str]:
    """What the instrument itself holds against the values that a model reads."""
    if header.details is None:
        return []
    verdicts = header.detail("variable_quality", {})
    doubts = [f"{name} is uncertain" for name in reads if verdicts.get(name) == "uncertain"]
    return [*header.detail("reasons", []), *doubts] if header.quality != "good" else doubts


def _scorer(turn: Turn, stored: Stored, model_id: str) -> tuple[Scorer, Sequence[str]]:
    state = turn.state
    saturation = state.plant.saturation(stored.header.instrument)
    key = (model_id, stored.header.axis, saturation)
    if key not in state.prepared:
        if (
            len(state.prepared) > _MOST_PREPARED
        ):  # an instrument whose axis drifts with every spectrum
            state.prepared.clear()
        model = calibration(state.library, turn.store, model_id)
        scorer = scorer_for(turn.store, state.library, model_id, stored.axis, saturation)
        state.prepared[key] = (scorer, model.axis.names)
    prepared: tuple[Scorer, Sequence[str]] = state.prepared[key]
    return prepared
