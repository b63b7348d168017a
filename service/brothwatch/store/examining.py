"""What verification asks of the database: all that is stored, in the order that it was written."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Select, Text, exists, func, select, type_coerce

from brothwatch.store import schema
from brothwatch.store.bookkeeping import Rescoring
from brothwatch.store.measured import within
from brothwatch.store.past import READ_BY_SCORING, Version
from brothwatch.store.reading import TABLES, Snapshot
from brothwatch.store.records import Header, Revision, Span

_KINDS = {TABLES[kind].name: kind for kind in READ_BY_SCORING}
_a = schema.audit.c
_m = schema.measurements.c
_r = schema.rescorings.c
_v = schema.revisions.c
_WIDTH = len(Header._fields)
# The revisions of releases before 0.3.0, which kept no record of the order of their commits.
_LAST_UNORDERED = select(schema.change_places.c.measurement).filter_by(change=0)
_UNORDERED = (_v.measurement <= _LAST_UNORDERED.scalar_subquery()) & ~exists().where(
    _r.measurement == _v.measurement, _r.revision == _v.revision, _r.revised
)


class RawOutput(NamedTuple):
    """An output with its body as the stored text, which may be broken."""

    measurement: int
    revision: int
    deployment: int
    served: bool
    text: str


class Examination(Snapshot):
    def __init__(self, store: Snapshot) -> None:
        super().__init__(store._connection)

    def _each(self, query: Select[*tuple[Any, ...]]) -> Iterator[Any]:
        for rows in self.pieces(query, {}, many=True):
            yield from rows

    def count(self, span: Span) -> int:
        found: int = self._scalar(select(func.count(_m.id)).where(*within(span)))
        return found

    def versions(self, reactor: str, after: int) -> Iterator[Version]:
        """Of a reactor's records that scoring reads, and of all instruments, after an entry."""
        places, new = schema.change_places, type_coerce(_a.new, Text)
        named = new.contains(f'"reactor":{orjson.dumps(reactor).decode()}', autoescape=True)
        query = select(_a.id, _a.at, _a.action, _a.subject, new, places.c.measurement)
        query = query.outerjoin(places, places.c.change == _a.id).order_by(_a.id)
        query = query.where(_a.id > after, named | _a.subject.startswith("instruments/"))
        for change, at, action, subject, text, measurement in self._each(query):
            if kind := _KINDS.get(subject.partition("/")[0]):
                try:
                    record = kind(**orjson.loads(text))
                except (ValueError, TypeError):
                    continue  # its seal gives it away
                yield Version(change, at, action, subject, record, measurement)

    def latest_time(self, span: Span, last_measurement: int) -> int | None:
        query = select(_m.time).where(*within(span), _m.id + 0 <= last_measurement)
        time: int | None = self._scalar(query.order_by(_m.time.desc()).limit(1))
        return time

    def arrivals_in(self, span: Span, after: int) -> Iterator[Header]:
        """The measurements that were scored as they came, in that order."""
        query = select(schema.measurements).where(*within(span), _m.id + 0 > after, ~_m.imported)
        return map(Header._make, self._each(query.order_by(_m.id + 0)))

    def rescorings_in(self, span: Span) -> Iterator[tuple[Rescoring, Header | None]]:
        table = schema.rescorings
        query = select(schema.measurements, table).where(*within(span, table))
        query = query.select_from(table.outerjoin(schema.measurements, _m.id == _r.measurement))
        for row in self._each(query.order_by(_r.id + 0)):
            yield Rescoring._make(row[_WIDTH:]), row[0] and Header._make(row[:_WIDTH])

    def unordered_in(self, span: Span, on_arrival: bool) -> Iterator[tuple[Header, Revision]]:
        """The revisions that earlier releases made on arrival, or later, in their likely order."""
        first = (_v.revision == 1) & ~_m.imported
        query = select(schema.measurements, schema.revisions).join(schema.revisions)
        query = query.where(*within(span), _UNORDERED)
        order = (_m.id + 0,) if on_arrival else (_v.scored_at, _m.time, _m.id, _v.revision)
        for row in self._each(query.where(first if on_arrival else ~first).order_by(*order)):
            yield Header._make(row[:_WIDTH]), Revision._make(row[_WIDTH:])

    def revisions_of(self, measurements: Collection[int]) -> list[Revision]:
        query = select(schema.revisions).where(_v.measurement.in_(measurements))
        return list(map(Revision._make, self._rows(query)))

    def last_unordered(self) -> int:
        return self._scalar(_LAST_UNORDERED) or 0

    def rescored_to(self, measurements: Collection[int]) -> list[Any]:
        """Each measurement and revision that a rescoring made, or that an earlier release left."""
        earlier = select(_v.measurement, _v.revision).where(_v.measurement.in_(measurements))
        query = select(_r.measurement, _r.revision).where(_r.measurement.in_(measurements))
        return list(self._rows(query.where(_r.revised).union_all(earlier.where(_UNORDERED))))

    def revisions_with_outputs(self, measurements: Collection[int]) -> list[Any]:
        """Measurement, revision and deployment of each output."""
        o = schema.outputs.c
        query = select(o.measurement, o.revision, o.deployment)
        return list(self._rows(query.where(o.measurement.in_(measurements))))

    def with_values(self, measurements: Collection[int]) -> set[int]:
        key = schema.measurement_values.c.measurement
        return {each for (each,) in self._rows(select(key).where(key.in_(measurements)))}

    def outputs_of(
        self, measurements: Collection[int], revisions: Collection[int]
    ) -> list[RawOutput]:
        o = schema.outputs.c
        query = select(o.measurement, o.revision, o.deployment, o.served, type_coerce(o.body, Text))
        query = query.where(o.measurement.in_(measurements), o.revision.in_(revisions))
        return list(map(RawOutput._make, self._rows(query)))

    def missing(self) -> Iterator[tuple[int, int]]:
        """The first and last id of each run of measurements that are gone. None is ever skipped."""
        other = schema.measurements.alias().c
        before = select(func.max(other.id)).where(other.id < _m.id).scalar_subquery()
        follows_none = ~exists().where(other.id == _m.id - 1)
        query = select(func.coalesce(before, 0) + 1, _m.id - 1).where(_m.id > 1, follows_none)
        yield from self._each(query.order_by(_m.id))
        last, e = self.last_id("measurements"), schema.events.c
        told = select(e.message).where(e.message.like('{"id":%,"type":"result",%'))
        message = self._scalar(told.order_by(e.id.desc()).limit(1))
        known = max(
            orjson.loads(message)["data"]["id"] if message else 0,
            self.last_id("revisions"),
            self._scalar(select(func.max(schema.change_places.c.measurement))) or 0,
        )
        if known > last:
            yield last + 1, known
