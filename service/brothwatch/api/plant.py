"""Reactors and instruments, and their live values."""

from operator import attrgetter
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from brothwatch.api import bodies, documents
from brothwatch.api.common import DEFAULT_LIMIT, After, Limit, TheEngine, Who, answer, page
from brothwatch.engine import health
from brothwatch.engine.clock import HOUR
from brothwatch.engine.engine import Engine
from brothwatch.engine.gaps import gap_json
from brothwatch.engine.latest import latest
from brothwatch.engine.newest import newest_of
from brothwatch.engine.overview import overview
from brothwatch.engine.plant import Reactor
from brothwatch.store import Snapshot
from brothwatch.store.records import Gap

router = APIRouter(tags=["plant"])


@router.get("/reactors", response_model=documents.Page[documents.Reactor])
async def list_reactors(engine: TheEngine) -> Response:
    """The reactors of the plant file."""
    reactors = engine.plant.reactors
    items = await engine.read(lambda store: [_reactor(engine, store, each) for each in reactors])
    return answer({"items": items, "next": None})


@router.get("/reactors/{id}", response_model=documents.Reactor)
async def get_reactor(id: str, engine: TheEngine) -> Response:
    """A reactor with its instruments and its running batch."""
    return answer(await engine.read(lambda s: _reactor(engine, s, engine.plant.reactor(id))))


@router.get("/reactors/{id}/latest", response_model=documents.Latest)
async def get_latest(id: str, engine: TheEngine) -> Response:
    """The live values. Each ages from its measurement time: first `uncertain`, then `bad`.

    To follow on without a gap, open the stream with `after` set to `event_id`.
    """
    reactor = engine.plant.reactor(id)
    return answer(await engine.read(lambda s: latest(s, engine.library, reactor, engine.clock())))


@router.get("/overview", response_model=documents.Overview)
async def get_overview(
    engine: TheEngine,
    hours: Annotated[float, Query(ge=0, le=168, description="Of the trends; 0 is none.")] = 6,
    points: Annotated[int, Query(ge=3, le=500, description="The most per series.")] = 60,
    name: Annotated[
        list[str] | None, Query(description="Left out: predictions, variables and `deviation`.")
    ] = None,
) -> Response:
    """Every reactor's `latest`, with the last hours of its running batch as short trends."""

    def read(store: Snapshot) -> Response:
        plant = engine.library, engine.columns, engine.plant.reactors, engine.clock()
        length = round(hours * HOUR)
        return answer(overview(store, *plant, length=length, names=name or (), points=points))

    return await engine.read(read)


@router.get("/instruments", response_model=documents.Page[documents.Instrument])
async def list_instruments(engine: TheEngine) -> Response:
    """The instruments of the plant file, with their health and data age."""

    def read(store: Snapshot) -> list[dict[str, Any]]:
        instruments, now = list(engine.plant.instruments.values()), engine.clock()
        return [n.to_json() for n in newest_of(store, engine.library, instruments, now).values()]

    return answer({"items": await engine.read(read), "next": None})


@router.get("/instruments/{id}", response_model=documents.InstrumentWithAxis)
async def get_instrument(id: str, engine: TheEngine) -> Response:
    """An instrument with its axis."""
    own = [engine.plant.instrument(id)]
    newest = await engine.read(lambda s: newest_of(s, engine.library, own, engine.clock())[id])
    return answer(newest.to_json() | {"axis": newest.axis.to_json() if newest.axis else None})


@router.get("/instruments/{id}/gaps", response_model=documents.Page[documents.Gap])
async def list_gaps(
    id: str, engine: TheEngine, after: After = None, limit: Limit = DEFAULT_LIMIT
) -> Response:
    """Stretches in which the instrument measured and the service saw nothing, oldest first."""
    engine.plant.instrument(id)
    gaps = await engine.read(lambda s: s.records(Gap, after=after, limit=limit + 1, instrument=id))
    return page(gaps, limit, attrgetter("id"), gap_json)


@router.post("/instruments/{id}/out-of-service", response_model=documents.InstrumentWithAxis)
async def take_out_of_service(
    id: str, body: bodies.Reason, engine: TheEngine, who: Who
) -> Response:
    """Its measurements are stored, but are never `good`, feed no trajectory and raise no alarm."""
    instrument = engine.plant.instrument(id)
    await engine.writer.run(lambda t: health.take_out_of_service(t, who, instrument, body.reason))
    return await get_instrument(id, engine)


@router.post("/instruments/{id}/in-service", response_model=documents.InstrumentWithAxis)
async def return_to_service(
    id: str, engine: TheEngine, who: Who, body: bodies.Reason | None = None
) -> Response:
    """Put an instrument back into use."""
    instrument, reason = engine.plant.instrument(id), body.reason if body else None
    await engine.writer.run(lambda turn: health.return_to_service(turn, who, instrument, reason))
    return await get_instrument(id, engine)


@router.post("/plant/reload", response_model=documents.Reloaded)
async def reload_plant(engine: TheEngine, who: Who) -> Response:
    """Read the plant file's reactors, instruments and rules again. Unchanged drivers run on."""
    return answer(await engine.reload(who))


def _reactor(engine: Engine, store: Snapshot, reactor: Reactor) -> dict[str, Any]:
    batch = store.batch_at(reactor.id, engine.clock())
    instruments = [each.id for each in reactor.instruments]
    return {"id": reactor.id, "instruments": instruments, "batch": batch.id if batch else None}
