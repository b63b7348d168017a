"""Starting, ending and describing batches."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from brothwatch.engine.alarms.lifecycle import withdraw
from brothwatch.engine.clock import refuse_future, to_text
from brothwatch.engine.errors import ConflictError, NotFoundError
from brothwatch.engine.following import alarm_prefix
from brothwatch.engine.rescoring import rescore
from brothwatch.engine.state import Turn
from brothwatch.store import Snapshot
from brothwatch.store.records import Batch, Span
from brothwatch_models.errors import InputError


def batch_json(batch: Batch) -> dict[str, Any]:
    return {
        "id": batch.id,
        "reactor": batch.reactor,
        "product": batch.product,
        "started_at": to_text(batch.started_at),
        "ended_at": to_text(batch.ended_at),
        "good": batch.good,
        "conditions": batch.conditions,
        "outcome": batch.outcome,
    }


def find_batch(store: Snapshot, batch_id: str) -> Batch:
    batch = store.record(Batch, id=batch_id)
    if batch is None:
        raise NotFoundError(f"there is no batch {batch_id!r}: start it, or use an id from the list")
    return batch


def span_of(batch: Batch) -> Span:
    return Span(batch.reactor, None, batch.started_at, batch.ended_at)


def start(turn: Turn, who: str, wished: Batch) -> Batch:
    """Add a batch, running or finished. Stored measurements within its time become its own."""
    batch = replace(wished, key=turn.store.last_id("batches") + 1)
    turn.state.plant.reactor(batch.reactor)
    if other := turn.store.record(Batch, id=batch.id):
        raise ConflictError(
            f"batch {batch.id!r} already exists, started on reactor {other.reactor!r} at "
            f"{to_text(other.started_at)}: give this one another id"
        )
    _check_times(turn, batch)
    _save(turn, who, batch, "start")
    rescore(turn, span_of(batch))
    return batch


def end(turn: Turn, who: str, batch_id: str, ended_at: int | None) -> Batch:
    """End a batch, by default now. Stored measurements from then on leave it."""
    batch = find_batch(turn.store, batch_id)
    if batch.ended_at is not None:
        if ended_at in (None, batch.ended_at):
            return batch
        raise ConflictError(f"batch {batch_id!r} already ended at {to_text(batch.ended_at)}")
    batch = replace(batch, ended_at=turn.now if ended_at is None else ended_at)
    _check_times(turn, batch)
    _save(turn, who, batch, "end")
    for deployment in turn.state.in_force[batch.reactor]:
        withdraw(turn, alarm_prefix(deployment, batch), "the batch ended")
    rescore(turn, Span(batch.reactor, start=batch.ended_at))
    return batch


def describe(turn: Turn, who: str, batch_id: str, changes: Mapping[str, Any]) -> Batch:
    """Set whether a batch was good, its initial conditions or its outcome."""
    batch = replace(find_batch(turn.store, batch_id), **changes)
    _save(turn, who, batch, "describe")
    return batch


def _check_times(turn: Turn, batch: Batch) -> None:
    refuse_future("started_at", batch.started_at, turn.now)
    if batch.ended_at is not None:
        refuse_future("ended_at", batch.ended_at, turn.now)
        if batch.ended_at <= batch.started_at:
            raise InputError(
                f"ended_at {to_text(batch.ended_at)} is not after the start of batch "
                f"{batch.id!r}, {to_text(batch.started_at)}: give a later time"
            )
    for other in turn.state.batches[batch.reactor]:
        if other.key != batch.key and (
            other.holds(batch.started_at) or batch.holds(other.started_at)
        ):
            until = to_text(other.ended_at) or "now, still running"
            raise ConflictError(
                f"batch {batch.id!r} would overlap batch {other.id!r} on reactor "
                f"{batch.reactor!r} ({to_text(other.started_at)} to {until}): end the earlier "
                "one before the later one starts"
            )


def _save(turn: Turn, who: str, batch: Batch, action: str) -> None:
    turn.store.change(batch, action=action, who=who, at=turn.now)
    state = turn.state
    state.load_batches(turn.store)
    state.followers = {key: each for key, each in state.followers.items() if key[1] != batch.key}
    turn.emit("batch", batch.reactor, batch_json(batch))
