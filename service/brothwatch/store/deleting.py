"""The only deletion of measured data. A measurement's own row stays, and says what it has lost."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, bindparam, exists, func, select, tuple_

from brothwatch.store import schema
from brothwatch.store.measured import within
from brothwatch.store.reading import PRUNED, Snapshot
from brothwatch.store.records import Header, Span
from brothwatch.store.writing import Transaction

_m = schema.measurements.c
_v = schema.measurement_values.c
_o = schema.outputs.c
_s = schema.samples.c
_MARK = schema.measurements.update().where(_m.id == bindparam("target"))


class Choice(NamedTuple):
    """Those measurements of a span that were received before a time, and still have `what`.

    Attributes
    ----------
    spared
        Ids to leave out.
    near_samples
        Leave out those within so many microseconds of a sample, if given.
    named_axes
        Those of named variables, which are no spectra.
    """

    what: str
    span: Span
    before: int
    last: int
    spared: Collection[int] = ()
    near_samples: int | None = None
    named_axes: Collection[str] = ()

    def conditions(self) -> Iterator[ColumnElement[bool]]:
        yield from within(self.span)
        yield from (_m.received_at < self.before, _m.id + 0 <= self.last, _m.id.not_in(self.spared))
        if self.what == "spectra":
            yield from (_m.axis.not_in(self.named_axes), exists().where(_v.measurement == _m.id))
        else:
            yield exists().where(schema.revisions.c.measurement == _m.id)
        if self.near_samples is not None:
            near = _s.time.between(_m.time - self.near_samples, _m.time + self.near_samples)
            yield ~exists().where(_s.reactor == _m.reactor, near)


def named_axes(store: Snapshot) -> list[str]:
    axes = schema.axes.c
    text = axes.body.cast(axes.id.type)
    return [each for (each,) in store._rows(select(axes.id).where(text.like('%"variables":%')))]


def size_of(store: Snapshot, choice: Choice) -> tuple[int, int]:
    """How many measurements are chosen, and the bytes of what they would lose."""
    if choice.what == "spectra":
        lengths = func.length(_v.content) + func.coalesce(func.length(_v.dark), 0)
        size = select(lengths).where(_v.measurement == _m.id)
    else:
        size = select(func.sum(func.length(_o.body))).where(_o.measurement == _m.id)
    query = select(func.count(_m.id), func.sum(size.scalar_subquery()))
    ((count, total),) = store._rows(query.where(*choice.conditions()))
    return count, int(total or 0)


def last_receipt(store: Snapshot, span: Span) -> int:
    return store._scalar(select(func.max(_m.received_at)).where(*within(span))) or 0


def chosen(store: Snapshot, choice: Choice, after: Sequence[int], limit: int) -> list[Header]:
    """A page in time order, after the one with this time and id."""
    query = select(schema.measurements).where(*choice.conditions(), _m.time >= after[0])
    query = query.where(tuple_(_m.time, _m.id) > tuple(after))
    return store._headers(query.order_by(_m.time, _m.id).limit(limit))


def delete_spectra(
    store: Transaction, headers: Sequence[Header], digests: Mapping[int, str]
) -> None:
    _mark(store, "spectra", [(each, digests[each.id]) for each in headers])
    store._connection.execute(schema.measurement_values.delete().where(_v.measurement.in_(digests)))


def delete_results(store: Transaction, headers: Sequence[Header]) -> None:
    _mark(store, "results", [(each, True) for each in headers])
    for table in (schema.outputs, schema.revisions, schema.rescorings):
        own = table.c.measurement.in_([each.id for each in headers])
        store._connection.execute(table.delete().where(own))
    store.outdate(headers)


def delete_events(store: Transaction, last: int, limit: int) -> int:
    """Delete the oldest, up to an id. Returns how many."""
    e = schema.events.c
    ids = store._rows(select(e.id).where(e.id <= last).order_by(e.id).limit(limit))
    if ids:
        store._connection.execute(schema.events.delete().where(e.id <= ids[-1].id))
        store.save_states({PRUNED: ids[-1].id})
    return len(ids)


def _mark(store: Transaction, what: str, marks: Sequence[tuple[Header, Any]]) -> None:
    store.flush()
    rows = [
        {"target": h.id, "details": {**(h.details or {}), "deleted": {**h.deleted, what: mark}}}
        for h, mark in marks
    ]
    store._connection.execute(_MARK, rows)
