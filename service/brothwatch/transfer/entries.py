"""Tables of samples and of notes."""

from collections.abc import Iterator
from typing import Any

import orjson

from brothwatch.transfer.batch_tables import durations, optional_numbers, truths
from brothwatch.transfer.cells import NOTE_COLUMNS, optional_text
from brothwatch.transfer.history import Entries, History
from brothwatch.transfer.readings import readings_json
from brothwatch.transfer.timing import column_for, rows_of
from brothwatch_drivers.formats import Table
from brothwatch_drivers.formats.names import fold, listed, quoted
from brothwatch_drivers.formats.samples.columns import readings_by_row
from brothwatch_models.errors import InputError


def add_samples(history: History, table: Table) -> None:
    """A column for each value, or the columns `name`, `value` and `unit`."""
    rows = rows_of(history, table)
    readings, used = readings_by_row(table, _keys(history, table))
    _remark_others(history, table, used)
    history.samples.append(Entries(rows, [readings_json(e) if e else {} for e in readings]))


def add_notes(history: History, table: Table) -> None:
    rows = rows_of(history, table)
    kinds = optional_text(table, "kind")
    if not table.find("kind") and (table.find("amount") or table.find("temperature")):
        raise InputError(
            f"{table.source} has no column 'kind': add one that says feed, temperature_shift, "
            "inoculation or text"
        )
    headed = {n: table.unit(n) if table.find(n) else None for n in ("amount", "temperature")}
    columns: dict[str, list[Any]] = {
        "kind": [fold(kind or "text").replace(" ", "_") for kind in kinds],
        "planned": [bool(each) for each in truths(table, "planned")],
        "text": optional_text(table, "text"),
        "amount": optional_numbers(table, "amount"),
        "unit": optional_text(table, "unit"),
        "temperature": optional_numbers(table, "temperature"),
        "composition": list(_compositions(table)),
        "lasts": durations(table),
    }
    bodies = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    for body in bodies:
        for name, unit in headed.items():
            if body[name] is not None:
                body["unit"] = body["unit"] or unit
    lasting = [name for name in table.names if fold(name).startswith("duration")]
    _remark_others(history, table, [*NOTE_COLUMNS, *lasting[:1]])
    history.notes.append(Entries(rows, bodies))


def _keys(history: History, table: Table) -> list[str | None]:
    return [column_for(history, table, role) for role in ("batch", "time")]


def _compositions(table: Table) -> Iterator[Any]:
    for row, text in enumerate(optional_text(table, "composition")):
        try:
            yield orjson.loads(text or "{}")
        except orjson.JSONDecodeError:
            raise InputError(
                f"{table.source}, {table.place(row)}: {quoted(text or '')} is no composition: "
                'write it like {"glucose": {"value": 400, "unit": "g/L"}}'
            ) from None


def _remark_others(history: History, table: Table, used: list[str]) -> None:
    known = {*_keys(history, table), *map(table.find, used)}
    if others := [name for name in table.names if name not in known]:
        history.remarks.append(f"{table.source}: left out the columns {listed(others)}.")
