"""Scoring stored measurements again, after the batch that holds them has changed."""

from brothwatch.engine import results, scoring
from brothwatch.engine.alarms import lifecycle
from brothwatch.engine.alarms.conditions import Condition, Finding, Moment, Source
from brothwatch.engine.following import alarm_prefix
from brothwatch.engine.state import Turn, batch_at
from brothwatch.store.records import Output, Span


def rescore(turn: Turn, span: Span) -> None:
    """Add a revision to each measurement of a reactor's span whose outputs now differ.

    Each is scored by the deployments that were in force when it arrived. Of the excursions that
    this brings to light, only those that still last raise an alarm.
    """
    state, store, reactor = turn.state, turn.store, span.reactor or ""
    deployments = state.deployments[reactor]
    if all(each.product is None and each.kind == "calibration" for each in deployments):
        return
    rehearsal = _Rehearsal()
    for page in store.pages(span):
        before = store.outputs(page)
        for stored in results.load(store, state.library, page):
            header = stored.header._replace(revision=stored.header.revision + 1)
            batch = batch_at(state.batches[reactor], header.time)
            in_force = [each for each in deployments if each.was_in_force_for(header.id)]
            scored = scoring.score(turn, stored._replace(header=header), batch, in_force)
            if _content(scored.outputs) != _content(before[header.id]):
                scoring.keep(turn, header, scored)
            for source, finding in scored.findings:
                if source.kind in lifecycle.PROCESS_ALARMS:
                    rehearsal.judge(source, finding, Moment(header.time, batch, header.id))
    lasting = tuple(alarm_prefix(each) for each in state.in_force[reactor])
    rehearsal.hand_over(turn, lasting)


def _content(outputs: list[Output]) -> dict[int, object]:
    return {each.deployment: each.body for each in outputs}


class _Rehearsal:
    """Follows conditions without raising anything."""

    def __init__(self) -> None:
        self._conditions: dict[Source, Condition] = {}
        self._onsets: dict[Source, tuple[Finding, Moment]] = {}

    def judge(self, source: Source, finding: Finding | None, moment: Moment) -> None:
        before = self._conditions.get(source, Condition())
        after = self._conditions[source] = before.after(source, finding, moment.time)
        if finding and after.active and not before.active:
            self._onsets[source] = (finding, moment)

    def hand_over(self, turn: Turn, prefixes: tuple[str, ...]) -> None:
        for source, condition in self._conditions.items():
            lifecycle.set_condition(turn, source.key, condition)
            if condition.active and source.key.startswith(prefixes):
                finding, moment = self._onsets[source]
                if moment.batch and moment.batch.ended_at is None:
                    lifecycle.raise_alarm(turn, source, finding, moment)
