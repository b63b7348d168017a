"""What a collector calls."""

import asyncio

from fastapi import APIRouter, Request, Response

from brothwatch.api.common import TheEngine, answer
from brothwatch.api.documents import Document, shown
from brothwatch.api.permissions import require_push
from brothwatch.engine import spooled
from brothwatch.engine.access import Caller
from brothwatch.engine.clock import to_text
from brothwatch.engine.engine import Engine
from brothwatch.engine.errors import AccessError
from brothwatch.spool.items import BatchTag
from brothwatch.spool.pieces import MEDIA_TYPE, from_wire
from brothwatch_models.errors import InputError

router = APIRouter(tags=["collectors"])

_PIECE = {
    "required": True,
    "content": {MEDIA_TYPE: {"schema": {"type": "string", "format": "binary"}}},
}


class Taken(Document):
    time: str = shown("2026-03-02T09:15:00Z", about="The service's clock when the piece came.")


class DriverNotes(Document):
    notes: dict[str, str] = shown({})


@router.post("/instruments/{id}/spool", response_model=Taken, openapi_extra={"requestBody": _PIECE})
async def take_piece(id: str, request: Request, engine: TheEngine) -> Response:
    """Store a piece of a spool, whole or not at all. Items that came before change nothing.

    The body is `brothwatch collect`'s own. It holds a token for each further instrument in it,
    unless the request's serves that one too.
    """
    engine.plant.instrument(id)
    content, came_at = await request.body(), engine.clock()
    sender, piece = from_wire(content)
    without_tag = set()
    for name in piece.standings:
        caller = _admit(engine, request, name, sender.tokens.get(name))
        instrument = spooled.check_served(engine.plant, name, sender.collector)
        if caller.instrument and not instrument.definition.get("batch"):
            without_tag.add(name)
    if own := sender.collector is not None:
        heard = {
            n: engine.pollers.twins.hear(n, sender, s, came_at) for n, s in piece.standings.items()
        }
        piece = piece._replace(standings=heard)
    arrival = await asyncio.to_thread(spooled.arrive, piece, sender.collector, own=own)
    for item, told in zip(piece.items, arrival.told, strict=True):
        if isinstance(told, BatchTag) and item.instrument in without_tag:
            raise InputError(
                f"a token for {item.instrument!r} alone cannot start or end batches, since the "
                "service's plant file gives that instrument no `batch`: add it there, and reload"
            )
    sent = await engine.writer.run(lambda turn: spooled.take_piece(turn, arrival))
    engine.meters.measurements.update(sent)
    return answer({"time": to_text(came_at)})


@router.get("/instruments/{id}/spool", response_model=DriverNotes)
async def get_driver_notes(id: str, engine: TheEngine, collector: str | None = None) -> Response:
    """What the instrument's driver has noted, such as the files that it has taken.

    With `collector`, it answers 409 unless that one may deliver for the instrument.
    """
    if collector is not None:
        spooled.check_served(engine.plant, id, collector)
    scope = spooled.notes_scope(engine.plant.instrument(id).id)
    return await engine.read(lambda store: answer({"notes": store.states(scope)}))


def _admit(engine: Engine, request: Request, instrument: str, token: str | None) -> Caller:
    caller = request.user if token is None else engine.access.by_token(token.encode())
    if caller is None:
        raise AccessError(f"the token for {instrument!r} is not valid: ask for a new one")
    require_push(caller, instrument)
    return caller
