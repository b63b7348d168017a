"""Scoring stored measurements again, after the batch that holds them has changed.

A rebuild is a stored task that advances a few measurements a transaction, so that live ones are
never kept waiting and a restart only delays it. Until it has caught up, the batch's new
measurements get no trajectory or forecast and move none of its alarms; the rebuild comes to them
in turn. Of the excursions that it finds, only those that still last at its end raise an alarm,
and those that a backlog has left `owed`.
"""

import sys
from collections.abc import Callable, Collection
from time import thread_time
from typing import Any

from brothwatch.engine import deleted, drift, results, scoring
from brothwatch.engine.alarms import coverage, lifecycle, owed
from brothwatch.engine.alarms.conditions import Finding, Moment, Source
from brothwatch.engine.clock import to_text
from brothwatch.engine.kinds import KINDS
from brothwatch.engine.precedence import scoring_again
from brothwatch.engine.slow import backlog, behind
from brothwatch.engine.state import REBUILDS, Turn, batch_at, batch_scope, instrument_scope
from brothwatch.store.records import Batch, Deployment, Span

# Checkpoints by batch key: the ids of the deployments that it was last asked to be scored by.
CHOSEN = "chosen deployments"
_AT_ONCE = 100
# Expensive models end a slice early, once it has taken so much CPU time.
_AT_LEAST, _SLICE_S = 8, 0.1


def rebuild(turn: Turn, batch: Batch) -> None:
    """Start a batch's state anew, from its first measurement."""
    turn.forget(batch_scope(batch))
    turn.store.note_anew(batch)
    turn.state.working.pop(batch.key, None)
    backlog.forget_batch(turn, batch)
    turn.remember(REBUILDS, batch_scope(batch), None)
    if not batch.voided:
        span = [batch.reactor, batch.started_at, None]
        _begin(turn, batch_scope(batch), {"span": span, "batch": batch.key})


def release(turn: Turn, reactor: str, start: int, end: int | None) -> None:
    """Score again the measurements of a time that may have left its batch."""
    if end is None or start < end:
        _begin(turn, f"{reactor}/{start}/{end}", {"span": [reactor, start, end], "batch": None})


def is_ahead(turn: Turn, batch: Batch | None, time: int) -> bool:
    """Whether a rebuild of the batch has yet to reach a time."""
    task = turn.scope(REBUILDS).get(batch_scope(batch)) if batch else None
    return task is not None and time >= task["after"][0]


def takes_over(turn: Turn, source: Source, finding: Finding | None, moment: Moment) -> bool:
    """Whether a finding is a rebuild's to judge: when it gets there, or now if it is past."""
    if owed.is_out_of_turn(turn, source, moment):
        return True
    task = turn.scope(REBUILDS).get(source.scope)
    if task and moment.time < task["after"][0]:
        onsets = dict(task["onsets"])
        _rehearse(turn, source, finding, moment, onsets)
        turn.remember(REBUILDS, source.scope, task | {"onsets": onsets})
    return task is not None


def replay(
    turn: Turn, deployment: Deployment, source: Source, finding: Finding | None, moment: Moment
) -> None:
    """Take in a finding of a follower that goes through its batch after the rebuild has."""
    assert moment.batch
    place = behind.place_of(turn, deployment, moment.batch)
    if place and source.scope == place["scope"]:
        onsets = dict(place["onsets"])
        _rehearse(turn, source, finding, moment, onsets)
        name = behind.name_of(deployment, moment.batch)
        turn.remember(behind.BEHIND, name, place | {"onsets": onsets})


def end_replay(turn: Turn, name: str, deployment: Deployment, batch: Batch) -> None:
    """A follower has come to where the rebuild ended, if it was left behind by one."""
    place = dict(turn.scope(behind.BEHIND)[name])
    if place.pop("until", None) is not None:
        onsets, mark = place.pop("onsets"), lifecycle.deployment_mark(deployment)
        turn.remember(behind.BEHIND, name, place)
        _settle(turn, batch, onsets, lambda key: mark in key)


