"""Committing an output that comes later: a new revision, the live value, alarms, an event."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from brothwatch.engine import health, rebuilding, results, scoring
from brothwatch.engine.alarms import lifecycle, limits
from brothwatch.engine.alarms.conditions import Moment
from brothwatch.engine.applied import Applied, Lane, Scene
from brothwatch.engine.clock import to_text
from brothwatch.engine.kinds import KINDS
from brothwatch.engine.precedence import at_work
from brothwatch.engine.scoring import Scored
from brothwatch.engine.slow import backlog, behind
from brothwatch.engine.slow.answers import Answer
from brothwatch.engine.slow.backlog import Entry
from brothwatch.engine.state import REBUILDS, Turn, batch_at, batch_scope, instrument_scope
from brothwatch.store.records import Batch, Deployment, Header, Output


def land(turn: Turn, deployment: Deployment, entry: Entry, answer: Answer) -> None:
    """An answer for a batch that has since been corrected is let go, and its entry waits on."""
    batches, of_batch = turn.state.batches[deployment.reactor], KINDS[deployment.kind].of_batch
    if of_batch:
        batch = next((each for each in batches if each.key == entry[1]), None)
    else:
        batch = batch_at(batches, entry[0])
    if KINDS[deployment.kind].follows and entry not in backlog.entries(turn, deployment):
        return
    same = isinstance(answer.applied, str) or answer.batch == (
        batch and [batch.key, batch.started_at]
    )
    if same or (of_batch and batch is None):
        backlog.strike_off(turn, deployment, entry)
    if same and not of_batch:
        row = _Row(turn, batch, results.find_header(turn.store, entry[1]))
        if deployment.id in row.waiting:
            for name, checkpoint in (answer.saved or {}).items():
                assert batch
                turn.save_at_commit(batch_scope(batch), name, partial(dict, checkpoint))
            own = _served(deployment, row.names(deployment), answer)
            _of_measurement(turn, deployment, row, own, len(entry) > 2, answer.seen)
    elif same and batch and batch.is_running:
        rebuilt = batch_scope(batch) in turn.scope(REBUILDS)
        if not (rebuilt or backlog.predates_correction(turn, deployment, entry)):
            _of_batch(turn, deployment, batch, answer)
    behind.rouse(turn)


def make_up(turn: Turn, deployment: Deployment, batch: Batch, header: Header, late: bool) -> bool:
    """Give a deployment that is behind its next measurement. Returns whether it may go on."""
    row = _Row(turn, batch, header)
    scene = row.scene(deployment, late)
    if backlog.lacks_input(scene):
        return True  # it is scored when that lands
    if deployment.is_slow:
        backlog.add(turn, deployment, [[header.time, header.id, *[1] * late]])
        return False
    own = scoring.attempt(scene)
    if not own.pending:
        _of_measurement(turn, deployment, row, own, late)
    return not own.pending


class _Row:
    """A stored measurement, and by deployment the outputs that are pending on it."""

    def __init__(self, turn: Turn, batch: Batch | None, header: Header) -> None:
        self._turn, self.batch, self.header = turn, batch, header
        self.outputs = turn.store.outputs([header])[header.id]
        self.waiting = {e.deployment: e.body for e in self.outputs if backlog.is_pending(e.body)}
        (self.result,) = results.read_results(turn.store, turn.state.library, [header])

    def names(self, deployment: Deployment) -> Mapping[str, str]:
        """The names that a deployment served when the measurement came."""
        return backlog.names_in(deployment, self.waiting[deployment.id])

    def scene(self, deployment: Deployment, late: bool) -> Scene:
        turn, state, header = self._turn, self._turn.state, self.header
        (stored,) = results.load(turn.store, state.library, [header._replace(late=late)])
        lane: Lane = "waiting" if rebuilding.is_ahead(turn, self.batch, header.time) else "live"
        where = (deployment, self.names(deployment), self.batch, header.time, lane, self.result)
        saturation = state.plant.saturation(header.instrument)
        return Scene(turn.store, state.library, state.prepared, *where, stored, saturation, turn)


def _of_batch(turn: Turn, deployment: Deployment, batch: Batch, answer: Answer) -> None:
    working = at_work(turn.state.in_force[batch.reactor], batch)
    names = next((names for each, names in working if each.id == deployment.id), None)
    if names is None:
        return
    applied, time = _served(deployment, names, answer), answer.time or turn.now
    header = turn.store.header(answer.result) if answer.result else None
    news = Scored({})
    news.add(deployment, batch, applied)
    backlog.stand(turn, deployment, batch, time, applied)
    if header:
        header = _revise(turn, header, batch, turn.store.outputs([header])[header.id], news)
        turn.store.note_rescorings("landing", [(header, True)], seen=answer.seen)
    moment = Moment(time, batch, header and header.id)
    _judge(turn, news, deployment.reactor, None, moment)
    _tell(turn, deployment, news, moment, header)


def _of_measurement(
    turn: Turn,
    deployment: Deployment,
    row: _Row,
    own: Applied,
    late: bool,
    seen: list[Any] | None = None,
) -> None:
    """Commit one deployment's output, with those of the models that have waited to read it."""
    state, batch, header, news = turn.state, row.batch, row.header, Scored({})
    # One that a newer has overtaken is scored like a late one: it moves no state and no alarm.
    past = late or header.late or header.imported
    past = past or (
        KINDS[deployment.kind].of_instrument and _is_overtaken(turn, deployment, header)
    )

    def take(each: Deployment, applied: Applied) -> None:
        news.add(each, batch, applied)
        if each.mode == "live":
            results.add_output(row.result, applied.body)
        if state.has_slow_lane and not (past or backlog.is_outdated(turn, each, header.time)):
            backlog.stand(turn, each, batch, header.time, applied)

    counts = not (past or header.out_of_service) and deployment.ended_at is None
    replayed = header.time <= (behind.place_of(turn, deployment, batch) or {}).get("until", -1)
    if counts and not replayed:
        _note_fault(turn, deployment, header, own.fault)
    take(deployment, own)
    for each in state.deployments[header.reactor] if KINDS[deployment.kind].of_instrument else ():
        if each.id in row.waiting and KINDS[each.kind].follows:
            at = [header.time, header.id]
            if header.late or not behind.lies_ahead(turn, each, batch, at):
                scene = row.scene(each, past)
                if not backlog.lacks_input(scene):
                    applied = scoring.in_its_lane(turn, scene)
                    if applied and not applied.pending:
                        take(each, applied)
    header = _revise(turn, header, batch, row.outputs, news)
    as_late = [each for each in news.outputs if (late if each == deployment.id else past)]
    turn.store.note_rescorings("landing", [(header, True)], seen=seen, late=as_late)
    moment = Moment(header.time, batch, header.id)
    if counts:
        _judge(turn, news, header.reactor, header, moment, deployment if replayed else None)
        backlog.on_inputs(turn, header, batch, news.result)
    _tell(turn, deployment, news, moment, header)


