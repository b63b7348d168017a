"""Inserting many rows at a small cost for each: this is most of what the writer asks of SQL."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import orjson
from sqlalchemy import Connection, Table

from brothwatch.store import schema

_ROWS_A_STATEMENT = 32
_REPLACING = (schema.states, schema.alarms)


def insert(connection: Connection, table: Table, rows: Sequence[Sequence[Any]]) -> None:
    """Add rows that hold a table's columns in order. A state or alarm replaces its old row."""
    width, json_columns = _layout(table)
    sqlite = connection.dialect.name == "sqlite"
    # psycopg sends many rows in one go by itself. SQLite's driver would trade Python's lock with
    # the event loop for each, so it gets them in one statement.
    size = _ROWS_A_STATEMENT if sqlite else max(len(rows), 1)
    for first in range(0, len(rows), size):
        cells = list(chain.from_iterable(rows[first : first + size]))
        for column in json_columns:
            cells[column::width] = [
                None if each is None else orjson.dumps(each).decode()
                for each in cells[column::width]
            ]
        if sqlite:
            connection.exec_driver_sql(_statement(table, "?", len(cells) // width), tuple(cells))
        else:
            each_row = [tuple(cells[at : at + width]) for at in range(0, len(cells), width)]
            connection.exec_driver_sql(_statement(table, "%s", 1), each_row)


@lru_cache
def _layout(table: Table) -> tuple[int, list[int]]:
    kinds = [column.type for column in table.columns]
    return len(kinds), [at for at, kind in enumerate(kinds) if isinstance(kind, schema.Json)]


@lru_cache(maxsize=512)
def _statement(table: Table, placeholder: str, count: int) -> str:
    names = ", ".join(f'"{column.name}"' for column in table.columns)
    row = f"({', '.join([placeholder] * len(table.columns))})"
    statement = f"INSERT INTO {table.name} ({names}) VALUES {', '.join([row] * count)}"
    if table not in _REPLACING:
        return statement
    key = ", ".join(column.name for column in table.primary_key)
    rest = ", ".join(
        f'"{c.name}" = excluded."{c.name}"' for c in table.columns if not c.primary_key
    )
    return f"{statement} ON CONFLICT ({key}) DO UPDATE SET {rest}"
