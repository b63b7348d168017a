"""Taking each step again with the service's own scoring, and comparing what it stored."""

import reprlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from brothwatch import __version__
from brothwatch.engine import results, scoring
from brothwatch.engine.applied import Lane, Scene
from brothwatch.engine.kinds import KINDS, needs_batch
from brothwatch.engine.precedence import at_work, scoring_again
from brothwatch.engine.results import Stored
from brothwatch.engine.slices import BehindError
from brothwatch.engine.slow import backlog, worker
from brothwatch.engine.state import batch_at
from brothwatch.engine.verifying.comparing import difference, is_stand_in, parsed
from brothwatch.engine.verifying.stage import Stage
from brothwatch.engine.verifying.steps import Step
from brothwatch.engine.verifying.verdict import Verdict
from brothwatch.store import StoreFailure
from brothwatch.store.bookkeeping import Deletion, Place
from brothwatch.store.examining import Examination
from brothwatch.store.records import Batch, Deployment, Header, Revision, Span, Values

Work = tuple[Deployment, Mapping[str, str]]
# The kinds that 0.3.0 computes otherwise than the releases before it.
_CHANGED = ("advice", "forecast")
# What a row raises that is not as the service wrote it.
UNREADABLE = (ValueError, TypeError, LookupError, AttributeError)


class _Kept(NamedTuple):
    """A stored output. `body` is None if its text is no output at all."""

    served: bool
    text: str
    body: Mapping[str, Any] | None


class _Problem(NamedTuple):
    """With `looks_back`, what came before in the batch has a part in it."""

    text: str
    deployment: int | None = None
    values: Mapping[str, Any] | None = None
    looks_back: bool = False


