"""Starting, ending and describing batches."""

from operator import attrgetter
from typing import Any

from fastapi import APIRouter, Response

from brothwatch.api import bodies, documents
from brothwatch.api.common import DEFAULT_LIMIT, After, Limit, TheEngine, Who, answer, micros, page
from brothwatch.engine import batches
from brothwatch.engine.batches import batch_json
from brothwatch.engine.clock import to_micros
from brothwatch.store.records import Batch

router = APIRouter(tags=["batches"])


@router.post("/batches", status_code=201, response_model=documents.Batch)
async def start_batch(body: bodies.NewBatch, engine: TheEngine, who: Who) -> Response:
    """Start a batch, now or at an earlier time. Batches of one reactor may not overlap."""
    started_at = engine.clock() if body.started_at is None else to_micros(body.started_at)
    times: dict[str, Any] = {"started_at": started_at, "ended_at": micros(body.ended_at)}
    wished = Batch(key=0, **(body.model_dump() | times))
    return answer(batch_json(await engine.writer.run(lambda t: batches.start(t, who, wished))), 201)


@router.get("/batches", response_model=documents.Page[documents.Batch])
async def list_batches(
    engine: TheEngine,
    reactor: str | None = None,
    product: str | None = None,
    good: bool | None = None,
    after: After = None,
    limit: Limit = DEFAULT_LIMIT,
) -> Response:
    """Batches in the order in which they were entered."""
    found = await engine.read(
        lambda store: store.records(
            Batch, after=after, limit=limit + 1, reactor=reactor, product=product, good=good
        )
    )
    return page(found, limit, attrgetter("key"), batch_json)


@router.get("/batches/{id}", response_model=documents.Batch)
async def get_batch(id: str, engine: TheEngine) -> Response:
    """One batch."""
    return answer(batch_json(await engine.read(lambda store: batches.find_batch(store, id))))


@router.patch("/batches/{id}", response_model=documents.Batch)
async def describe_batch(id: str, body: bodies.BatchNotes, engine: TheEngine, who: Who) -> Response:
    """Mark a batch as good or not, or set its conditions or outcome. Keys left out stay."""
    changes = body.model_dump(exclude_unset=True)
    return answer(
        batch_json(await engine.writer.run(lambda t: batches.describe(t, who, id, changes)))
    )


@router.post("/batches/{id}/end", response_model=documents.Batch)
async def end_batch(
    id: str, engine: TheEngine, who: Who, body: bodies.BatchEnd | None = None
) -> Response:
    """End a batch, now or at an earlier time."""
    ended_at = micros(body.ended_at) if body else None
    return answer(batch_json(await engine.writer.run(lambda t: batches.end(t, who, id, ended_at))))
