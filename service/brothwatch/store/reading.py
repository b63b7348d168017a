"""Every question that the service asks of the database."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    Table,
    bindparam,
    event,
    func,
    literal_column,
    select,
    tuple_,
)

from brothwatch.store import lists, schema, trail
from brothwatch.store.bookkeeping import Deletion, Place
from brothwatch.store.lists import key_of
from brothwatch.store.records import (
    Alarm,
    AlarmEntry,
    AlarmSetting,
    Batch,
    Change,
    Deployment,
    Event,
    Gap,
    Header,
    Limit,
    LoopTest,
    Note,
    Output,
    Principal,
    Revision,
    Sample,
    Span,
    StoredInstrument,
    StoredModel,
    StoredTag,
    Token,
    Values,
)

Record = TypeVar("Record")
Timed = TypeVar("Timed", Note, Sample)

TABLES: dict[type, Table] = {
    Alarm: schema.alarms,
    AlarmEntry: schema.alarm_history,
    AlarmSetting: schema.alarm_settings,
    Batch: schema.batches,
    Note: schema.notes,
    Sample: schema.samples,
    StoredInstrument: schema.instruments,
    Limit: schema.limits,
    Change: schema.audit,
    Deployment: schema.deployments,
    Deletion: schema.deletions,
    Gap: schema.gaps,
    Principal: schema.principals,
    StoredModel: schema.models,
    Token: schema.tokens,
    StoredTag: schema.tags,
    LoopTest: schema.loop_tests,
}

# The scope of the states that count each reactor's revised results.
REVISED = "revised"
# The scope of each reactor's latest rises of that count: from where, and the lowest id revised.
REVISED_FROM = "revised from"
# The state with the id of the last event that retention has deleted.
PRUNED = ("retention", "events")

_PAGE = 500
_PIECE = 2000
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


class Snapshot:
    """Reads within one transaction."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def _rows(self, statement: Executable) -> Sequence[Any]:
        return self._connection.execute(statement).all()

    def _scalar(self, statement: Executable) -> Any:
        rows = self._rows(statement)
        return rows[0][0] if rows else None

    def fetch(self, statement: Executable, **parameters: Any) -> Sequence[Any]:
        """The rows of a statement that was built once."""
        return self._connection.execute(statement, parameters).all()

    def fetch_bytes(self, statement: Executable, **parameters: Any) -> Sequence[Any]:
        """`fetch` for megabytes, which PostgreSQL would otherwise spell out in hexadecimal."""
        if self._connection.dialect.name == "postgresql":
            event.listen(self._connection, "before_cursor_execute", _in_binary, once=True)
        return self.fetch(statement, **parameters)

    def pieces(
        self, statement: Executable, parameters: dict[str, Any], many: bool
    ) -> Iterator[Sequence[Any]]:
        """A statement's rows, some at a time. With `many`, the database holds the rest back."""
        options = {"stream_results": many, "max_row_buffer": _PIECE}
        with self._connection.execute(statement, parameters, execution_options=options) as rows:
            yield from rows.partitions(_PIECE)

    def durability(self) -> str:
        """This connection's commit setting, read back from the database."""
        run = self._connection.exec_driver_sql
        if self._connection.dialect.name == "sqlite":
            level = ("OFF", "NORMAL", "FULL", "EXTRA")[run("PRAGMA synchronous").scalar_one()]
            return f"journal_mode={run('PRAGMA journal_mode').scalar()}, synchronous={level}"
        return f"synchronous_commit={run('SHOW synchronous_commit').scalar()}"

    def last_id(self, table: str) -> int:
        """The highest key of a table; 0 while it is empty."""
        return self._scalar(select(func.max(key_of(schema.metadata.tables[table])))) or 0

    def place(self) -> Place:
        return Place(*map(self.last_id, ("audit", "measurements", "rescorings")))

    def records(
        self,
        kind: type[Record],
        /,
        *,
        after: int | str | None = None,
        limit: int | None = None,
        newest_first: bool = False,
        **equal: Any,
    ) -> list[Record]:
        """Records in the order of their key, with the given column values.

        None matches anything, and a list any of its items.
        """
        table = TABLES[kind]
        query = lists.page(table, after, limit, newest_first).where(*lists.matching(table, equal))
        names = table.columns.keys()
        return [kind(**dict(zip(names, row, strict=True))) for row in self._rows(query)]

    def record(self, kind: type[Record], /, **equal: Any) -> Record | None:
        return next(iter(self.records(kind, limit=1, **equal)), None)

    def model_file(self, model: str) -> bytes | None:
        files = schema.model_files.c
        content: bytes | None = self._scalar(select(files.content).where(files.model == model))
        return content

    def axis(self, digest: str) -> Any:
        return self._scalar(select(schema.axes.c.body).where(schema.axes.c.id == digest))

    def states(self, scope: str) -> dict[str, Any]:
        query = select(schema.states.c.name, schema.states.c.body).filter_by(scope=scope)
        return dict(self._rows(query))

    def states_of(self, scopes: Collection[str]) -> dict[str, dict[str, Any]]:
        found: dict[str, dict[str, Any]] = {scope: {} for scope in scopes}
        query = select(schema.states).where(schema.states.c.scope.in_(scopes))
        for scope, name, body in self._rows(query):
            found[scope][name] = body
        return found

    def revision_counts(self) -> dict[str, int]:
        """By reactor, a count that rises whenever one of its results gets a new revision."""
        return self.states(REVISED)

    def lowest_revised(self, reactor: str, count: int) -> int:
        """No result below this id was revised since the reactor's count stood there."""
        rises = self.states(REVISED_FROM).get(reactor, [])
        known = any(before == count for before, _ in rises)
        return min(lowest for before, lowest in rises if before >= count) if known else 0

    def last_tag_address(self) -> int | None:
        address: int | None = self._scalar(select(func.max(schema.tags.c.address)))
        return address

    def changes(
        self,
        after: int | None,
        limit: int,
        newest_first: bool,
        who: str | None,
        subject: str | None,
        start: int | None,
        end: int | None,
    ) -> list[Change]:
        """A page of the audit trail. A `subject` with no key stands for its whole table."""
        query = lists.page(schema.audit, after, limit, newest_first)
        query = query.where(*lists.of_changes(who, subject, start, end, after is None))
        return [Change(*row) for row in self._rows(query)]

    def trail_head(self) -> Any:
        scope, name = trail.HEAD
        return self.states(scope).get(name)

    def verify_trail(self, known_seal: str | None = None) -> dict[str, Any]:
        inspection = trail.Inspection(self._connection)
        faults = list(inspection.faults(self.trail_head(), known_seal))
        found = {"entries": inspection.count, "seal": inspection.last, "faults": faults[:100]}
        return {"intact": not faults, **found}

    def open_alarms(self) -> list[Alarm]:
        states = ["unacknowledged", "acknowledged", "shelved", "suppressed", "out_of_service"]
        return self.records(Alarm, state=states)

    def timed(self, kind: type[Timed], span: Span) -> list[Timed]:
        """A reactor's notes or samples within a span, in time order."""
        table = TABLES[kind]
        query = select(table).where(*within(span, table)).order_by(table.c.time)
        return [kind(**row._asdict()) for row in self._rows(query)]

    def batches_overlapping(self, reactor: str | list[str], start: int, end: int) -> list[Batch]:
        """The reactors' batches that hold any time from `start` to `end`, both included."""
        b = schema.batches.c
        query = select(schema.batches).where(
            ~b.voided,
            b.reactor.in_([reactor] if isinstance(reactor, str) else reactor),
            b.started_at <= end,
            b.ended_at.is_(None) | (b.ended_at > start),
        )
        return [Batch(**row._asdict()) for row in self._rows(query.order_by(b.started_at))]

    def batch_at(self, reactor: str, time: int) -> Batch | None:
        return next(iter(self.batches_overlapping(reactor, time, time)), None)

    def batches_at(self, reactors: list[str], time: int) -> dict[str, Batch]:
        return {batch.reactor: batch for batch in self.batches_overlapping(reactors, time, time)}

    def last_pruned(self) -> int:
        """The id of the last event that retention has deleted, or 0."""
        return int(self.states(PRUNED[0]).get(PRUNED[1], 0))

    def reactors(self) -> list[str]:
        """Those that have a measurement, in the plant file or not."""
        return [each for (each,) in self._rows(select(_m.reactor).distinct().order_by(_m.reactor))]

    def events(self, after: int, limit: int) -> list[Event]:
        e = schema.events.c
        query = select(schema.events).where(e.id > after).order_by(e.id).limit(limit)
        return [Event._make(row) for row in self._rows(query)]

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


def _in_binary(_connection: Connection, cursor: Any, *_: Any) -> None:
    cursor.format = 1  # libpq's code for binary results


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
