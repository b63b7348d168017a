"""Reading from a table to which batch, and when, each row belongs."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from brothwatch.engine.clock import DAY, SECOND, SECONDS_IN, to_micros
from brothwatch.transfer.history import History, Rows
from brothwatch.transfer.keys import key_column, no_column, stated_time_unit
from brothwatch_drivers.formats import Table
from brothwatch_drivers.formats.names import quoted
from brothwatch_drivers.formats.numbers import is_missing, is_number
from brothwatch_models.arrays import IntArray
from brothwatch_models.errors import InputError

# Beyond it, a number is rather a spreadsheet's date or a count of seconds since 1970.
_LONGEST_BATCH = 3 * 365 * DAY


def key_table(
    source: str,
    columns: Mapping[str, Sequence[str]],
    place: Callable[[int], str],
) -> Table:
    """The batch and time columns of a file that is too large to hold."""

    class Keys(Table):
        def place(self, row: int) -> str:
            return place(row)

    return Keys(source, columns, range(len(next(iter(columns.values())))))


def column_for(history: History, table: Table, role: str) -> str | None:
    """The `batch` or the `time` column: one that an option names, or one with a usual name."""
    wishes = history.wishes
    for name in wishes.batch_columns if role == "batch" else wishes.time_columns:
        if found := table.find(name):
            history.columns_met.add(name)
            return found
    return key_column(table, role, None)


def dates(history: History, table: Table, column: str) -> list[int | None]:
    table.date_order = history.wishes.date_order
    times = table.times(column, history.wishes.timezone)
    return [None if time is None else to_micros(time) for time in times]


def rows_of(history: History, table: Table, unnamed: str = "", counts: bool = False) -> Rows:
    """`unnamed` is the batch where no column gives one. With `counts`, --interval applies."""
    only = history.wishes.only
    if column := column_for(history, table, "batch"):
        names = table.text(column)
    else:
        names = [unnamed or (only[0] if len(only) == 1 else "")] * len(table)
    ids = {name: name and history.batch_id(name) for name in dict.fromkeys(names)}
    listed: dict[str, list[int]] = {}
    for row, name in enumerate(names):
        listed.setdefault(ids[name], []).append(row)
    groups: dict[str, IntArray] = {name: np.array(rows) for name, rows in listed.items()}

    times, dated = _times(history, table, groups, history.wishes.interval if counts else None)
    if not dated and column is None and "" in groups:
        raise InputError(f"{no_column(table, 'batch')}. If it holds one batch, give --batch ID")
    return Rows(table.source, table.place, groups, times, dated)


def _times(
    history: History, table: Table, groups: dict[str, IntArray], interval: float | None
) -> tuple[IntArray, bool]:
    column = column_for(history, table, "time")
    if column is None:
        if interval is None:
            raise no_column(table, "time")
        times = np.zeros(len(table), np.int64)
        for rows in groups.values():
            times[rows] = np.round(np.arange(len(rows)) * interval * SECOND)
        history.remarks.append(f"{table.source}: rows are taken in order, {interval:g} s apart.")
        return times, False

    texts = table.text(column)
    if (blank := next((row for row, t in enumerate(texts) if is_missing(t)), None)) is not None:
        raise InputError(
            f"{table.source}, {table.place(blank)} has no {quoted(column)}: give the time, or "
            "remove the row"
        )
    if 2 * sum(map(is_number, texts[:1000])) <= len(texts[:1000]):
        return np.array(dates(history, table, column), np.int64), True

    elapsed = table.numbers(column)
    step = _seconds_in(history, table, column, interval) * SECOND
    if (far := np.abs(elapsed) > _LONGEST_BATCH / step).any():
        row = int(far.argmax())
        raise InputError(
            f"{table.source}, {table.place(row)}: {quoted(texts[row])} is years from the batch's "
            "start: check the time unit, or write dates like 2026-03-02T09:15:00Z"
        )
    return np.round(elapsed * step).astype(np.int64), False


def _seconds_in(history: History, table: Table, column: str, interval: float | None) -> float:
    given = history.wishes.time_unit
    stated = stated_time_unit(table, column, None)
    unit = None if stated == "sample" else stated_time_unit(table, column, given)
    if unit is None and interval is not None:
        history.remarks.append(f"{table.source}: {quoted(column)} counts steps of {interval:g} s.")
        return interval
    if unit is None:
        raise InputError(
            f"{table.source}: {quoted(column)} holds numbers such as "
            f"{quoted(table.text(column)[-1])} in no unit of time: give --time-unit s, min, h or "
            "d. Where they count measurements, give --interval SECONDS"
        )
    return SECONDS_IN[unit]
