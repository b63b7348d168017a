"""Importing batches from uploaded files: what `brothwatch import` does, for a browser."""

from datetime import datetime
from typing import Annotated, Literal

import httpx
from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field, StrictBool
from starlette.types import Receive, Scope, Send

from brothwatch.api.bodies import Figure, example
from brothwatch.api.common import TheEngine, Who, answer
from brothwatch.api.documents import Document, Page, shown
from brothwatch.api.jobs import takes_time
from brothwatch.engine.uploads import ImportState, Relay, Upload
from brothwatch_models.errors import InputError

router = APIRouter(tags=["imports"])

Wait = Annotated[bool, Query(description="Answer only when it has ended: 200, or its error.")]
_Word = Annotated[str, Field(min_length=1, max_length=700)]
_Words = Annotated[list[_Word], Field(max_length=5000)]
_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


class ImportWishes(BaseModel):
    """The arguments of `brothwatch import`, with the names of uploaded files and folders."""

    model_config = example(paths=["long.csv"], instruments=["analyser-1"], time_unit="h")

    paths: _Words = Field([], description="Measurements, or the folder of an export.")
    instruments: _Words = Field([], description="One, or one for each of `paths`.")
    batch_tables: _Words = []
    samples: _Words = []
    notes: _Words = []
    conditions: _Words = []
    outcomes: _Words = []
    good_labels: _Words = ["good"]
    only: _Words = Field([], description="The batches of `--batch`.")
    reactor: _Word | None = None
    product: _Word | None = None
    batch_columns: _Words = []
    time_columns: _Words = []
    time_unit: Literal["s", "min", "h", "d"] | None = None
    interval: Figure | None = None
    timezone: _Word | None = None
    date_order: Literal["day-first", "month-first"] | None = None
    start: _Word = "2000-01-01T00:00:00Z"
    allow_missing: StrictBool = False
    skip_outside: StrictBool = False


class ImportedBatch(Document):
    id: str = shown("B17")
    reactor: str = shown("R1")
    started_at: datetime
    ended_at: datetime
    product: str | None = shown(None)
    good: bool | None = shown(True)
    measurements: int = shown(60)
    new: int = shown(60, about="The measurements that the service lacked.")


class ImportReport(Document):
    batches: list[ImportedBatch]
    new: dict[str, int] = shown({"batches": 1, "measurements": 60, "samples": 0, "notes": 0})
    amended: list[str] = shown([], about="Batches that gain a mark, conditions or outcomes.")


class Import(Document):
    id: str = shown("4be1f0c27d93a1b2")
    state: ImportState
    files: int = shown(2)
    bytes: int = shown(48_210)
    step: str | None = shown("Checking")
    progress: float = shown(0.4, about="Of the step, from 0 to 1.")
    remarks: list[str] = shown([], about="What was left out or assumed.")
    report: ImportReport | None = Field(description="What would be stored; when done, what was.")
    error: str | None = shown(None)


@router.post("/imports", status_code=201, response_model=Import)
async def begin_import(engine: TheEngine, who: Who) -> Response:
    """Begin an import, which only you can see. Then upload its files, check it, and store it."""
    return answer(engine.uploads.begin(who).to_json(), 201)


@router.get("/imports", response_model=Page[Import])
async def list_imports(engine: TheEngine, who: Who) -> Response:
    """Your imports of the last hour, oldest first."""
    return answer({"items": [each.to_json() for each in engine.uploads.of(who)], "next": None})


@router.post(
    "/imports/{id}/files",
    response_model=Import,
    openapi_extra={"requestBody": {"required": True, "content": _FILE}},
)
async def upload_import_file(
    id: str,
    name: Annotated[str, Query(description="A plain name, whose ending tells its format.")],
    request: Request,
    engine: TheEngine,
    who: Who,
    folder: Annotated[
        list[str] | None, Query(max_length=2, description="Groups files; twice for a batch's.")
    ] = None,
) -> Response:
    """Add a file. The body is the file itself."""
    upload = engine.uploads.find(who, id)
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise InputError("the body is a form: send the file itself, as with curl --data-binary")
    await upload.add_file([*(folder or ()), name], request.stream())
    return answer(upload.to_json())


@router.post("/imports/{id}/check", **takes_time(Import))
async def check_import(
    id: str, body: ImportWishes, request: Request, engine: TheEngine, who: Who, wait: Wait = False
) -> Response:
    """Read and check everything, and store nothing. It ends `checked`, with a report, or `failed`.

    It may be repeated with other wishes.
    """
    upload = engine.uploads.find(who, id)
    upload.check(body.model_dump(), _relay(request))
    return await _answer(upload, wait)


@router.post("/imports/{id}/store", **takes_time(Import))
async def store_import(
    id: str, request: Request, engine: TheEngine, who: Who, wait: Wait = False
) -> Response:
    """Store what the last check reported. That cannot be undone."""
    upload = engine.uploads.find(who, id)
    upload.store(_relay(request))
    return await _answer(upload, wait)


@router.get("/imports/{id}", response_model=Import)
async def get_import(id: str, engine: TheEngine, who: Who) -> Response:
    """An import's state, progress and report."""
    return answer(engine.uploads.find(who, id).to_json())


@router.delete("/imports/{id}", status_code=204)
async def discard_import(id: str, engine: TheEngine, who: Who) -> Response:
    """Stop an import and remove its files. What it has stored stays, and a repeat completes it."""
    await engine.uploads.discard(engine.uploads.find(who, id))
    return Response(status_code=204)


async def _answer(upload: Upload, wait: bool) -> Response:
    if not wait:
        return answer(upload.to_json(), 202)
    await upload.ended()
    if upload.state not in ("checked", "done"):
        raise InputError(upload.to_json()["error"] or f"import {upload.id} was discarded")
    return answer(upload.to_json())


def _relay(request: Request) -> Relay:
    """Calls to this application, with no socket, by the caller whom the gate has let in."""
    app, caller = request.app, request.scope["user"]
    access, state = request.state.engine.access, request.scope["state"]

    async def as_caller(scope: Scope, receive: Receive, send: Send) -> None:
        await app({**scope, "user": caller, "state": state}, receive, send)

    async def relay(
        method: str, url: str, media_type: str, body: bytes
    ) -> tuple[int, dict[str, str], bytes]:
        if not access.holds(caller):
            raise InputError("the import's session or token has ended: sign in, and repeat it")
        call = httpx.Request(method, url, content=body, headers={"Content-Type": media_type})
        response = await httpx.ASGITransport(as_caller).handle_async_request(call)
        return response.status_code, dict(response.headers), await response.aread()

    return relay