def advance(turn: Turn, names: Collection[str] | None = None) -> bool:
    """Move on one of the rebuilds named, or of all. Returns whether one was waiting."""
    if names is None:
        begin_owed(turn)
    waiting = [each for each in turn.scope(REBUILDS).items() if names is None or each[0] in names]
    if waiting:
        # The latest first: a running batch must not wait for years of history.
        _advance(turn, *max(waiting, key=lambda each: each[1]["span"][1]))
    return bool(waiting)


def begin_owed(turn: Turn) -> None:
    """Rebuild the batches whose backlogs are in and scored, and forget the debts that are paid."""
    for name, debt in list(turn.scope(owed.OWED).items()):
        batch = next(
            (e for e in turn.state.batches[debt["reactor"]] if batch_scope(e) == name), None
        )
        if batch is None or not (debt["due"] or is_under_way(turn, batch)):
            turn.remember(owed.OWED, name, None)
        elif debt["due"] and not _awaits_backlog(turn, batch, debt):
            turn.remember(owed.OWED, name, debt | {"due": False})
            span = Span(batch.reactor, None, batch.started_at, batch.ended_at)
            if not deleted.within(turn.store, span):
                rebuild(turn, batch)


def is_under_way(turn: Turn, batch: Batch) -> bool:
    """Whether a rebuild of the batch, or a follower that one has left behind, has yet to end."""
    replaying = any("until" in place for _, place in behind.places_in(turn, batch))
    return replaying or batch_scope(batch) in turn.scope(REBUILDS)


def _awaits_backlog(turn: Turn, batch: Batch, debt: dict[str, Any]) -> bool:
    """Whether more of it is on its way, or the slow lane has yet to give its values."""
    for name in debt["instruments"]:
        known, instrument = (
            turn.scope(instrument_scope(name)),
            turn.state.plant.instruments.get(name),
        )
        heard = instrument and instrument.has_driver and "collector_silent" not in known
        if heard and known.get("spool", {}).get("waiting"):
            return True
    return any(
        backlog.waiting_in(turn, each, batch, debt["until"])
        or behind.lies_ahead(turn, each, batch, [debt["until"], sys.maxsize])
        for each in turn.state.in_force[batch.reactor]
        if each.is_slow and each.mode == "live" and KINDS[each.kind].of_instrument
    )


def _begin(turn: Turn, name: str, task: dict[str, Any]) -> None:
    reactor = task["span"][0]
    if turn.state.deployments[reactor] or turn.state.limits[reactor]:
        _advance(turn, name, task | {"after": None, "onsets": {}})


def _advance(turn: Turn, name: str, task: dict[str, Any]) -> None:
    state, store = turn.state, turn.store
    reactor, start, end = task["span"]
    batches = state.batches[reactor]
    batch = next((each for each in batches if each.key == task["batch"]), None)
    span = Span(reactor, None, start, batch.ended_at if batch else end)
    page = store.headers(span, task["after"] and tuple(task["after"]), _AT_ONCE)
    own = [each for each in page if batch_at(batches, each.time) == batch]
    before, onsets = store.outputs(own), dict(task["onsets"])
    revised, ready = [], set[int]()
    after = (page[-1].time, page[-1].id) if len(page) == _AT_ONCE else None
    chosen = turn.scope(CHOSEN).get(str(batch.key)) if batch else None
    began, passed = thread_time(), []
    for count, stored in enumerate(results.load(store, state.library, own)):
        header = stored.header._replace(revision=stored.header.revision + 1)
        in_force = scoring_again(state.deployments[reactor], header.id, batch, chosen)
        spent = count >= _AT_LEAST and thread_time() - began > _SLICE_S
        if spent or not scoring.read_ahead(turn, stored, batch, in_force, ready):
            after = (header.time, header.id - 1)
            break
        earlier, stored_anew = before[header.id], stored._replace(header=header)
        scored = scoring.score(turn, stored_anew, batch, in_force, "rebuild", earlier)
        differs = scored.outputs != {each.deployment: (each.served, each.body) for each in earlier}
        passed.append((header if differs else stored.header, differs))
        if differs:
            scoring.keep(turn, header, scored)
            store.advance_revision(header)
            revised += [] if header.imported else [header]
        moment = Moment(header.time, batch, header.id)
        for source, finding in scored.findings:
            if batch and source.scope == batch_scope(batch):
                _rehearse(turn, source, finding, moment, onsets)
    store.note_rescorings("rebuild", passed, **({} if chosen is None else {"chosen": chosen}))
    if revised:
        span_revised = {"from": to_text(revised[0].time), "to": to_text(revised[-1].time)}
        about = {"reactor": reactor, "batch": batch.id if batch else None, "results": len(revised)}
        turn.emit("revision", reactor, about | span_revised)
    if after:
        turn.remember(REBUILDS, name, task | {"after": list(after), "onsets": onsets})
        return
    turn.remember(REBUILDS, name, None)
    if batch:
        _hand_over(turn, batch, onsets)


