"""Tags, loop tests, and the state of the faces that control systems talk to."""

import asyncio
from contextlib import suppress
from operator import attrgetter
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import BaseModel, Field, StrictBool, StrictStr
from starlette.requests import HTTPConnection

from brothwatch.api.bodies import Figure, Text, Words, example
from brothwatch.api.common import (
    DEFAULT_LIMIT,
    After,
    AfterText,
    Limit,
    Number,
    TheEngine,
    Who,
    answer,
    page,
)
from brothwatch.api.documents import Page, scada
from brothwatch.engine import loop_tests
from brothwatch.engine.clock import to_text
from brothwatch.engine.errors import ConflictError
from brothwatch.engine.loop_tests import MAX_DURATION_S, loop_test_json
from brothwatch.scada.faces import Faces
from brothwatch.scada.tags import NO_FACE, Reading, Tag
from brothwatch.store.records import LoopTest

router = APIRouter(tags=["scada"])

_SETTLING_S = 5


async def _faces(connection: HTTPConnection) -> Faces:
    faces: Faces = connection.state.faces
    return faces


TheFaces = Annotated[Faces, Depends(_faces)]


class NewLoopTest(BaseModel):
    model_config = example(tag="R1.predictions.glucose", value=4.2, reason="Commissioning.")

    tag: Annotated[Text, Field(pattern=r"^[^\x00]+$")]
    value: StrictBool | Figure | Annotated[StrictStr, Field(max_length=200)] | None = Field(
        description="Null forces the tag to `bad`."
    )
    duration_s: Figure = Field(300, ge=1, le=MAX_DURATION_S)
    reason: Words


@router.get("/scada", response_model=scada.Faces)
async def get_faces(faces: TheFaces) -> Response:
    """Where the servers for control systems listen, and how each write-back fares."""
    links = [each.to_json() for each in faces.write_back]
    return answer({"on": faces.table is not None, "servers": faces.urls, "write_back": links})


@router.get("/certificates", response_model=Page[scada.Certificate])
async def list_certificates(request: Request) -> Response:
    """The OPC UA certificates in use, soonest to expire first."""
    found = await asyncio.to_thread(request.state.certificates)
    return answer({"items": [each.to_json() for each in found], "next": None})


@router.get("/tags", response_model=Page[scada.Tag])
async def list_tags(
    engine: TheEngine,
    faces: TheFaces,
    reactor: str | None = None,
    name: Annotated[str | None, Query(description="Only this tag and those under it.")] = None,
    after: AfterText = None,
    limit: Limit = DEFAULT_LIMIT,
) -> Response:
    """The tags by name, as control systems read them now. Empty while no face is on."""
    await _settled(faces)
    tags, readings = (faces.table.tags, faces.table.readings) if faces.table else ({}, {})
    found = [
        tags[each]
        for each in sorted(tags)
        if each > (after or "")
        and reactor in (None, tags[each].reactor)
        and (name is None or f"{each}.".startswith(f"{name}."))
    ]
    if reactor is not None and not any(tag.reactor == reactor for tag in tags.values()):
        engine.plant.reactor(reactor)
    return page(found, limit, attrgetter("name"), lambda tag: _tag_json(tag, readings[tag.name]))


@router.post("/loop-tests", status_code=201, response_model=scada.LoopTest)
async def start_loop_test(
    body: NewLoopTest, engine: TheEngine, faces: TheFaces, who: Who
) -> Response:
    """Force a tag for a while, flagged as simulated and never `good`.

    Control systems see the value. Results, live values and alarms do not.
    """
    if faces.table is None:
        raise ConflictError(NO_FACE)
    await _settled(faces)
    wish = (body.tag, body.value, body.duration_s, body.reason)
    test = await engine.writer.run(lambda turn: loop_tests.start(turn, who, *wish))
    await _settled(faces)
    return answer(loop_test_json(test), 201)


@router.get("/loop-tests", response_model=Page[scada.LoopTest])
async def list_loop_tests(
    engine: TheEngine,
    running: Annotated[bool, Query(description="Only those that force a tag now.")] = False,
    after: After = None,
    limit: Limit = DEFAULT_LIMIT,
) -> Response:
    """Loop tests, newest first."""
    wanted: dict[str, Any] = {"open": True} if running else {"limit": limit + 1}
    found = await engine.read(
        lambda store: store.records(LoopTest, after=after, newest_first=True, **wanted)
    )
    found = [each for each in found if not running or each.acts_at(engine.clock())]
    return page(found, limit, attrgetter("id"), loop_test_json)


@router.post("/loop-tests/{id}/end", response_model=scada.LoopTest)
async def end_loop_test(id: Number, engine: TheEngine, faces: TheFaces, who: Who) -> Response:
    """Give the tag its own value back."""
    test = await engine.writer.run(lambda turn: loop_tests.end(turn, who, id))
    await _settled(faces)
    return answer(loop_test_json(test))


async def _settled(faces: Faces) -> None:
    """A table that cannot catch up says so in its qualities."""
    if faces.table:
        with suppress(TimeoutError):
            await asyncio.wait_for(faces.table.settled(), _SETTLING_S)


def _tag_json(tag: Tag, reading: Reading) -> dict[str, Any]:
    keys = ("name", "reactor", "kind", "unit", "range", "description", "address")
    shown = {key: getattr(tag, key) for key in keys}
    return shown | reading._asdict() | {"time": to_text(reading.time)}
