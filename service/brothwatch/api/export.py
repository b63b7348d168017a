"""Results as CSV."""

import csv
import io
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Any, NamedTuple, get_args

from brothwatch.engine import deleted
from brothwatch.engine.engine import Engine
from brothwatch.engine.kinds import no_output
from brothwatch.engine.results import Result, read_results
from brothwatch.engine.values import values_in
from brothwatch.store import Snapshot
from brothwatch.store.records import Part, Span
from brothwatch_drivers.formats.spreadsheet import safe_cell

_PAGE = 1000
_KEYS = ("id", "time", "reactor", "instrument", "batch")
# The last column, where retention has been at work.
_DELETED = "deleted_by_retention"
_FIELDS: dict[Part, tuple[str, ...]] = {
    "predictions": ("value", "low", "high", "quality", "t2", "q", "unit", "reasons", "model"),
    "variables": ("value", "quality", "unit"),
    "trajectory": ("value", "low", "high", "quality"),
    "outcome": ("value", "low", "high", "quality", "unit"),
}
_FIELDS |= {
    part: ("value", "low", "high", "quality", "unit", "reasons", "model")
    for part in get_args(Part)
    if part not in _FIELDS
}


class _Group(NamedTuple):
    """The columns of one value."""

    part: Part
    name: str
    title: str

    @property
    def columns(self) -> list[str]:
        return [self.title if f == "value" else f"{self.title}_{f}" for f in _FIELDS[self.part]]


async def results_csv(engine: Engine, span: Span) -> AsyncIterator[str]:
    """The results stored when this is called, read a page at a time."""
    groups, last, lost = await engine.read_much(
        lambda s: (_groups(engine, s, span), s.last_id("measurements"), deleted.within(s, span))
    )
    position: tuple[int, int] | None = None

    def next_page(store: Snapshot) -> str | None:
        nonlocal position
        headers = store.headers(span, position, _PAGE)
        if not headers:
            return None
        position = (headers[-1].time, headers[-1].id)
        results = read_results(store, engine.library, [each for each in headers if each.id <= last])
        return csv_lines(_row(result, groups, bool(lost)) for result in results)

    async def chunks() -> AsyncIterator[str]:
        titles = [column for group in groups for column in group.columns]
        yield csv_lines([[*_KEYS, *map(safe_cell, titles), *[_DELETED] * bool(lost)]])
        while (chunk := await engine.read(next_page)) is not None:
            yield chunk

    return chunks()


def _groups(engine: Engine, store: Snapshot, span: Span) -> list[_Group]:
    names: dict[Part, dict[str, Any]] = {part: {} for part in _FIELDS}
    for deployment in store.deployments_serving(span):
        blank = no_output(deployment, deployment.names, [])
        for part in _FIELDS.keys() & blank.keys():
            names[part] |= values_in(blank, part)
    for digest in store.axes_in(span):
        names["variables"] |= dict.fromkeys(engine.library.axis(store, digest).names)

    groups, taken = [], {*_KEYS, _DELETED}
    for part, own in names.items():
        for name in own:
            group = _Group(part, name, name)
            while not taken.isdisjoint(group.columns):
                group = group._replace(title=f"{part}_{group.title}")
            taken.update(group.columns)
            groups.append(group)
    return groups


def _row(result: Result, groups: Sequence[_Group], marked: bool) -> list[Any]:
    cells, parts = [result[key] for key in _KEYS], {p: values_in(result, p) for p in _FIELDS}
    for group in groups:
        served = parts[group.part].get(group.name, {})
        cells.extend(served.get(field) for field in _FIELDS[group.part])
    if marked:
        cells.append(result["measurement"].get("deleted"))
    return [cell if type(cell) is float else _text(cell) for cell in cells]


def _text(cell: Any) -> Any:
    if isinstance(cell, list):
        cell = "; ".join(cell)
    return safe_cell(cell) if isinstance(cell, str) else cell


def csv_lines(rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()
