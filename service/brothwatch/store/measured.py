"""The questions about measurements and their outputs."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sqlalchemy import (
    ColumnElement,
    Executable,
    Table,
    bindparam,
    func,
    literal_column,
    select,
    tuple_,
)

from brothwatch.store import lists, schema
from brothwatch.store.querying import Querier
from brothwatch.store.records import (
    Deployment,
    Header,
    Output,
    Revision,
    Span,
    Values,
)

_PAGE = 500
_m = schema.measurements.c
_o = schema.outputs.c
_i = schema.instruments.c
_own = schema.measurements.alias().c
_its_newest = select(_own.id).where(_own.instrument == _i.id).order_by(_own.time.desc()).limit(1)
_NEWEST = select(schema.measurements).where(
    _m.id.in_(
        select(_its_newest.scalar_subquery()).where(
            _i.id.in_(bindparam("instruments", expanding=True))
        )
    )
)


class Measured(Querier):
    """The part of a snapshot that reads measurements."""

    def axis(self, digest: str) -> Any:
        return self._scalar(select(schema.axes.c.body).where(schema.axes.c.id == digest))

    def reactors(self) -> list[str]:
        """Those that have a measurement, in the plant file or not."""
        return [each for (each,) in self._rows(select(_m.reactor).distinct().order_by(_m.reactor))]

    def header(self, measurement: int) -> Header | None:
        return next(
            iter(self._headers(select(schema.measurements).filter_by(id=measurement))), None
        )

    def headers(self, span: Span, after: tuple[int, int] | None, limit: int) -> list[Header]:
        """A page of measurements in time order, after the one with this time and id."""
        query = select(schema.measurements).where(*within(span))
        if after is not None:
            query = query.where(_m.time >= after[0], tuple_(_m.time, _m.id) > after)
        return self._headers(query.order_by(_m.time, _m.id).limit(limit))

    def pages(self, span: Span) -> Iterator[list[Header]]:
        """All of a span in time order, a page at a time."""
        after = None
        while page := self.headers(span, after, _PAGE):
            yield page
            after = (page[-1].time, page[-1].id)

    def newest(self, span: Span) -> Header | None:
        return next(iter(self.last_few(span, 1)), None)

    def newest_of(self, instruments: Collection[str]) -> list[Header]:
        """The newest measurement of each of these instruments that has one."""
        return self._headers(_NEWEST.params(instruments=list(instruments)))

    def times_back(self, count: int, since: int) -> dict[str, int]:
        """By reactor, the time of its `count`th newest measurement, unless before `since`."""
        reactors = select(_i.reactor).distinct().subquery().c
        times = select(_m.time).where(_m.reactor == reactors.reactor, _m.time >= since)
        time = times.order_by(_m.time.desc()).offset(count - 1).limit(1).scalar_subquery()
        return {name: at for name, at in self._rows(select(reactors.reactor, time)) if at}

    def headers_of(self, measurements: Collection[int]) -> list[Header]:
        query = select(schema.measurements).where(_m.id.in_(measurements))
        return self._headers(query) if measurements else []

    def last_few(self, span: Span, limit: int) -> list[Header]:
        """The end of a span, newest first."""
        query = select(schema.measurements).where(*within(span))
        return self._headers(query.order_by(_m.time.desc()).limit(limit))

    def walk(self, span: Span, backwards: bool = False) -> Iterator[list[Header]]:
        """One instrument's span in growing pages, for a reader that may need only a few."""
        size = 2
        while page := self.last_few(span, size) if backwards else self.headers(span, None, size):
            yield page
            time, size = page[-1].time, min(4 * size, _PAGE)
            span = replace(span, end=time) if backwards else replace(span, start=time + 1)

    def arrivals(self, after: int) -> list[tuple[str, int, int]]:
        """By reactor, the earliest and the latest time among the measurements after an id."""
        # The concatenation keeps the planner on the key, and off a scan of the reactor's index.
        reactor = _m.reactor.concat(literal_column("''"))
        query = select(reactor, func.min(_m.time), func.max(_m.time)).where(_m.id > after)
        return [tuple(row) for row in self._rows(query.group_by(reactor))]

    def at_times(self, instrument: str, times: Collection[int]) -> list[Header]:
        if not times:
            return []
        query = select(schema.measurements).where(_m.instrument == instrument, _m.time.in_(times))
        return self._headers(query)

    def times_taken(self, instrument: str, times: Collection[int]) -> set[int]:
        return {header.time for header in self.at_times(instrument, times)}

    def stamped(self, instrument: str, time: int) -> list[Header]:
        """The measurements kept under this time, or stamped with it by the instrument."""
        query = select(schema.measurements).where(_m.instrument == instrument)
        either = query.where(_m.time == time).union_all(query.where(_m.instrument_time == time))
        return self._headers(either)

    def last_stamp(self, instrument: str) -> int | None:
        """The latest of the instrument's own stamps that could not be used as a time."""
        stamped = (_m.instrument == instrument, _m.instrument_time.is_not(None))
        latest: int | None = self._rows(select(func.max(_m.instrument_time)).where(*stamped))[0][0]
        return latest

    def axes_in(self, span: Span) -> list[str]:
        """In the order of their first use."""
        # To group them, SQLite would sort the whole span in memory.
        digests = [each for (each,) in self._rows(select(_m.axis).where(*within(span)).distinct())]
        first = select(func.min(_m.id + 0)).where(*within(span))
        if len(digests) > 1:
            digests.sort(key=lambda each: self._scalar(first.where(_m.axis == each)))
        return digests

    def deployments_serving(self, span: Span) -> list[Deployment]:
        """The deployments with an output among the span's results."""
        used = select(_o.deployment).join(schema.measurements, current_output())
        query = select(schema.deployments).where(
            schema.deployments.c.id.in_(used.where(_o.served, *within(span)))
        )
        return [Deployment(**row._asdict()) for row in self._rows(query.order_by("id"))]

    def values(self, measurements: Collection[int]) -> dict[int, Values]:
        if not measurements:
            return {}
        table = schema.measurement_values
        rows = self._rows(select(table).where(table.c.measurement.in_(measurements)))
        return {
            measurement: Values(
                np.frombuffer(content, dtype), None if dark is None else np.frombuffer(dark, "<f8")
            )
            for measurement, dtype, dark, content in rows
        }

    def revisions(self, measurement: int) -> list[Revision]:
        query = select(schema.revisions).filter_by(measurement=measurement).order_by("revision")
        return [Revision._make(row) for row in self._rows(query)]

    def outputs(self, headers: Sequence[Header]) -> dict[int, list[Output]]:
        """Each measurement's outputs, of the revision that its header names."""
        wanted = {header.id: header.revision for header in headers}
        query = select(schema.outputs).where(
            _o.measurement.in_(wanted), _o.revision.in_(set(wanted.values()))
        )
        found = defaultdict(list)
        for row in self._rows(query.order_by(_o.measurement, _o.revision, _o.deployment)):
            if wanted[row[0]] == row[1]:
                found[row[0]].append(Output._make(row))
        return found

    def _headers(self, query: Executable) -> list[Header]:
        return [Header._make(row) for row in self._rows(query)]


def current_output() -> ColumnElement[bool]:
    return (_o.measurement == _m.id) & (_o.revision == _m.revision)


def within(span: Span, table: Table = schema.measurements) -> Iterator[ColumnElement[bool]]:
    if span.reactor is not None:
        own = table.c.reactor == span.reactor
        yield lists.unindexed(own) if span.instrument else own
    if span.instrument is not None:
        yield table.c.instrument == span.instrument
    if span.start is not None:
        yield table.c.time >= span.start
    if span.end is not None:
        yield table.c.time < span.end
