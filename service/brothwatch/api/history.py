"""Results over time, of a batch, a reactor or an instrument: pages, trends and CSV."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import StreamingResponse

from brothwatch.api import documents
from brothwatch.api.common import DEFAULT_LIMIT, AfterText, Limit, TheEngine, Time, answer, page
from brothwatch.api.export import results_csv
from brothwatch.engine.batches import find_batch, span_of
from brothwatch.engine.clock import to_micros
from brothwatch.engine.engine import Engine
from brothwatch.engine.results import read_results
from brothwatch.engine.trends import trends
from brothwatch.store import Snapshot
from brothwatch.store.records import Header, Span
from brothwatch_models.errors import InputError

router = APIRouter(tags=["results"])

_Finder = Callable[[Snapshot], Span]
_CURSOR = re.compile(r"([0-9]{1,18})-([0-9]{1,18})")


def _add_routes(resource: str, noun: str, find: Callable[[Engine, Snapshot, str], Span]) -> None:
    async def narrowed(
        id: str,
        engine: TheEngine,
        start: Annotated[Time | None, Query(alias="from", description="Included.")] = None,
        end: Annotated[Time | None, Query(alias="to", description="Not included.")] = None,
    ) -> _Finder:
        def span_in(store: Snapshot) -> Span:
            span = find(engine, store, id)
            if start is not None:
                span = replace(span, start=max(to_micros(start), span.start or 0))
            if end is not None and (span.end is None or to_micros(end) < span.end):
                span = replace(span, end=to_micros(end))
            return span

        return span_in

    @router.get(
        f"/{resource}/{{id}}/results",
        name=f"list_{noun}_results",
        response_model=documents.Page[documents.Result],
    )
    async def list_results(
        span_in: Annotated[_Finder, Depends(narrowed)],
        engine: TheEngine,
        after: AfterText = None,
        limit: Limit = DEFAULT_LIMIT,
    ) -> Response:
        """Results in time order."""

        def read(store: Snapshot) -> Response:
            headers = store.headers(span_in(store), position_of(after), limit + 1)
            rows = list(zip(headers, read_results(store, engine.library, headers), strict=True))
            return page(rows, limit, lambda row: cursor_of(row[0]), lambda row: row[1])

        return await engine.read(read)

    @router.get(
        f"/{resource}/{{id}}/trends", name=f"get_{noun}_trends", response_model=documents.Trends
    )
    async def get_trends(
        span_in: Annotated[_Finder, Depends(narrowed)],
        engine: TheEngine,
        name: Annotated[list[str] | None, Query(description="Left out: all of them.")] = None,
        points: Annotated[int, Query(ge=3, le=20_000, description="The most per series.")] = 1000,
    ) -> Response:
        """Predictions, variables, forecasts and the trajectory over time, thinned for a chart.

        Each interval keeps its lowest value, its highest and its worst quality. `low` and `high`
        are an interval, the tunnel of `score_1` and so on, or the limit of a distance.
        """

        def read(store: Snapshot) -> Response:
            (series,) = engine.columns.read(store, [span_in(store)])
            return answer({"series": trends(series, lambda s: not name or s.name in name, points)})

        return await engine.read_much(read)

    @router.get(
        f"/{resource}/{{id}}/results.csv",
        name=f"export_{noun}_results",
        response_class=StreamingResponse,
        responses={200: {"content": {"text/csv": {"example": documents.CSV_EXAMPLE}}}},
    )
    async def export(
        id: str, span_in: Annotated[_Finder, Depends(narrowed)], engine: TheEngine
    ) -> Response:
        """Results as CSV, a row each in time order."""
        span = await engine.read(span_in)
        saved_as = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(id, safe='')}.csv"}
        return StreamingResponse(await results_csv(engine, span), 200, saved_as, "text/csv")


def cursor_of(header: Header) -> str:
    return f"{header.time}-{header.id}"


def position_of(cursor: str | None) -> tuple[int, int] | None:
    if cursor is None:
        return None
    if match := _CURSOR.fullmatch(cursor):
        return int(match[1]), int(match[2])
    raise InputError(f"after={cursor[:50]!r} is not a cursor: use `next` of the previous page")


def _reactor_span(engine: Engine, store: Snapshot, reactor: str) -> Span:
    # History stays readable after its reactor or instrument has left the plant file.
    span = Span(reactor=reactor)
    return span if store.newest(span) else Span(reactor=engine.plant.reactor(reactor).id)


def _instrument_span(engine: Engine, store: Snapshot, instrument: str) -> Span:
    span = Span(instrument=instrument)
    return span if store.newest(span) else Span(instrument=engine.plant.instrument(instrument).id)


_add_routes("batches", "batch", lambda _, store, batch: span_of(find_batch(store, batch)))
_add_routes("reactors", "reactor", _reactor_span)
_add_routes("instruments", "instrument", _instrument_span)
