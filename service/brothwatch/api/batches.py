"""Starting, ending and correcting batches."""

from collections.abc import Callable
from dataclasses import replace
from operator import attrgetter
from typing import Any

from fastapi import APIRouter, Request, Response

from brothwatch.api import bodies, documents
from brothwatch.api.audit import change_json
from brothwatch.api.common import DEFAULT_LIMIT, After, Limit, TheEngine, Who, answer, micros, page
from brothwatch.api.permissions import require
from brothwatch.engine import batches, deleted
from brothwatch.engine.batches import batch_json, find_batch, span_of
from brothwatch.engine.deployments import deployment_json
from brothwatch.engine.engine import Engine
from brothwatch.engine.state import REBUILDS, Turn, batch_scope
from brothwatch.store import Snapshot
from brothwatch.store.blocks import instruments_in
from brothwatch.store.records import Batch, Change

router = APIRouter(tags=["batches"])


async def _change(engine: Engine, command: Callable[[Turn], Batch], status: int = 200) -> Response:
    """Answer once the results that the change touches have been rebuilt."""

    def change(turn: Turn) -> tuple[Batch, set[str]]:
        earlier = set(turn.scope(REBUILDS))
        batch = command(turn)
        return batch, {batch_scope(batch), *(turn.scope(REBUILDS).keys() - earlier)}

    batch, rebuilds = await engine.writer.run(change)
    await engine.catch_up(rebuilds)
    return answer(batch_json(batch), status)


def _fields(body: bodies.BatchChanges | bodies.NewBatch) -> dict[str, Any]:
    given = body.model_dump(exclude_unset=True, exclude={"reason"})
    return given | {key: micros(given[key]) for key in ("started_at", "ended_at") if key in given}


@router.post("/batches", status_code=201, response_model=documents.Batch)
async def start_batch(body: bodies.NewBatch, engine: TheEngine, who: Who) -> Response:
    """Start a batch, now or at an earlier time. Batches of one reactor may not overlap."""
    fields = _fields(body)
    if fields.get("started_at") is None:
        fields["started_at"] = engine.clock()
    return await _change(engine, lambda turn: batches.start(turn, who, Batch(0, **fields)), 201)


@router.get("/batches", response_model=documents.Page[documents.Batch])
async def list_batches(
    engine: TheEngine,
    reactor: str | None = None,
    product: str | None = None,
    good: bool | None = None,
    voided: bool | None = None,
    after: After = None,
    limit: Limit = DEFAULT_LIMIT,
) -> Response:
    """Batches in the order in which they were entered."""
    wanted: dict[str, Any] = {
        "reactor": reactor,
        "product": product,
        "good": good,
        "voided": voided,
    }
    found = await engine.read(
        lambda store: store.records(Batch, after=after, limit=limit + 1, **wanted)
    )
    return page(found, limit, attrgetter("key"), batch_json)


@router.get("/batches/{id}", response_model=documents.BatchInDetail)
async def get_batch(id: str, engine: TheEngine) -> Response:
    """One batch, with the instruments that measured it and whether a trajectory watched it."""

    def read(store: Snapshot) -> dict[str, Any]:
        batch = find_batch(store, id)
        return batch_json(batch) | {
            "instruments": instruments_in(store, span_of(batch)),
            "monitored": batches.is_monitored(store, batch),
            "rebuilding": batch_scope(batch) in store.states(REBUILDS),
            "deleted": sorted({each.what for each in deleted.within(store, span_of(batch))}),
        }

    return answer(await engine.read(read))


@router.patch("/batches/{id}", response_model=documents.Batch)
async def amend_batch(
    id: str, body: bodies.BatchChanges, request: Request, engine: TheEngine, who: Who
) -> Response:
    """Change a batch, also while it runs. Keys left out stay.

    Changing `id`, `product`, `started_at`, `ended_at` or `voided` is a correction, and needs a
    `reason`. Results that it changes get a new revision, and only alarms that hold now are raised.
    To void, restore or reopen it needs a scientist.
    """
    changes = _fields(body)

    def amend(turn: Turn) -> Batch:
        old = find_batch(turn.store, id)
        new = replace(old, **changes)
        if new.voided != old.voided or (new.ended_at is None and old.ended_at is not None):
            require(request.user, "scientist")
        return batches.amend(turn, who, id, changes, body.reason)

    return await _change(engine, amend)


@router.post("/batches/{id}/end", response_model=documents.Batch)
async def end_batch(
    id: str, engine: TheEngine, who: Who, body: bodies.BatchEnd | None = None
) -> Response:
    """End a batch, now or at an earlier time."""
    ended_at = micros(body.ended_at) if body else None
    return await _change(engine, lambda turn: batches.end(turn, who, id, ended_at))


@router.post("/batches/{id}/void", response_model=documents.Batch)
async def void_batch(id: str, body: bodies.Reason, engine: TheEngine, who: Who) -> Response:
    """Strike a batch out. It stays on record, and its measurements belong to no batch."""
    return await _change(engine, lambda t: batches.amend(t, who, id, {"voided": True}, body.reason))


@router.post("/batches/{id}/reopen", response_model=documents.Batch)
async def reopen_batch(id: str, body: bodies.Reason, engine: TheEngine, who: Who) -> Response:
    """Make an ended or void batch the running one again."""
    running = {"ended_at": None, "voided": False}
    return await _change(engine, lambda turn: batches.amend(turn, who, id, running, body.reason))


@router.post("/batches/{id}/rescore", response_model=documents.Batch)
async def rescore_batch(
    id: str, engine: TheEngine, who: Who, body: bodies.Rescoring | None = None
) -> Response:
    """Score a batch's measurements again. Results that differ get a new revision."""
    models = body.models if body else None
    return await _change(engine, lambda turn: batches.rescore(turn, who, id, models))


@router.get("/batches/{id}/deployments", response_model=documents.Page[documents.Deployment])
async def list_batch_deployments(id: str, engine: TheEngine) -> Response:
    """The live deployments that made the batch's results as they stand now, oldest first."""
    found = await engine.read_much(lambda s: s.deployments_serving(span_of(find_batch(s, id))))
    return answer({"items": [deployment_json(each) for each in found], "next": None})


@router.get("/batches/{id}/changes", response_model=documents.Page[documents.Change])
async def list_batch_changes(id: str, engine: TheEngine) -> Response:
    """Who changed the batch, when and why, oldest first."""
    changes = await engine.read(
        lambda s: s.records(Change, subject=f"batches/{find_batch(s, id).key}")
    )
    return answer({"items": [change_json(each) for each in changes], "next": None})
