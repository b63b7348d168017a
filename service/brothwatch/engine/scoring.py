"""One measurement through the deployments in force: calibrations first, then what reads them."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from brothwatch import __version__
from brothwatch.engine import following, predicting, results
from brothwatch.engine.alarms.conditions import NORMAL, Finding, Source
from brothwatch.engine.results import Result, Stored
from brothwatch.engine.state import Turn
from brothwatch.store import StoreFailure
from brothwatch.store.records import Batch, Deployment, Header, Output, Revision

log = logging.getLogger(__name__)

# One spectrum out of range is a cosmic ray or a bubble, and its quality already says so.
OUT_OF_RANGE_IN_A_ROW = 3


@dataclass
class Scored:
    """All that scoring made of a measurement. `fault` says why a live model could not read it."""

    result: Result
    outputs: list[Output] = field(default_factory=list)
    findings: list[tuple[Source, Finding | None]] = field(default_factory=list)
    fault: str | None = None


def at_work(
    deployments: Iterable[Deployment], product: str | None
) -> list[tuple[Deployment, Mapping[str, str]]]:
    """Those of a reactor's deployments that apply to a product, each with the names it serves.

    A live deployment for the product itself takes a name over from one for all products.
    Calibrations come first, since the others may read their predictions.
    """
    applying = [each for each in deployments if each.product in (None, product)]
    taken_over = {
        (each.kind, name)
        for each in applying
        if each.product is not None and each.mode == "live"
        for name in each.names.values()
    }
    working = []
    for each in sorted(applying, key=lambda deployment: deployment.kind != "calibration"):
        names = each.names
        if taken_over and each.product is None and each.mode == "live":
            names = {t: name for t, name in names.items() if (each.kind, name) not in taken_over}
        if names:
            working.append((each, names))
    return working


def score(
    turn: Turn, stored: Stored, batch: Batch | None, deployments: Sequence[Deployment]
) -> Scored:
    """Score a measurement, under the revision that its header names."""
    header = stored.header
    batch_id = batch.id if batch else None
    scored = Scored(results.bare_result(header, batch_id, results.variables_json(stored)))
    for deployment, names in at_work(deployments, batch.product if batch else None):
        if header.instrument not in deployment.settings["instruments"]:
            continue
        try:
            body, findings, fault = _apply(turn, deployment, names, batch, stored, scored.result)
        except StoreFailure:
            raise
        except Exception as error:
            log.exception("Model %s failed on measurement %s", deployment.model, header.id)
            body, findings, fault = _failed(deployment, names, f"the model failed: {error!r}")
        live = deployment.mode == "live"
        scored.outputs.append(Output(header.id, header.revision, deployment.id, live, body))
        if live:
            results.add_output(scored.result, body)
            scored.findings += findings
            scored.fault = scored.fault or fault
    return scored


def keep(turn: Turn, header: Header, scored: Scored) -> None:
    revision = Revision(header.id, header.revision, scored.result["batch"], turn.now, __version__)
    turn.store.add_revision(revision, scored.outputs)


def no_output(
    deployment: Deployment, names: Mapping[str, str], reasons: list[str]
) -> dict[str, Any]:
    if deployment.kind == "calibration":
        return {"predictions": predicting.no_predictions(deployment, names, reasons)}
    return following.no_output(deployment, names, reasons)


def _apply(
    turn: Turn,
    deployment: Deployment,
    names: Mapping[str, str],
    batch: Batch | None,
    stored: Stored,
    result: Result,
) -> following.Followed:
    if deployment.kind != "calibration":
        followed = following.follow(turn, deployment, names, batch, stored, result)
        return followed._replace(findings=(*followed.findings, (_range(deployment), NORMAL)))
    predictions, finding, fault = predicting.predict(turn, deployment, names, stored)
    return following.Followed({"predictions": predictions}, ((_range(deployment), finding),), fault)


def _failed(deployment: Deployment, names: Mapping[str, str], reason: str) -> following.Followed:
    finding = Finding(True, f"model {deployment.model} gives no value: {reason}")
    body = no_output(deployment, names, [reason])
    return following.Followed(body, ((_range(deployment), finding),))


def _range(deployment: Deployment) -> Source:
    key = f"{following.alarm_prefix(deployment)}range"
    where = (deployment.reactor, deployment.instrument)
    return Source(key, "model_out_of_range", "medium", *where, in_a_row=OUT_OF_RANGE_IN_A_ROW)
