"""One measurement through the deployments in force: calibrations first, then what reads them."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from time import perf_counter, thread_time
from typing import Any

from brothwatch import __version__
from brothwatch.engine import results
from brothwatch.engine.alarms import limits
from brothwatch.engine.alarms.conditions import Finding, Source
from brothwatch.engine.alarms.lifecycle import deployment_mark
from brothwatch.engine.applied import NO_BATCH, REBUILDING, Applied, Lane, Scene
from brothwatch.engine.deployments import save
from brothwatch.engine.kinds import KINDS, needs_batch, no_output, serving
from brothwatch.engine.kinds.common import apply_kind
from brothwatch.engine.precedence import at_work
from brothwatch.engine.results import Result, Stored
from brothwatch.engine.slices import BehindError
from brothwatch.engine.slow import backlog, behind, choosing
from brothwatch.engine.slow.choosing import MOST_MEASURED_S
from brothwatch.engine.slow.overruns import limited
from brothwatch.engine.state import Turn, batch_scope
from brothwatch.store import StoreFailure
from brothwatch.store.records import Batch, Deployment, Header, Output, Revision

log = logging.getLogger(__name__)

# One spectrum out of range is a cosmic ray or a bubble, and its quality already says so.
OUT_OF_RANGE_IN_A_ROW = 3


@dataclass
class Scored:
    """All that scoring made of a measurement. `fault` says why a live model could not read it.

    `outputs` are by deployment: whether it is served, and its body.
    """

    result: Result
    outputs: dict[int, tuple[bool, Mapping[str, Any]]] = field(default_factory=dict)
    findings: list[tuple[Source, Finding | None]] = field(default_factory=list)
    fault: str | None = None

    def add(self, deployment: Deployment, batch: Batch | None, applied: Applied) -> None:
        live = deployment.mode == "live"
        self.outputs[deployment.id] = (live, applied.body)
        if live:
            results.add_output(self.result, applied.body)
            self.fault = self.fault or applied.fault
            if batch and not applied.pending:
                self.findings += [
                    *applied.findings,
                    (_range(deployment, batch), applied.out_of_range),
                ]


def score(
    turn: Turn,
    stored: Stored,
    batch: Batch | None,
    deployments: Sequence[Deployment],
    lane: Lane,
    before: Sequence[Output] = (),
) -> Scored:
    """Score a measurement under the revision that its header names. No alarm is moved here.

    Of the outputs from `before`, those of slow models stand where the batch has no part in them.
    """
    header, state = stored.header, turn.state
    batch_id = batch.id if batch else None
    scored = Scored(results.bare_result(header, batch_id, results.variables_json(stored)))
    saturation, waiting = state.plant.saturation(header.instrument), False
    for deployment, names in at_work(deployments, batch):
        if header.instrument not in deployment.settings["instruments"]:
            continue
        scene = Scene(
            turn.store,
            state.library,
            state.prepared,
            deployment,
            names,
            batch,
            header.time,
            lane,
            scored.result,
            stored,
            saturation,
            turn,
        )
        if deployment.id in state.direct and not waiting:
            applied = attempt(scene)
        elif aside := in_its_lane(turn, scene, before):
            applied = aside
        else:
            continue
        waiting = waiting or applied.pending
        scored.add(deployment, batch, applied)
        if state.has_slow_lane and not (applied.pending or header.late or lane == "rebuild"):
            backlog.keep_standing(turn, scene, applied)
    if state.limits[header.reactor]:
        scored.findings += limits.findings(turn, header.reactor, header, scored.result, batch)
    if header.late or header.imported or header.out_of_service:
        scored.findings.clear()
    return scored


def keep(turn: Turn, header: Header, scored: Scored) -> None:
    revision = Revision(header.id, header.revision, scored.result["batch"], turn.now, __version__)
    outputs = [Output(header.id, header.revision, n, *each) for n, each in scored.outputs.items()]
    turn.store.add_revision(revision, outputs)


def attempt(scene: Scene) -> Applied:
    """A deployment's output, in the writer. A model that fails costs nothing but its own.

    One that is slow is moved to the slow lane, and one that must read on is left behind.
    """
    turn, deployment = scene.turn, scene.deployment
    assert turn
    watched, waited = deployment.id in turn.state.watched, turn.store.waited_s
    began, cpu = perf_counter(), thread_time() if watched else 0
    try:
        applied = limited(output_of, scene)
    except BehindError:
        return backlog.fall_behind(turn, scene)
    except StoreFailure:
        raise
    except Exception as error:
        log.exception("Model %s failed on measurement %s", deployment.model, scene.stored.header.id)
        applied = failure(deployment, scene.names, repr(error))
    took = perf_counter() - began
    if watched or took > MOST_MEASURED_S:
        cpu, took = thread_time() - cpu if watched else 0, took - (turn.store.waited_s - waited)
        if moved := choosing.after_timing(turn, deployment, cpu, took):
            save(turn, "service", moved, "change lane", "it is expensive to score")
    return applied


def read_ahead(
    turn: Turn, stored: Stored, batch: Batch | None, in_force: Sequence[Deployment], done: set[int]
) -> bool:
    """Have the models read on toward a measurement of a rebuild. Returns whether all are there.

    `done` gathers the deployments that keep up by themselves from here on.
    """
    header, state = stored.header, turn.state
    behind_maybe = [e for e in in_force if needs_batch(e) and (header.late or e.id not in done)]
    for deployment, names in at_work(behind_maybe, batch) if batch else ():
        if deployment.is_slow or header.instrument not in deployment.settings["instruments"]:
            continue
        where = (deployment, names, batch, header.time)
        saturation = state.plant.saturation(header.instrument)
        scene = Scene(
            turn.store, state.library, state.prepared, *where, "ahead", {}, stored, saturation, turn
        )
        try:
            limited(serving(deployment.kind).read_ahead, scene)
        except BehindError:
            return False
        except StoreFailure:
            raise
        except Exception:
            log.debug("Model %s fails, as its output will tell", deployment.model, exc_info=True)
        if not header.late:
            done.add(deployment.id)
    return True


def failure(deployment: Deployment, names: Mapping[str, str], cause: str) -> Applied:
    reason = f"{backlog.FAILED}: {cause}"
    broken = Finding(True, f"model {deployment.model} gives no value: {reason}")
    return Applied(no_output(deployment, names, [reason]), broken)


def in_its_lane(turn: Turn, scene: Scene, before: Sequence[Output] = ()) -> Applied | None:
    """A deployment's output, or what stands in until it comes to the measurement."""
    deployment, batch, late = scene.deployment, scene.batch, scene.stored.header.late
    follows, rebuilt = KINDS[deployment.kind].follows, scene.lane == "rebuild"
    if deployment.is_slow and not follows:
        return _carried_over(scene, before) or backlog.put_off(turn, scene)
    if backlog.lacks_input(scene):
        # Live, it goes on with the newest input that comes. Scored again, it waits for each.
        waits = rebuilt and batch and not late
        return backlog.fall_behind(turn, scene) if waits else backlog.pending(scene)
    if batch and not (follows and scene.lane == "waiting"):
        if deployment.is_slow:
            return backlog.put_off(turn, scene)
        if not late and (follows or not rebuilt) and behind.place_of(turn, deployment, batch):
            return backlog.fall_behind(turn, scene)
    if not (deployment.is_slow or behind.is_behind(turn, deployment)):
        turn.state.direct.add(deployment.id)
    return attempt(scene)


def _carried_over(scene: Scene, before: Sequence[Output]) -> Applied | None:
    body = next((each.body for each in before if each.deployment == scene.deployment.id), None)
    if body is None or needs_batch(scene.deployment):
        return None
    (part,) = body.values()
    undone = backlog.first_reason(body).startswith((backlog.PENDING, backlog.FAILED))
    return None if undone or set(part) != set(scene.names.values()) else Applied(dict(body), None)


def output_of(scene: Scene) -> Applied:
    deployment, batch = scene.deployment, scene.batch
    if (batch is None or scene.lane == "waiting") and not KINDS[deployment.kind].of_instrument:
        reason = REBUILDING if batch else NO_BATCH
        return Applied(no_output(deployment, scene.names, [reason]), None)
    return apply_kind(scene)


def _range(deployment: Deployment, batch: Batch) -> Source:
    scope = batch_scope(batch)
    key = f"{scope}{deployment_mark(deployment)}range"
    where = (deployment.reactor, deployment.instrument)
    return Source(
        scope, key, "model_out_of_range", "medium", *where, in_a_row=OUT_OF_RANGE_IN_A_ROW
    )
