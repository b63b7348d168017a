"""Queries for a page of a table that grows for years, each led to the index that suits it."""

from collections.abc import Iterator, Mapping
from typing import Any

from sqlalchemy import ColumnElement, Integer, Select, Table, case, func, literal_column, select

from brothwatch.store import schema

_ZERO, _ONE = (literal_column(each, Integer) for each in "01")
_a = schema.audit.c
# Those of the alarms' indexed columns that narrow most come first.
_OF_ALARMS = ("batch", "reactor", "kind", "state")


def key_of(table: Table) -> ColumnElement[Any]:
    return next(iter(table.primary_key))


def unindexed(condition: ColumnElement[bool]) -> ColumnElement[bool]:
    """A condition that no index serves, and that PostgreSQL expects nearly every row to meet.

    SQLite keeps no statistics, and would take any index that fits. PostgreSQL, expecting few rows,
    would sort all of them to find a page.
    """
    return case((condition, _ONE), else_=_ZERO) != _ZERO


def page(table: Table, after: Any, limit: int | None, newest_first: bool) -> Select[Any]:
    key = key_of(table)
    query = select(table).order_by(key.desc() if newest_first else key).limit(limit)
    return query if after is None else query.where(key < after if newest_first else key > after)


def matching(table: Table, equal: Mapping[str, Any]) -> Iterator[ColumnElement[bool]]:
    """None matches anything, and a list any of its items."""
    wanted = {n: v if type(v) is list else [v] for n, v in equal.items() if v is not None}
    passed_over = []
    if table is schema.alarms:
        # Nearly all alarms are `normal`, so any other state narrows most of all.
        order = _OF_ALARMS[::-1] if "normal" not in wanted.get("state", ["normal"]) else _OF_ALARMS
        passed_over = [name for name in order if name in wanted][1:]
    for name, values in wanted.items():
        condition = table.c[name].in_(values)
        yield unindexed(condition) if name in passed_over else condition


def of_changes(
    who: str | None, subject: str | None, start: int | None, end: int | None, is_first_page: bool
) -> Iterator[ColumnElement[bool]]:
    """A `subject` with no key stands for its whole table."""
    has_key = subject is not None and "/" in subject
    if subject is not None:
        in_table = _a.subject.startswith(f"{subject}/", autoescape=True)
        yield _a.subject == subject if has_key else (_a.subject == subject) | in_table
    if who is not None:
        yield unindexed(_a.who == who) if has_key else _a.who == who
    if start is not None or end is not None:
        times = (start or 0, 2**62 if end is None else end - 1)
        yield unindexed(_a.at.between(*times))
        if is_first_page and not has_key:
            # Clocks step back, so the order of the ids does not give that of the times.
            own = schema.audit.alias().c
            ends = (
                select(f(own.id + 0)).where(own.at.between(*times)) for f in (func.min, func.max)
            )
            low, high = (each.scalar_subquery() for each in ends)
            yield _a.id.between(low, high)
