"""HistoryRead: a tag's raw values, from the stored results (OPC 10000-11)."""

import heapq
from collections.abc import Iterator
from itertools import chain, islice
from typing import Annotated, Any, NamedTuple

from asyncua import ua
from pydantic import Field, TypeAdapter, ValidationError

from brothwatch.engine.clock import to_datetime, to_micros
from brothwatch.engine.engine import Engine
from brothwatch.engine.kinds import KINDS
from brothwatch.engine.results import read_results
from brothwatch.scada.opcua.space import Space
from brothwatch.scada.opcua.variables import value_of
from brothwatch.scada.opcua.wire import (
    GOOD,
    NULL,
    Codes,
    RefusedError,
    check_count,
    data_value,
    key_of,
    stamped,
    status,
)
from brothwatch.scada.table import TagTable
from brothwatch.scada.tags import Tag
from brothwatch.store import Snapshot
from brothwatch.store.records import Deployment, Header, Span

MOST_NODES = 100
# For one request, shared among its nodes: the results looked at, and the values given.
MOST_SCANNED, MOST_VALUES = 10_000, 2000
_UNSET = to_micros(ua.get_win_epoch())
_Time = Annotated[
    int, Field(ge=_UNSET, le=to_micros(ua.uatypes.MAX_FILETIME_EPOCH_AS_UTC_DATETIME))
]


class _Query(NamedTuple):
    """From `first`, included, towards `last`, left out. It is its own continuation point, so the
    server keeps nothing; `after` is the time and instrument of the last result looked at."""

    tag: str
    first: _Time | None
    last: _Time | None
    backwards: bool
    per_page: Annotated[int, Field(ge=0)]
    bounds: bool
    after: tuple[_Time, str] | None = None


_POINT = TypeAdapter(_Query)


def _query(tag: Tag, details: Any, point: bytes | None) -> _Query:
    if point:
        try:
            if (query := _POINT.validate_json(point)).tag == tag.name:
                return query
        except ValidationError:
            pass
        raise RefusedError(Codes.BadContinuationPointInvalid)
    if not isinstance(details, ua.ReadRawModifiedDetails) or details.IsReadModified:
        raise RefusedError(Codes.BadHistoryOperationUnsupported)
    times = map(to_micros, (details.StartTime, details.EndTime))
    start, end = (None if each == _UNSET else each for each in times)
    rest = details.NumValuesPerNode, details.ReturnBounds
    if start is None:
        return _Query(tag.name, end, None, end is not None, *rest)
    return _Query(tag.name, start, end, end is not None and end < start, *rest)


