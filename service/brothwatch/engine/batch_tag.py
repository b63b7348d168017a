"""Letting a control system's batch-id tag start and end batches.

Only a change of the tag acts, so that it does not undo what an operator has corrected.
"""

from brothwatch.engine import batches
from brothwatch.engine.alarms.instruments import on_unreadable
from brothwatch.engine.clock import CLOCK_TOLERANCE
from brothwatch.engine.errors import ConflictError
from brothwatch.engine.names import check_id
from brothwatch.engine.plant import Instrument
from brothwatch.engine.state import Turn, instrument_scope
from brothwatch.store.records import Batch


def follow_tag(
    turn: Turn, instrument: Instrument, batch_id: str | None, time: int | None, told_at: int
) -> None:
    """Act on a tag that changed at `time`, if that is known, and was read at `told_at`."""
    scope = instrument_scope(instrument.id)
    before = turn.scope(scope).get("batch_tag")
    if batch_id == before:
        return
    turn.remember(scope, "batch_tag", batch_id)
    try:
        _act(turn, instrument, before, batch_id, time, told_at)
    except ValueError as refusal:
        cause = f"its batch tag says {batch_id!r}, which cannot be followed: {refusal}"
        on_unreadable(turn, instrument, "batch tag", cause)
    else:
        on_unreadable(turn, instrument, "batch tag", None)


def _act(
    turn: Turn,
    instrument: Instrument,
    before: str | None,
    batch_id: str | None,
    time: int | None,
    told_at: int,
) -> None:
    who, reactor = f"instrument {instrument.id}", instrument.reactor
    last = next(reversed(turn.state.batches[reactor]), None)
    earliest = 0 if last is None else last.ended_at or last.started_at + 1
    if time is None or not earliest <= time <= told_at + CLOCK_TOLERANCE:
        time = max(told_at, earliest)
    if last and last.id == batch_id:
        batches.amend(turn, who, last.id, {"ended_at": None}, "the batch tag names it again")
        return
    # Before anything ends: a tag that cannot be followed must not leave the reactor unwatched.
    if batch_id is not None and turn.store.records(Batch, id=check_id(batch_id)):
        raise ConflictError(f"batch {batch_id!r} already exists: give the new one another id")
    # An empty tag ends only the batch that it named, and not one that somebody started by hand.
    if last and last.ended_at is None and (batch_id is not None or last.id == before):
        batches.end(turn, who, last.id, time)
    if batch_id is not None:
        batches.start(turn, who, Batch(0, batch_id, reactor, time))