class Replay:
    """Checks the steps of the measurements in `wanted`. The others only move the models on.

    `unsure` has the keys of batches whose earlier steps may be out of their order.
    """

    def __init__(
        self, store: Examination, stage: Stage, wanted: Span, verdict: Verdict, unsure: set[int]
    ) -> None:
        self._store, self._stage, self._wanted, self._unsure = store, stage, wanted, unsure
        self._verdict = verdict
        self._deletions = store.records(Deletion, reactor=wanted.reactor)
        # Batch keys and deployments whose state a failure has left unknown.
        self._failed: set[tuple[int, int]] = set()
        # Likewise, those that an earlier release has worked on in another way.
        self._outmoded: set[tuple[int, int]] = set()

    def take(self, steps: Sequence[Step]) -> None:
        headers = [each.header for each in steps if each.header]
        ids = {each.id for each in headers}
        values = self._values(headers)
        revisions = {each[:2]: each for each in self._store.revisions_of(ids)}
        outputs: dict[tuple[int, int], dict[int, _Kept]] = defaultdict(dict)
        numbers = {each.revision - back for each in headers for back in (0, 1)}
        for measurement, number, deployment, served, text in self._store.outputs_of(ids, numbers):
            outputs[measurement, number][deployment] = _Kept(served, text, parsed(text))
        for step in steps:
            self._stage.move_to(step.place)
            header = step.header
            if header is None:
                self._begin_anew(step)
            elif header.id in values and "results" not in header.deleted:
                axis = self._stage.state.library.axis(self._store, header.axis)
                own = header.id, header.revision
                before = outputs[header.id, header.revision - 1] if step.revised else outputs[own]
                stored = Stored(header, axis, values[header.id])
                self._take(step, stored, revisions.get(own), outputs[own], before)

    def _values(self, headers: Sequence[Header]) -> dict[int, Values]:
        try:
            return self._store.values({each.id for each in headers})
        except UNREADABLE:
            if len(headers) > 1:
                return {n: v for each in headers for n, v in self._values([each]).items()}
            if self._wanted.holds(headers[0].time):
                self._verdict.fault(headers[0], "its values cannot be read")
            return {}

    def _begin_anew(self, step: Step) -> None:
        key = step.details["batch"]
        self._stage.begin_anew(key)
        self._failed = {each for each in self._failed if each[0] != key}
        self._outmoded = {each for each in self._outmoded if each[0] != key}
        if step.revised:  # a rebuild that is on record
            self._unsure.discard(key)

    def _take(
        self,
        step: Step,
        stored: Stored,
        revision: Revision | None,
        kept: Mapping[int, _Kept],
        before: Mapping[int, _Kept],
    ) -> None:
        header, state = stored.header, self._stage.state
        batch = batch_at(state.batches[header.reactor], header.time)
        result = results.bare_result(
            header, batch.id if batch else None, results.variables_json(stored)
        )
        for each in kept.values():
            if each.served and each.body:
                results.add_output(result, each.body)
        older = revision is not None and revision.software != __version__
        problems = list(_out_of_place(step, revision, result["batch"]))
        work = self._work(step, header, batch, kept, before)
        expected = {each.id for each, _ in work} | set(before if step.way == "landing" else ())
        problems += [
            _Problem("it has an output that no scoring made", n) for n in kept.keys() - expected
        ]
        problems += [_Problem("its output has been removed", n) for n in expected - kept.keys()]
        failed = False
        for deployment, names in work:
            own = kept.get(deployment.id)
            if batch and step.details.get("unordered") and deployment.kind in _CHANGED:
                self._outmoded.add((batch.key, deployment.id))
            if own and own.served != (deployment.mode == "live"):
                problems.append(
                    _Problem(f"its output is not marked {deployment.mode}", deployment.id)
                )
            if own and own.body and backlog.first_reason(own.body).startswith(backlog.FAILED):
                failed = True
                self._failed.add((batch.key if batch else 0, deployment.id))
            elif not _stands(deployment, own, before):
                scene = self._scene(step, stored, batch, (deployment, names), result)
                problems += self._recompute(step, scene, own, older)
        if step.revised and revision and self._wanted.holds(header.time):
            for problem in problems:
                self._report(header, batch, revision, problem)
            if failed:
                self._verdict.doubt(header, "model_failed")

    def _work(
        self,
        step: Step,
        header: Header,
        batch: Batch | None,
        kept: Mapping[int, _Kept],
        before: Mapping[int, _Kept],
    ) -> list[Work]:
        """The deployments that a step applied, in their order, with the names that they served."""
        deployments = self._stage.state.deployments[header.reactor]
        if step.way != "landing":
            rebuilt = batch if step.way == "rebuild" else None
            applied = scoring_again(deployments, header.id, rebuilt, step.details.get("chosen"))
            return [
                (each, names)
                for each, names in at_work(applied, batch)
                if header.instrument in each.settings["instruments"]
                and not KINDS[each.kind].of_batch
            ]
        judging = [each for each in deployments if KINDS[each.kind].of_batch]
        served = {d.id: n for d, n in at_work((d for d in judging if d.ended_at is None), batch)}
        work: list[Work] = []
        for each in sorted(deployments, key=lambda each: KINDS[each.kind].stage):
            old, new = before.get(each.id), kept.get(each.id)
            if new is None or new == old:
                continue
            if each.id in served:
                work.append((each, served[each.id]))
            elif old and old.body:
                work.append((each, backlog.names_in(each, old.body)))
        return work

    def _scene(
        self, step: Step, stored: Stored, batch: Batch | None, work: Work, result: results.Result
    ) -> Scene:
        state, header, deployment = self._stage.state, stored.header, work[0]
        lane: Lane = "rebuild" if step.way == "rebuild" else "live"
        shared = (self._stage.past, state.library, state.prepared, *work, batch, header.time)
        saturation = state.plant.saturation(header.instrument)
        if deployment.is_slow and not KINDS[deployment.kind].follows:
            return Scene(*shared, "slow", result, stored, saturation)
        if KINDS[deployment.kind].follows and deployment.id in step.details.get("late", ()):
            stored = stored._replace(header=header._replace(late=True))
        return Scene(*shared, lane, result, stored, saturation, self._stage.turn)

    def _recompute(
        self, step: Step, scene: Scene, own: _Kept | None, older: bool
    ) -> Iterator[_Problem]:
        deployment = scene.deployment
        body = self._apply(step, scene)
        found = difference(own.text, body, older) if own and own.body else None
        if own and found and scene.turn and KINDS[deployment.kind].of_instrument:
            # What such a model remembers is a cache of the stored spectra, and may have been cold.
            body = self._apply(step, replace(scene, turn=None))
            found = difference(own.text, body, older)
        if deployment.mode == "live":
            results.add_output(scene.result, body)
        if own and not own.body:
            yield _Problem("its output cannot be read", deployment.id)
        elif found:
            values = (reprlib.repr(found.stored), reprlib.repr(found.recomputed))
            text = f"{found.name} is stored as {values[0]}, and recomputed as {values[1]}"
            yield _Problem(text, deployment.id, found._asdict(), needs_batch(deployment))

    def _apply(self, step: Step, scene: Scene) -> dict[str, Any]:
        """A worker saw the database as it stood some time before its answer was committed."""
        stage, deployment, seen = self._stage, scene.deployment, step.details.get("seen")
        if seen and deployment.is_slow:
            stage.move_to(Place(*seen[:3]))
            scene.deployment = stage.past.record(Deployment, id=deployment.id) or deployment
            scene.batch = stage.past.batch_at(deployment.reactor, scene.time)
            scene.saturation = seen[3] if KINDS[deployment.kind].of_instrument else scene.saturation
        if KINDS[deployment.kind].of_batch and scene.batch:
            scene.time, _ = worker.newest_read(stage.past, scene.deployment, scene.batch)
        body = _output_of(scene)
        stage.move_to(step.place)
        return body

    def _report(
        self, header: Header, batch: Batch | None, revision: Revision, problem: _Problem
    ) -> None:
        times = (header.time, batch.started_at if batch else header.time)
        cause = None
        if batch and problem.looks_back:
            if any(each.span.holds(time) for each in self._deletions for time in times):
                cause = "inputs_deleted"
            elif (batch.key, problem.deployment) in self._failed:
                cause = "model_failed"
            elif (batch.key, problem.deployment) in self._outmoded:
                cause = "computed_otherwise"
            elif batch.key in self._unsure:
                cause = "order_unknown"
        if cause:
            self._verdict.doubt(header, cause)
            return
        by = "" if revision.software == __version__ else f" (scored by {revision.software})"
        about = {"deployment": problem.deployment, **(problem.values or {})}
        self._verdict.fault(header, problem.text + by, **about)


def _output_of(scene: Scene) -> dict[str, Any]:
    while True:
        try:
            return scoring.output_of(scene).body
        except BehindError:
            continue  # each call takes its reading a slice further
        except StoreFailure:
            raise
        except Exception as error:
            return scoring.failure(scene.deployment, scene.names, repr(error)).body


def _out_of_place(step: Step, revision: Revision | None, batch: str | None) -> Iterator[_Problem]:
    if revision and revision.batch != batch and step.way != "landing":
        yield _Problem(f"it names batch {revision.batch}, but was in {batch}", looks_back=True)


def _stands(deployment: Deployment, own: _Kept | None, before: Mapping[int, _Kept]) -> bool:
    """Whether an output needed no model: a stand-in, or a slow model's that a rebuild kept."""
    if own is None or own.body is None:
        return False
    carried = deployment.is_slow and not needs_batch(deployment)
    return is_stand_in(own.body) or (carried and own == before.get(deployment.id))