class History:
    def __init__(self, engine: Engine, space: Space, table: TagTable) -> None:
        self._engine, self._space, self._table = engine, space, table

    async def read(self, asked: ua.HistoryReadParameters) -> list[ua.HistoryReadResult]:
        check_count(asked.NodesToRead, MOST_NODES)
        if asked.TimestampsToReturn.value > ua.TimestampsToReturn.Both.value:
            raise RefusedError(Codes.BadTimestampsToReturnInvalid)
        results = []
        for each in asked.NodesToRead:
            try:
                results.append(await self._read(asked, each))
            except RefusedError as error:
                results.append(ua.HistoryReadResult(error.status, None, ua.HistoryData()))
        return results

    async def _read(
        self, asked: ua.HistoryReadParameters, what: ua.HistoryReadValueId
    ) -> ua.HistoryReadResult:
        key, share = key_of(what.NodeId), len(asked.NodesToRead)
        tag = self._table.tags.get(str(key))
        if tag is None or not tag.recorded:
            known = self._space.find(key)
            raise RefusedError(
                Codes.BadHistoryOperationUnsupported if known else Codes.BadNodeIdUnknown
            )
        if asked.ReleaseContinuationPoints:
            return ua.HistoryReadResult(GOOD, None, ua.HistoryData())
        if not self._table.live:  # what is derived from a result needs the reactor's view
            raise RefusedError(Codes.BadResourceUnavailable)
        query = _query(tag, asked.HistoryReadDetails, what.ContinuationPoint)
        most = min(query.per_page or MOST_VALUES, MOST_VALUES // share)

        def read(store: Snapshot) -> tuple[list[ua.DataValue], _Query | None]:
            reader = _Reader(store, self._engine, self._table, tag, MOST_SCANNED // share)
            values, rest = reader.page(query, most)
            return [stamped(each, asked.TimestampsToReturn) for each in values], rest

        values, rest = await self._engine.read_much(read)
        outcome = GOOD if values or rest else status(Codes.GoodNoData)
        return ua.HistoryReadResult(
            outcome, rest and _POINT.dump_json(rest), ua.HistoryData(values)
        )


class _Reader:
    """Results are in the order of their time and then their instrument, which no two share."""

    def __init__(
        self, store: Snapshot, engine: Engine, table: TagTable, tag: Tag, budget: int
    ) -> None:
        self._store, self._library, self._table = store, engine.library, table
        self._tag, self._budget = tag, budget
        _, part, name, *_ = tag.path
        self._instruments = (
            {name}
            if part == "instruments"
            else {
                instrument
                for each in store.records(Deployment, reactor=tag.reactor, mode="live")
                if KINDS[each.kind].part == part
                and (part == "trajectory" or name in each.names.values())
                for instrument in each.settings["instruments"]
            }
        )

    def page(self, query: _Query, most: int) -> tuple[list[ua.DataValue], _Query | None]:
        """Some values, and how to go on if there may be more."""
        first, last, sign = query.first, query.last, -1 if query.backwards else 1
        if first is not None and first == last:
            last += 1  # the standard's way to ask for one instant
        values, after = [], query.after
        if query.bounds and after is None and first is not None:
            if self._nearest(first, query.backwards, first + sign) is None:
                values.append(self._bound(first, not query.backwards))
            # A place before any result at `first`, from which a later page does not begin anew.
            after = (first - sign, "" if query.backwards else "\U0010ffff")
        scanned = 0
        for header, value in self._scan(after[0] if after else first, query.backwards, last):
            place = (header.time, header.instrument)
            if after and (place >= after if query.backwards else place <= after):
                continue
            if scanned == self._budget or (value and len(values) == most):
                return values, query._replace(after=after)
            after, scanned = place, scanned + 1
            values += [value] if value else []
        if query.bounds and last is not None:
            if len(values) == most:
                return values, query._replace(after=after)
            values.append(self._bound(last, query.backwards, query.last))
        return values, None

    def _bound(self, time: int, backwards: bool, stamp: int | None = None) -> ua.DataValue:
        moment = to_datetime(time if stamp is None else stamp)
        missing = data_value(NULL, Codes.BadBoundNotFound, moment, moment)
        return self._nearest(time, backwards, None) or missing

    def _nearest(self, time: int, backwards: bool, last: int | None) -> ua.DataValue | None:
        scanned = islice(self._scan(time, backwards, last), self._budget)
        return next((value for _, value in scanned if value), None)

    def _scan(
        self, first: int | None, backwards: bool, last: int | None
    ) -> Iterator[tuple[Header, ua.DataValue | None]]:
        start, end = first, last
        if backwards:
            start, end = (None if each is None else each + 1 for each in (last, first))
        spans = (Span(self._tag.reactor, each, start, end) for each in self._instruments)
        walks = (chain.from_iterable(self._store.walk(span, backwards)) for span in spans)
        headers = heapq.merge(
            *walks, key=lambda each: (each.time, each.instrument), reverse=backwards
        )
        size = 2
        while page := list(islice(headers, size)):
            for header, result in zip(
                page, read_results(self._store, self._library, page), strict=True
            ):
                reading = self._table.reading_in(self._tag, result)
                times = to_datetime(header.time), to_datetime(header.received_at)
                yield header, reading and value_of(self._tag, reading, *times)
            size = min(4 * size, 250)
