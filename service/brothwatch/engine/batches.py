"""Starting, ending and correcting batches."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from brothwatch.engine import deleted, drift, outdating, rebuilding
from brothwatch.engine.alarms import lifecycle
from brothwatch.engine.alarms.coverage import close_orphans
from brothwatch.engine.clock import refuse_future, to_text
from brothwatch.engine.errors import ConflictError, NotFoundError
from brothwatch.engine.following import checkpoint_name
from brothwatch.engine.state import Turn, batch_scope
from brothwatch.store import Snapshot
from brothwatch.store.records import Batch, Deployment, Span
from brothwatch_models.errors import InputError

CORRECTIONS = ("id", "product", "started_at", "ended_at", "voided")


def batch_json(batch: Batch) -> dict[str, Any]:
    keys = ("id", "reactor", "product", "voided", "good", "conditions", "outcome")
    times = {"started_at": to_text(batch.started_at), "ended_at": to_text(batch.ended_at)}
    return {key: getattr(batch, key) for key in keys} | times


def find_batch(store: Snapshot, batch_id: str) -> Batch:
    batch = store.record(Batch, id=batch_id)
    if batch is None:
        raise NotFoundError(f"there is no batch {batch_id!r}: start it, or use an id from the list")
    return batch


def span_of(batch: Batch) -> Span:
    """A void batch holds nothing."""
    return Span(
        batch.reactor, None, batch.started_at, batch.started_at if batch.voided else batch.ended_at
    )


def is_monitored(store: Snapshot, batch: Batch) -> bool:
    """Whether a trajectory has followed the batch, or is in force for it while it runs."""
    followed = store.states(batch_scope(batch))
    return any(
        each.ended_at is None and each.product in (None, batch.product)
        if batch.is_running
        else checkpoint_name(each) in followed
        for each in store.records(Deployment, reactor=batch.reactor, kind="trajectory", mode="live")
    )


def start(turn: Turn, who: str, wished: Batch) -> Batch:
    """Add a batch, running or finished. Stored measurements within its time become its own."""
    turn.state.plant.reactor(wished.reactor)
    return _change(turn, who, None, replace(wished, key=turn.store.last_id("batches") + 1), "start")


def end(turn: Turn, who: str, batch_id: str, ended_at: int | None) -> Batch:
    """End a batch, by default now. Stored measurements from then on leave it."""
    batch = find_batch(turn.store, batch_id)
    if batch.ended_at is None:
        ended = replace(batch, ended_at=turn.now if ended_at is None else ended_at)
        return _change(turn, who, batch, ended, "end")
    if ended_at in (None, batch.ended_at):
        return batch
    raise ConflictError(
        f"batch {batch_id!r} already ended at {to_text(batch.ended_at)}: to move its end, correct "
        "the batch, with a reason"
    )


def amend(
    turn: Turn, who: str, batch_id: str, changes: Mapping[str, Any], reason: str | None
) -> Batch:
    """Change a batch. A correction, unlike a mark, a condition or an outcome, needs a reason."""
    old = find_batch(turn.store, batch_id)
    new = replace(old, **changes)
    corrected = [key for key in CORRECTIONS if getattr(old, key) != getattr(new, key)]
    if corrected and not reason:
        raise InputError(f'changing {", ".join(corrected)} is a correction: add a "reason"')
    if new == old:
        return old
    action = "correct" if corrected else "describe"
    if new.voided and not old.voided:
        action = "void"
    elif new.ended_at is None and old.ended_at is not None:
        action = "reopen"
    return _change(turn, who, old, new, action, reason)


def rescore(turn: Turn, who: str, batch_id: str, models: str | None) -> Batch:
    """Score a batch again: by the deployments that met it, by the current ones, or as before."""
    batch = find_batch(turn.store, batch_id)
    deleted.refuse_rescoring(turn.store, span_of(batch))
    if models is not None:
        state, current = turn.state, models == "current"
        batch = replace(batch, scored_as_of=state.last_measurement + 1 if current else 0)
        chosen = [each.id for each in state.in_force[batch.reactor]] if current else None
        turn.remember(rebuilding.CHOSEN, str(batch.key), chosen)
    turn.store.change(batch, action="rescore", who=who, at=turn.now)
    turn.state.load_batches(turn.store, batch.reactor)
    rebuilding.rebuild(turn, batch)
    return batch


def _change(
    turn: Turn, who: str, old: Batch | None, new: Batch, action: str, reason: str | None = None
) -> Batch:
    _check(turn, new)
    if old is None or (span_of(old), old.product) != (span_of(new), new.product):
        for each in filter(None, (old, new)):
            deleted.refuse_rescoring(turn.store, span_of(each))
    _save(turn, who, new, action, reason)
    if old and old.id != new.id:
        lifecycle.rename_batch(turn, old.id, new.id)
    _settle_alarms(turn, new)
    close_orphans(turn, new.reactor, f"it does not apply since batch {new.id} changed")
    if old is None or _needs_rebuild(turn, old, new):
        rebuilding.rebuild(turn, new)
    elif new.is_running and old.conditions != new.conditions:
        outdating.on_conditions(turn, old, new)
    if old and not old.voided:
        _release_lost_time(turn, old, new)
    if old and old.ended_at is None and new.ended_at is not None:
        drift.review(turn, new)
    return new


def _needs_rebuild(turn: Turn, old: Batch, new: Batch) -> bool:
    """An earlier end only takes measurements away: all but a summary that counted them stands."""
    if old.ended_at != new.ended_at and drift.counted_beyond_end(turn, new):
        return True
    longer = old.ended_at is not None and (new.ended_at is None or new.ended_at > old.ended_at)
    return longer or any(
        getattr(old, k) != getattr(new, k) for k in ("product", "started_at", "voided")
    )


def _release_lost_time(turn: Turn, old: Batch, new: Batch) -> None:
    if new.voided:
        rebuilding.release(turn, old.reactor, old.started_at, old.ended_at)
        return
    rebuilding.release(turn, old.reactor, old.started_at, new.started_at)
    if new.ended_at is not None:
        rebuilding.release(turn, old.reactor, new.ended_at, old.ended_at)


def _settle_alarms(turn: Turn, batch: Batch) -> None:
    """Outside a batch its alarms are suppressed by design, until the reactor runs again."""
    for alarm in list(turn.state.alarms.values()):
        if not batch.is_running and alarm.scope == batch_scope(batch):
            lifecycle.suppress(turn, alarm, "suppressed", "the batch is over")
        elif batch.is_running and alarm.reactor == batch.reactor and alarm.state == "suppressed":
            lifecycle.close(turn, alarm, f"batch {batch.id} is running")


def _check(turn: Turn, batch: Batch) -> None:
    if (other := turn.store.record(Batch, id=batch.id)) and other.key != batch.key:
        raise ConflictError(
            f"batch {batch.id!r} already exists, started on reactor {other.reactor!r} at "
            f"{to_text(other.started_at)}: give this one another id"
        )
    refuse_future("started_at", batch.started_at, turn.now)
    if batch.ended_at is not None:
        refuse_future("ended_at", batch.ended_at, turn.now)
        if batch.ended_at <= batch.started_at:
            raise InputError(
                f"ended_at {to_text(batch.ended_at)} is not after the start of batch "
                f"{batch.id!r}, {to_text(batch.started_at)}: give a later time"
            )
    for other in () if batch.voided else turn.state.batches[batch.reactor]:
        if other.key != batch.key and (
            other.holds(batch.started_at) or batch.holds(other.started_at)
        ):
            until = to_text(other.ended_at) or "now, still running"
            raise ConflictError(
                f"batch {batch.id!r} would overlap batch {other.id!r} on reactor "
                f"{batch.reactor!r} ({to_text(other.started_at)} to {until}): end the earlier "
                "one before the later one starts"
            )


def _save(turn: Turn, who: str, batch: Batch, action: str, reason: str | None) -> None:
    turn.store.change(batch, action=action, who=who, at=turn.now, reason=reason)
    turn.state.load_batches(turn.store, batch.reactor)
    turn.state.working.pop(batch.key, None)
    turn.emit("batch", batch.reactor, batch_json(batch))
