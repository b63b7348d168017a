"""A culture's tables as runs: counts, assays, volumes and feeds, and what each feed holds."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

import numpy as np

from brothwatch.cli.output import remark
from brothwatch.cli.trajectory_table import Layout, batch_ids, chosen_batches
from brothwatch.engine.clock import SECONDS_IN
from brothwatch.transfer.keys import key_column, no_column, stated_time_unit
from brothwatch_drivers.formats import Table
from brothwatch_drivers.formats.names import fold, listed, quoted, split_unit
from brothwatch_drivers.formats.numbers import is_missing, is_number
from brothwatch_drivers.formats.samples.columns import plain, readings_of
from brothwatch_models.arrays import FloatArray
from brothwatch_models.errors import InputError
from brothwatch_models.process.nutrients import Feed, Run, names
from brothwatch_models.samples import UnitError

MEDIUM = "medium"

Solutions = dict[str, dict[str, float]]


@dataclass(frozen=True)
class Columns:
    """`named` gives columns by analyte. `unit` is that of concentrations which state none."""

    named: Mapping[str, str]
    ignored: Sequence[str]
    unit: str | None


@dataclass
class _Batch:
    id: str
    # Sets, so that a row which is there twice does not draw its sample twice.
    values: dict[str, set[tuple[float, float]]] = field(default_factory=lambda: defaultdict(set))
    tables: dict[str, Table] = field(default_factory=dict)
    feeds: dict[tuple[str, float], Feed] = field(default_factory=dict)


def check_named(tables: Sequence[Table], columns: Columns) -> None:
    """Refuse an option that names a column which no table has."""
    for given in (*columns.named.values(), *columns.ignored):
        if not any(table.find(given) for table in tables):
            tables[0].require(given)


def read_solutions(tables: Sequence[Table], columns: Columns) -> Solutions:
    """By plain name. Rows of one name are repeats, and are averaged."""
    found: dict[str, dict[str, list[float]]] = {}
    for table in tables:
        key = next(filter(None, map(table.find, ("solution", "name", "feed"))), None)
        if key is None:
            raise InputError(
                f"{table.source} has no column 'solution' among {listed(table.names)}: add it, to "
                "name the medium and each feed"
            )
        rows = [found.setdefault(plain(each), defaultdict(list)) for each in batch_ids(table, key)]
        analytes = _analytes(table, columns)
        taken = [key, *analytes.values(), *_found(table, columns.ignored)]
        unread = {_split(table, each)[0]: each for each in table.names if each not in taken}
        if missed := names.overlooked([*analytes, *unread]):
            raise InputError(
                f"{table.source}: is {quoted(unread[missed[0]])} {missed[1]}? If so, name the "
                f"column {missed[1]!r}, and give a salt in mM. Otherwise name it in --ignore"
            )
        if unread:
            remark(f"{table.source}: not read: {listed(list(unread.values()), 40)}.")
        for name, column in analytes.items():
            for own, value in zip(rows, _numbers(table, column, name, columns.unit), strict=True):
                if value < 0:
                    raise InputError(f"{table.source}: {quoted(column)} is below zero: mend it")
                if name in names.SOLUTES and not math.isnan(value):
                    own[name].append(value)
    return {key: {name: fmean(each) for name, each in own.items()} for key, own in found.items()}


def read_runs(
    tables: Sequence[Table], solutions: Solutions, layout: Layout, columns: Columns
) -> list[Run]:
    """Join tables by batch, which takes each analyte from the first that has it.

    A column that is named after a solution is a feed.
    """
    ids = [_ids(table, layout, alone=len(tables) == 1) for table in tables]
    batches: dict[str, _Batch] = {}
    for table, own, hours in zip(tables, ids, _hours(tables, ids, layout), strict=True):
        rows = [batches.setdefault(fold(each), _Batch(each)) for each in own]
        analytes = _analytes(table, columns)
        for name, column in analytes.items():
            numbers = _numbers(table, column, name, columns.unit)
            for batch, time, value in zip(rows, hours.tolist(), numbers, strict=True):
                # Two methods disagree, and a step from one to the other would pass for a rate.
                if not math.isnan(value) and batch.tables.setdefault(name, table) is table:
                    batch.values[name].add((time, value))
        feeds = _feeds(table, solutions, [*analytes.values(), *_found(table, columns.ignored)])
        for column, solution in feeds.items():
            _add_feeds(table, column, solution, solutions[solution], rows, hours)
        remark(f"{table.source}: read {listed([*analytes, *feeds], 40)}.")
    chosen = chosen_batches([each.id for each in batches.values()], layout)
    return [Run.of(b.id, b.values, b.feeds.values()) for b in batches.values() if b.id in chosen]


def _add_feeds(
    table: Table,
    column: str,
    solution: str,
    composition: Mapping[str, float],
    rows: Sequence[_Batch],
    hours: FloatArray,
) -> None:
    for row, volume in enumerate(_numbers(table, column, "volume", None)):
        if volume < 0:
            raise InputError(f"{table.source}, {table.place(row)}: {quoted(column)} is below zero")
        feed = Feed(float(hours[row]), volume, composition)
        if volume > 0 and rows[row].feeds.setdefault((solution, feed.time), feed) != feed:
            raise InputError(
                f"{table.source}, {table.place(row)} gives a second volume of {quoted(column)} "
                "for its time: keep one, or give each its own time"
            )


def _split(table: Table, column: str) -> tuple[str, str | None]:
    unit = table.unit(column)
    return (split_unit(column)[0], unit) if unit else names.split_suffix(column)


def _found(table: Table, given: Sequence[str]) -> list[str]:
    return list(filter(None, map(table.find, given)))


def _analytes(table: Table, columns: Columns) -> dict[str, str]:
    """The column of each analyte."""
    named = {}
    for given, wished in columns.named.items():
        if (name := names.analyte(given)) is None:
            raise InputError(f"--column names {quoted(given)}: use {listed(list(names.UNITS), 30)}")
        if column := table.find(wished):
            named[name] = column
    found: dict[str, str] = {}
    taken = [*named.values(), *_found(table, columns.ignored)]
    for column in (each for each in table.names if each not in taken):
        stem, unit = _split(table, column)
        name = names.analyte(stem)
        if plain(stem) == "sample" and names.is_volume(unit):
            name = "sample_volume"
        # `product` may be what a batch makes, in words.
        if plain(stem) == "product" and not unit:
            continue
        if name and name not in named and found.setdefault(name, column) != column:
            raise InputError(
                f"{table.source}: {listed([found[name], column])} are both {name}: choose with "
                f"--column {name}=COLUMN"
            )
    return found | named


def _feeds(table: Table, solutions: Solutions, used: Sequence[str]) -> dict[str, str]:
    """Each feed column's solution. A feed that went unnoticed would make every rate wrong."""
    feeds = {}
    for column in (each for each in table.names if each not in used):
        stem, unit = _split(table, column)
        if plain(stem) in solutions:
            feeds[column] = plain(stem)
        elif names.is_volume(unit) or "feed" in plain(stem).split():
            raise InputError(
                f"{table.source}: what is {quoted(column)}? If it is a feed, add the solution "
                f"{quoted(stem)} to --solutions. If it is the broth's, give --column "
                "volume=COLUMN or sample_volume=COLUMN. Otherwise name it in --ignore"
            )
    return feeds