def _is_overtaken(turn: Turn, deployment: Deployment, header: Header) -> bool:
    """Nothing stands for a deployment that has ended, so any newer measurement overtakes it."""
    if deployment.ended_at is None:
        return backlog.is_outdated(turn, deployment, header.time)
    newest = turn.newest(header.instrument)
    return newest is not None and header.time < newest.time


def _served(deployment: Deployment, names: Mapping[str, str], answer: Answer) -> Applied:
    if isinstance(answer.applied, str):
        return scoring.failure(deployment, names, answer.applied)
    ((part, values),) = answer.applied.body.items()
    if part == "trajectory":
        return answer.applied
    return answer.applied._replace(body={part: {name: values[name] for name in names.values()}})


def _note_fault(turn: Turn, deployment: Deployment, header: Header, fault: str | None) -> None:
    instrument = turn.state.plant.instruments.get(header.instrument)
    held = turn.scope(instrument_scope(header.instrument)).get("fault")
    # A fault that something else found is not this model's to replace or to clear.
    its_own = held in (None, backlog.standing(turn, deployment).get("fault"))
    if instrument and deployment.mode == "live" and its_own and fault != held:
        health.set_fault(turn, instrument, fault)


def _revise(
    turn: Turn, header: Header, batch: Batch | None, before: Sequence[Output], news: Scored
) -> Header:
    header = header._replace(revision=header.revision + 1)
    outputs = {each.deployment: (each.served, each.body) for each in before} | news.outputs
    scoring.keep(turn, header, Scored({"batch": batch and batch.id}, outputs))
    turn.store.advance_revision(header)
    return header


def _judge(
    turn: Turn,
    news: Scored,
    reactor: str,
    header: Header | None,
    moment: Moment,
    replaying: Deployment | None = None,
) -> None:
    found = limits.findings(turn, reactor, header, news.result, moment.batch)
    for source, finding in (*news.findings, *found):
        if replaying:
            rebuilding.replay(turn, replaying, source, finding, moment)
        elif not rebuilding.takes_over(turn, source, finding, moment):
            lifecycle.judge(turn, source, finding, moment)


def _tell(
    turn: Turn, deployment: Deployment, news: Scored, moment: Moment, header: Header | None
) -> None:
    if deployment.mode == "live" and not (header and header.imported):
        about = {
            "deployment": deployment.id,
            "reactor": deployment.reactor,
            "batch": moment.batch and moment.batch.id,
            "time": to_text(moment.time),
            "result": moment.result,
            "revision": header and header.revision,
        }
        turn.emit("output", deployment.reactor, about | news.result)
