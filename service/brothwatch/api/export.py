"""Results as CSV."""

import csv
import io
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Any, NamedTuple

from brothwatch.engine.engine import Engine
from brothwatch.engine.results import Result, read_results
from brothwatch.store import Snapshot
from brothwatch.store.records import Span
from brothwatch_drivers.formats.spreadsheet import safe_cell

_PAGE = 1000
_KEYS = ("id", "time", "reactor", "instrument", "batch")
_FIELDS = {
    "predictions": ("value", "low", "high", "quality", "t2", "q", "unit", "reasons", "model"),
    "variables": ("value", "quality", "unit"),
}


class _Group(NamedTuple):
    """The columns of one prediction or named variable."""

    part: str
    name: str
    title: str


async def results_csv(engine: Engine, span: Span) -> AsyncIterator[str]:
    """The results stored when this is called, read a page at a time."""
    groups, last = await engine.read_much(
        lambda s: (_groups(engine, s, span), s.last_id("measurements"))
    )
    position: tuple[int, int] | None = None

    def next_page(store: Snapshot) -> str | None:
        nonlocal position
        headers = store.headers(span, position, _PAGE)
        if not headers:
            return None
        position = (headers[-1].time, headers[-1].id)
        results = read_results(store, engine.library, [each for each in headers if each.id <= last])
        return _lines(_row(result, groups) for result in results)

    async def chunks() -> AsyncIterator[str]:
        titles = [
            group.title if field == "value" else f"{group.title}_{field}"
            for group in groups
            for field in _FIELDS[group.part]
        ]
        yield _lines([[*_KEYS, *map(safe_cell, titles)]])
        while (chunk := await engine.read(next_page)) is not None:
            yield chunk

    return chunks()


def _groups(engine: Engine, store: Snapshot, span: Span) -> list[_Group]:
    calibrations = [each for each in store.deployments_serving(span) if each.kind == "calibration"]
    predicted = dict.fromkeys(name for each in calibrations for name in each.names.values())
    axes = [engine.library.axis(store, digest) for digest in store.axes_in(span)]
    measured = dict.fromkeys(name for axis in axes for name in axis.names)
    return [
        _Group("predictions", name, f"{name}_predicted" if name in _KEYS else name)
        for name in predicted
    ] + [
        _Group("variables", name, f"{name}_measured" if name in (*predicted, *_KEYS) else name)
        for name in measured
    ]


def _row(result: Result, groups: Sequence[_Group]) -> list[Any]:
    cells = [result[key] for key in _KEYS]
    for group in groups:
        served = result[group.part].get(group.name, {})
        cells.extend(served.get(field) for field in _FIELDS[group.part])
    return [cell if type(cell) is float else _text(cell) for cell in cells]


def _text(cell: Any) -> Any:
    if isinstance(cell, list):
        cell = "; ".join(cell)
    return safe_cell(cell) if isinstance(cell, str) else cell


def _lines(rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()
