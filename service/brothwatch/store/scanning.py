"""Reading a span's results in bulk, as plain rows: what trends are made of."""

from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import Any

from sqlalchemy import Select, bindparam, func, select

from brothwatch.store import schema
from brothwatch.store.measured import current_output
from brothwatch.store.reading import Snapshot
from brothwatch.store.records import Span

_Query = Select[*tuple[Any, ...]]
FEW_MEASUREMENTS = 5000
_m = schema.measurements.c
_o = schema.outputs.c
_v = schema.measurement_values.c

# Subqueries, not joins: PostgreSQL would read a whole table for a join whose size it misjudges.
_bodies = select(func.aggregate_strings(_o.body, ",")).where(current_output(), _o.served)
_WHICH = (_m.time, _m.id, _m.reactor, _m.instrument, _m.axis)
_OUTPUTS = select(*_WHICH, _bodies.scalar_subquery())
_VALUES = select(
    *_WHICH,
    *(
        select(own).where(_v.measurement == _m.id).scalar_subquery()
        for own in (_v.dtype, _v.content)
    ),
    *(_m.quality, _m.details),
).where(_m.axis.in_(bindparam("axes", expanding=True)))


class Scan:
    """The measurements of a span with `after < id <= last`, in pieces and in no order.

    Each row begins with time, id, reactor, instrument and axis.
    """

    def __init__(self, store: Snapshot, span: Span, after: int, last: int) -> None:
        self._store = store
        self._few = last - after <= FEW_MEASUREMENTS or span == Span()
        given = {name: value for name, value in vars(span).items() if value is not None}
        self._bounds, self._parameters = tuple(given), given | {"after": after, "last": last}

    def outputs(self) -> Iterator[Sequence[Any]]:
        """Then the served outputs' JSON with commas between, if any."""
        return self._pieces(_OUTPUTS)

    def values(self, axes: Collection[str]) -> Iterator[Sequence[Any]]:
        """Then dtype, content, quality and details, of those on these axes."""
        return self._pieces(_VALUES, axes=list(axes))

    def _pieces(self, query: _Query, **more: Any) -> Iterator[Sequence[Any]]:
        statement = _narrowed(query, self._bounds, self._few)
        return self._store.pieces(statement, self._parameters | more, many=not self._few)


@lru_cache
def _narrowed(query: _Query, bounds: tuple[str, ...], few: bool) -> _Query:
    # A column within an expression keeps the planner off its index: the other is the better way.
    tests = {
        "reactor": (_m.reactor.concat("") if few else _m.reactor) == bindparam("reactor"),
        "instrument": (_m.instrument.concat("") if few else _m.instrument)
        == bindparam("instrument"),
        "start": _m.time >= bindparam("start"),
        "end": _m.time < bindparam("end"),
    }
    number = _m.id if few else _m.id + 0
    new = (number > bindparam("after"), number <= bindparam("last"))
    return query.where(*new, *(tests[name] for name in bounds))
