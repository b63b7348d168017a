"""The event feed, as a WebSocket and as pages."""

import asyncio
from contextlib import aclosing, suppress
from dataclasses import dataclass
from operator import attrgetter

import orjson
from fastapi import APIRouter, Response, WebSocket, WebSocketDisconnect
from starlette.exceptions import HTTPException

from brothwatch.api import documents
from brothwatch.api.common import DEFAULT_LIMIT, After, Limit, TheEngine, page
from brothwatch.api.problems import MEDIA_TYPE
from brothwatch.engine.clock import to_text
from brothwatch.engine.engine import Engine
from brothwatch.engine.feed import Feed, PositionLostError, TooSlowError
from brothwatch.store import StoreUnavailableError
from brothwatch_drivers.waiting import pause

router = APIRouter(tags=["events"])

ACCESS_ENDED = 4401
POSITION_LOST = 4410
TOO_SLOW = 4429
_TRY_AGAIN_LATER = 1013
_PULSE_S = 1


@dataclass
class _Sent:
    """The last event that the subscriber has been sent, or does not want."""

    id: int


@router.websocket("/stream")
async def stream(
    socket: WebSocket,
    engine: TheEngine,
    after: After = None,
    reactor: str | None = None,
    pulse: bool = False,
) -> None:
    if reactor is not None:
        engine.plant.reactor(reactor)
    position = engine.feed.last if after is None else after
    await socket.accept()
    sent = _Sent(position)
    sending = asyncio.create_task(_send(socket, engine.feed, sent, reactor))
    watching = asyncio.create_task(_watch(socket, engine, sending, sent, pulse))
    engine.meters.subscribers += 1
    try:
        while (await socket.receive())["type"] != "websocket.disconnect":
            pass
    finally:
        engine.meters.subscribers -= 1
        for task in (sending, watching):
            task.cancel()
        for task in (sending, watching):
            # A send that waited while the connection ended, as for a lost ping, is a RuntimeError.
            with suppress(asyncio.CancelledError, WebSocketDisconnect, RuntimeError):
                await task


async def _watch(
    socket: WebSocket, engine: Engine, sending: asyncio.Task[None], sent: _Sent, pulse: bool
) -> None:
    """End the stream with its caller's access or the lease, and send the pulse."""
    ticks, term = 0, engine.duty.term
    while engine.access.holds(socket.user):
        changed = engine.access.changed
        if sending.done():
            return
        if not engine.duty.active or engine.duty.term != term:
            sending.cancel()
            reason = f"this service is no longer active: resume with after={sent.id}"
            await socket.close(_TRY_AGAIN_LATER, reason)
            return
        if pulse and engine.ticks != ticks:
            ticks, data = engine.ticks, {"time": to_text(engine.clock())}
            await socket.send_text(orjson.dumps({"type": "pulse", "data": data}).decode())
        await pause(_PULSE_S, unless=changed)
    if sending.cancel():
        await socket.close(ACCESS_ENDED, "the token or session has ended: sign in again")


async def _send(socket: WebSocket, feed: Feed, sent: _Sent, reactor: str | None) -> None:
    try:
        await feed.check(sent.id)
        async with aclosing(feed.follow(sent.id)) as pages:
            async for events in pages:
                for event in events:
                    if reactor is None or event.reactor in (None, reactor):
                        await socket.send_text(event.message)
                    sent.id = event.id
    except PositionLostError as error:
        await socket.close(POSITION_LOST, str(error)[:120])
    except TooSlowError as error:
        await socket.close(TOO_SLOW, str(error))
    except StoreUnavailableError:
        await socket.close(_TRY_AGAIN_LATER, "the database is unavailable: resume later")


@router.get(
    "/events",
    response_model=documents.Page[documents.Event],
    responses={
        410: {
            "description": "`after` is not in this feed.",
            "model": documents.Problem,
            "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
        }
    },
)
async def list_events(
    engine: TheEngine, after: After = None, limit: Limit = DEFAULT_LIMIT
) -> Response:
    """The stream's events, oldest first, for clients that poll."""
    if after is None:
        after = await engine.read(lambda store: store.last_pruned())
    try:
        await engine.feed.check(after)
        events = await asyncio.to_thread(engine.feed.stored, after, limit + 1)
    except PositionLostError as error:
        raise HTTPException(410, str(error)) from None
    return page(events, limit, attrgetter("id"), lambda event: orjson.Fragment(event.message))