def _rehearse(
    turn: Turn, source: Source, finding: Finding | None, moment: Moment, onsets: dict[str, Any]
) -> None:
    """Follow a condition, raising only what is owed, and keep how its present excursion began."""
    before, after = lifecycle.follow(turn, source, finding, moment.time)
    if finding and after.active and not before.active:
        onsets[source.key] = [list(source), finding.to_json(), moment.time, moment.result]
    elif not after.active and (onset := onsets.pop(source.key, None)):
        _, found, time, result = onset
        if not _is_excused(turn, source, time):
            began = Moment(time, moment.batch, result)
            owed.make_up(turn, source, Finding.from_json(found), began, moment.time)


def _hand_over(turn: Turn, batch: Batch, onsets: dict[str, Any]) -> None:
    state = turn.state
    # What followed the batch for the live measurements has missed the correction.
    state.working.pop(batch.key, None)
    if batch.is_running:
        backlog.judge_again(turn, batch.reactor, corrected=True)
    # A follower that has been left behind settles its own alarms, when it gets here.
    marks = []
    for each in state.deployments[batch.reactor]:
        if KINDS[each.kind].follows and (place := behind.place_of(turn, each, batch)):
            marks.append(lifecycle.deployment_mark(each))
            own = {key: onsets.pop(key) for key in list(onsets) if marks[-1] in key}
            newest = turn.store.newest(Span(batch.reactor, None, batch.started_at, batch.ended_at))
            place = place | {"until": newest.time if newest else 0, "onsets": own}
            turn.remember(behind.BEHIND, behind.name_of(each, batch), place)
    behind.rouse(turn)
    _settle(turn, batch, onsets, lambda key: not any(mark in key for mark in marks))


def _settle(
    turn: Turn, batch: Batch, onsets: dict[str, Any], concerns: Callable[[str], bool]
) -> None:
    """Raise what still lasts, and return the other alarms whose keys this concerns."""
    state = turn.state
    lasting = [
        (Source._make(fields), Finding.from_json(found), Moment(time, batch, result))
        for fields, found, time, result in onsets.values()
    ]
    for source, finding, onset in lasting:
        if not _is_excused(turn, source, onset.time):
            owed.make_up(turn, source, finding, onset, None)
    if batch.ended_at is not None:
        if batch == state.batches[batch.reactor][-1]:
            drift.review(turn, batch)
        return
    for key, alarm in list(state.alarms.items()):
        if (
            alarm.scope == batch_scope(batch)
            and concerns(key)
            and key not in onsets
            and alarm.state != "out_of_service"
        ):
            lifecycle.return_alarm(turn, key, turn.now, "it does not hold in the corrected batch")
    watched = coverage.watched(turn, batch.reactor)
    for source, finding, onset in lasting:
        if _is_excused(turn, source, onset.time) or not source.key.startswith(watched):
            turn.remember(source.scope, source.key, None)
        else:
            lifecycle.raise_alarm(turn, source, finding, onset)


def _is_excused(turn: Turn, source: Source, time: int) -> bool:
    """Whether an instrument's trouble began before it was last taken out of service."""
    if source.instrument is None or source.kind not in lifecycle.INSTRUMENT_ALARMS:
        return False
    taken_out_at: int = turn.scope(instrument_scope(source.instrument)).get("taken_out_at", -1)
    return time <= taken_out_at
