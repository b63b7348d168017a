"""The audit trail: reading, exporting and verifying it."""

from collections.abc import AsyncIterator
from operator import attrgetter
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import StreamingResponse

from brothwatch.api import documents
from brothwatch.api.common import DEFAULT_LIMIT, After, Limit, TheEngine, Time, answer, micros, page
from brothwatch.api.documents import Document, shown
from brothwatch.api.export import csv_lines
from brothwatch.engine.clock import to_text
from brothwatch.store.records import Change
from brothwatch_drivers.formats.spreadsheet import safe_cell

router = APIRouter(tags=["audit"])

_COLUMNS = ("id", "at", "who", "action", "subject", "reason", "old", "new", "seal")
_PAGE = 1000


class Verdict(Document):
    intact: bool = shown(True)
    entries: int = shown(412)
    seal: str = shown("5b0c...", about="The last entry's. Note it somewhere else.")
    faults: list[str] = shown([], about="The first hundred.")


async def _wanted(
    who: str | None = None,
    subject: Annotated[str | None, Query(description="`batches`, or `batches/17`.")] = None,
    start: Annotated[Time | None, Query(alias="from", description="Included.")] = None,
    end: Annotated[Time | None, Query(alias="to", description="Not included.")] = None,
) -> dict[str, Any]:
    return {"who": who, "subject": subject, "start": micros(start), "end": micros(end)}


Wanted = Annotated[dict[str, Any], Depends(_wanted)]


@router.get("/audit", response_model=documents.Page[documents.Change])
async def list_changes(
    engine: TheEngine,
    wanted: Wanted,
    newest_first: bool = False,
    after: After = None,
    limit: Limit = DEFAULT_LIMIT,
) -> Response:
    """Every change other than a measurement, oldest first.

    `old` and `new` are the stored rows, whose times are microseconds since 1970.
    """
    found = await engine.read(lambda s: s.changes(after, limit + 1, newest_first, **wanted))
    return page(found, limit, attrgetter("id"), change_json)


@router.get(
    "/audit.csv", response_class=StreamingResponse, responses={200: {"content": {"text/csv": {}}}}
)
async def export_changes(engine: TheEngine, wanted: Wanted) -> Response:
    """The same as CSV, with `old` and `new` as JSON."""

    async def following(after: int | None) -> list[Change]:
        return await engine.read(lambda store: store.changes(after, _PAGE, False, **wanted))

    async def chunks(found: list[Change]) -> AsyncIterator[str]:
        yield csv_lines([_COLUMNS])
        while found:
            yield csv_lines(
                [_cell(row[key]) for key in _COLUMNS] for row in map(change_json, found)
            )
            found = await following(found[-1].id)

    saved_as = {"Content-Disposition": 'attachment; filename="audit.csv"'}
    return StreamingResponse(chunks(await following(None)), 200, saved_as, "text/csv")


@router.get("/audit/verification", response_model=Verdict)
async def verify_trail(
    engine: TheEngine,
    seal: Annotated[str | None, Query(description="One noted earlier, to look for.")] = None,
) -> Response:
    """Check every seal, and that each record is what its last entry made it."""
    return answer(await engine.read_much(lambda store: store.verify_trail(seal)))


def change_json(change: Change) -> dict[str, object]:
    return vars(change) | {"at": to_text(change.at)}


def _cell(value: object) -> object:
    if isinstance(value, dict):
        return orjson.dumps(value).decode()
    return safe_cell(value) if isinstance(value, str) else value