def _numbers(table: Table, column: str, name: str, unit: str | None) -> list[float]:
    stated = _split(table, column)[1]
    if name in names.SOLUTES and name != "titer":
        stated = stated or unit
    try:
        return [
            names.number_of(name, each._replace(unit=each.unit or stated)) if each else math.nan
            for each in readings_of(table, column)
        ]
    except UnitError as error:
        how = "" if stated else f", as in `{column} (...)`, or for concentrations with --unit"
        raise InputError(f"{table.source}, column {quoted(column)}: {error}{how}") from None


def _ids(table: Table, layout: Layout, *, alone: bool) -> list[str]:
    if column := key_column(table, "batch", layout.batch_column) or table.find("run"):
        return batch_ids(table, column)
    if not alone:
        raise no_column(table, "batch")
    return [Path(table.source).stem] * len(table)


def _hours(tables: Sequence[Table], ids: Sequence[list[str]], layout: Layout) -> list[FloatArray]:
    """Dates count from a batch's first. A `day` alone takes the time that another table gives."""
    read = [_times(table, layout) for table in tables]
    starts: dict[str, float] = {}
    for own, (times, dated) in zip(ids, read, strict=True):
        for batch, time in zip(own, times, strict=True) if dated and times is not None else ():
            starts[fold(batch)] = min(time, starts.get(fold(batch), time))
    hours: dict[int, FloatArray] = {}
    of_day: dict[tuple[str, float], float] = {}
    for index, (table, own, (times, dated)) in enumerate(zip(tables, ids, read, strict=True)):
        if times is None:
            continue
        hours[index] = (times - [starts[fold(b)] for b in own]) / 3600 if dated else times
        if table.find("day"):
            for batch, day, time in zip(own, table.numbers("day"), hours[index], strict=True):
                of_day[fold(batch), day] = min(time, of_day.get((fold(batch), day), time))
    for index, (table, own) in enumerate(zip(tables, ids, strict=True)):
        if index not in hours:
            days = zip(own, _complete(table, "day", table.numbers("day")), strict=True)
            hours[index] = np.array([of_day.get((fold(b), day), 24 * day) for b, day in days])
    return [hours[index] for index in range(len(tables))]


def _times(table: Table, layout: Layout) -> tuple[FloatArray | None, bool]:
    """Hours, or the seconds of dates; None where there is only a `day`."""
    given = layout.time_column
    by_day = table.find("day") and given and not table.find(given)
    if by_day or (column := key_column(table, "time", given)) is None:
        if not table.find("day"):
            raise no_column(table, "time")
        return None, False
    cells = [cell for cell in table.text(column) if not is_missing(cell)]
    if 2 * sum(map(is_number, cells)) < len(cells):
        times = table.times(column, layout.timezone)
        return _complete(
            table, column, np.array([t.timestamp() if t else np.nan for t in times])
        ), True
    if (unit := stated_time_unit(table, column, layout.time_unit) or "h") not in SECONDS_IN:
        raise InputError(f"{quoted(column)} counts samples, and rates need time: give hours")
    return _complete(table, column, table.numbers(column) * (SECONDS_IN[unit] / 3600)), False


def _complete(table: Table, column: str, times: FloatArray) -> FloatArray:
    if (blank := ~np.isfinite(times)).any():
        raise InputError(
            f"{table.source}, {table.place(int(blank.argmax()))} has no {quoted(column)}: give the "
            "time, or remove the row"
        )
    return times
