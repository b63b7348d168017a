"""Parameters and answers that several routes share."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Annotated, Any, TypeVar

import orjson
from fastapi import Depends, Path, Query
from pydantic import BeforeValidator
from starlette.requests import HTTPConnection
from starlette.responses import Response

from brothwatch.engine.clock import parse_time, to_micros
from brothwatch.engine.engine import Engine
from brothwatch.engine.writer import stated_reason
from brothwatch_models.errors import InputError

T = TypeVar("T")

PREFIX = "/api/v1"
MAX_NUMBER = 2**63 - 1
_LONGEST_REASON = 2000


async def _engine(connection: HTTPConnection) -> Engine:
    engine: Engine = connection.state.engine
    return engine


async def _who(connection: HTTPConnection) -> str:
    name: str = connection.scope["user"].name
    return name


async def note_reason(connection: HTTPConnection) -> None:
    """Any change takes `?reason=`."""
    reason = connection.query_params.get("reason")
    if reason and len(reason) > _LONGEST_REASON:
        raise InputError(f"the reason has {len(reason)} characters: give {_LONGEST_REASON} at most")
    stated_reason.set(reason or None)


TheEngine = Annotated[Engine, Depends(_engine)]
Who = Annotated[str, Depends(_who)]
Time = Annotated[datetime, BeforeValidator(parse_time)]
Number = Annotated[int, Path(ge=1, le=MAX_NUMBER)]

_CURSOR = "`next` of the previous page."
After = Annotated[int | None, Query(ge=0, le=MAX_NUMBER, description=_CURSOR)]
AfterText = Annotated[str | None, Query(description=_CURSOR)]
Limit = Annotated[int, Query(ge=1, le=5000, description="The most items on a page.")]
DEFAULT_LIMIT = 500


def micros(moment: datetime | None) -> int | None:
    return None if moment is None else to_micros(moment)


def answer(document: Any, status: int = 200) -> Response:
    """JSON as it is. A route's `response_model` documents it, and tests hold it to that."""
    content = orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(content, status, media_type="application/json")


def page(
    rows: Sequence[T],
    limit: int,
    cursor: Callable[[T], object],
    to_json: Callable[[T], Any],
    **more: Any,
) -> Response:
    """A list answer from up to `limit` + 1 rows; the spare one shows that more follow."""
    following = str(cursor(rows[limit - 1])) if len(rows) > limit else None
    return answer({"items": [to_json(row) for row in rows[:limit]], "next": following, **more})
