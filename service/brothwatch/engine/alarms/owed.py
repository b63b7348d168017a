"""Alarms that a backlog could not raise as it came in, and that a rebuild of its batch makes up.

A correction raises only the alarms that hold now, since the batch was watched as it then stood.
During a cut nothing watched, so an excursion that came and went is raised and returned too.

A batch's debt has its `reactor`, the `instruments` that were cut off, and the measurement times
`since` and `until`. `passed` is the last of those that came after a trajectory had gone on or the
batch had ended, and `due` says that the rebuild has yet to begin.
"""

import sys
from collections.abc import Iterable

from brothwatch.engine.alarms import lifecycle
from brothwatch.engine.alarms.conditions import Finding, Moment, Source
from brothwatch.engine.state import Turn, batch_scope
from brothwatch.store.records import Alarm, Batch

OWED = "owed"

_WHY = "found when a backlog had come in"


def note(turn: Turn, batch: Batch, instruments: Iterable[str], time: int, passed: bool) -> None:
    name = batch_scope(batch)
    old = turn.scope(OWED).get(name, {"instruments": [], "since": time, "until": time, "passed": 0})
    debt = {
        "reactor": batch.reactor,
        "instruments": sorted({*old["instruments"], *instruments}),
        "since": min(old["since"], time),
        "until": max(old["until"], time),
        "passed": max(old["passed"], time * passed),
        "due": True,
    }
    turn.remember(OWED, name, debt)


def is_out_of_turn(turn: Turn, source: Source, moment: Moment) -> bool:
    """Whether a finding is from a backlog that a trajectory, or the batch's end, has passed."""
    debt = turn.scope(OWED).get(source.scope)
    if not (debt and debt["due"] and debt["since"] <= moment.time <= debt["passed"]):
        return False
    return source.kind in ("tunnel", "deviation") or not (moment.batch and moment.batch.is_running)


def make_up(turn: Turn, source: Source, finding: Finding, onset: Moment, end: int | None) -> None:
    """Bring the record in line with an excursion that a rebuild has found, if it is owed.

    One that still lasts has no `end`. In a running batch, that is the caller's to raise.
    """
    debt, until = turn.scope(OWED).get(source.scope), end or sys.maxsize
    if not debt or debt["due"] or until < debt["since"]:
        return
    if source.instrument not in (None, *debt["instruments"]):
        return
    assert onset.batch
    on_record = turn.store.records(Alarm, batch=onset.batch.id, source=source.key)
    overlapping = (e for e in on_record if e.time < until and onset.time < _end_of(e))
    alarm = next(overlapping, None)
    if alarm is None:
        if end is not None:
            lifecycle.raise_past(turn, source, finding, onset, end, _WHY)
        elif not onset.batch.is_running:
            lifecycle.raise_alarm(turn, source, finding, onset)
        return
    if debt["since"] <= onset.time < alarm.time:
        alarm = lifecycle.back_date(turn, alarm, finding, onset, _WHY)
    if end is not None and end < _end_of(alarm):
        lifecycle.return_unseen(turn, alarm, end, _WHY)


def _end_of(alarm: Alarm) -> int:
    return alarm.returned_at or sys.maxsize
