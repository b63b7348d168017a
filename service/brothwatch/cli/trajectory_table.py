"""A long table, cut into batches."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from unicodedata import normalize

import numpy as np

from brothwatch.cli.calibration_rows import named_rows
from brothwatch.cli.output import counted, remark
from brothwatch.engine.clock import SECONDS_IN
from brothwatch.transfer.keys import key_column, no_column, stated_time_unit
from brothwatch_drivers.formats import NoAxisError, Table, read_spectra, read_table
from brothwatch_drivers.formats.names import fold, listed, quoted, split_unit
from brothwatch_drivers.formats.numbers import is_missing, is_number
from brothwatch_drivers.formats.spectra import as_variables
from brothwatch_drivers.formats.times import DateOrder
from brothwatch_models.arrays import FloatArray, IntArray
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError
from brothwatch_models.trajectory import BatchData, Trajectory


@dataclass(frozen=True)
class Layout:
    """The options that say how to read a table, and which of its batches."""

    batch_column: str | None
    time_column: str | None
    time_unit: str | None
    start_column: str | None
    timezone: str | None
    batches: Sequence[str] | None
    exclude: Sequence[str] | None
    date_order: DateOrder | None = None


@dataclass(frozen=True)
class BatchTable:
    """`own_times` holds, for each batch and row, the table's number or its date in ISO 8601."""

    axis: Axis
    batches: list[BatchData]
    time_unit: str
    own_unit: str
    own_times: dict[str, list[float | str]]


def read_references(path: Path, layout: Layout, variables: Sequence[str] | None) -> BatchTable:
    """The spectra in a table; or else the variables named, or all that hold numbers."""
    if variables is None:
        try:
            spectra = read_spectra(path, date_order=layout.date_order)
        except NoAxisError:
            pass
        else:
            return cut(spectra.rows, spectra.axis, spectra.values, layout, None)
    table = read_table(path, date_order=layout.date_order)
    keys = [
        key_column(table, "batch", layout.batch_column),
        key_column(table, "time", layout.time_column),
    ]
    keys += [table.require(layout.start_column)] if layout.start_column else []
    if variables and (twice := [name for name in variables if table.require(name) in keys]):
        raise InputError(f"--variables: {quoted(twice[0])} is the batch or the time: leave it out")
    if variables and len({table.require(name) for name in variables}) < len(variables):
        raise InputError(f"--variables names one column twice, in {listed(variables)}: keep one")
    found = as_variables(table.without(filter(None, keys)), variables)
    if variables is None and found.rows.names:
        remark(f"Not inputs: {listed(found.rows.names)}.")
    # An instrument calls it `glucose`, and not `glucose (g/L)`.
    stems = [split_unit(name)[0] for name in found.axis.names]
    counts = Counter(map(fold, stems))
    units = {
        stem if counts[fold(stem)] == 1 else name: table.unit(name)
        for name, stem in zip(found.axis.names, stems, strict=True)
    }
    return cut(table, Axis.variables(units, units), found.values, layout, None)


def read_for(model: Trajectory, path: Path, layout: Layout) -> BatchTable:
    """The inputs of a model, with times in its unit. Spectra stay on their own axis."""
    if model.axis.kind == "variables":
        rows = read_table(path, date_order=layout.date_order)
        found = as_variables(rows, model.axis.names)
    else:
        found = read_spectra(path, date_order=layout.date_order)
        rows = found.rows
    if mismatch := model.mismatch(found.axis):
        raise InputError(
            f"the model cannot read {path}: {mismatch}. Give a table like the one it was fitted to"
        )
    return cut(rows, found.axis, found.values, layout, model.time_unit)


def batch_ids(table: Table, column: str) -> list[str]:
    """Each row's batch. Names that differ only in letter case or spaces are one."""
    ids = table.text(column)
    if "" in ids:
        raise InputError(
            f"{table.source}, {table.place(ids.index(''))} has no {quoted(column)}: name the "
            "batch in every row"
        )
    spelling: dict[str, str] = {}
    first = {
        name: spelling.setdefault(fold(normalize("NFKC", name)), name)
        for name in dict.fromkeys(ids)
    }
    return [first[name] for name in ids]


def cut(
    table: Table, axis: Axis, values: FloatArray, layout: Layout, model_unit: str | None
) -> BatchTable:
    """A table's `values`, a row each, by batch and in time order."""
    if (time_column := key_column(table, "time", layout.time_column)) is None:
        raise no_column(table, "time")
    clock = _Clock(table, time_column, layout, model_unit)
    if batch_column := key_column(table, "batch", layout.batch_column):
        ids = batch_ids(table, batch_column)
        if (fold(batch_column), fold(split_unit(time_column)[0])) != ("batch", "time"):
            remark(f"Batches are in {quoted(batch_column)}, and times in {quoted(time_column)}.")
    elif model_unit and clock.rises():
        ids = [Path(table.source).stem] * len(table)
    else:
        raise no_column(table, "batch")

    rows_of: dict[str, list[int]] = {}
    for row, name in enumerate(ids):
        rows_of.setdefault(name, []).append(row)
    batches, own_times = [], {}
    for name in chosen_batches(list(rows_of), layout):
        rows, times = clock.of_batch(np.array(rows_of[name]))
        unbroken = (np.diff(rows) == 1).all()
        batch = BatchData(name, times, values[rows[0] : rows[-1] + 1] if unbroken else values[rows])
        _refuse_repeats(table, batch, rows)
        batches.append(batch)
        own_times[name] = [clock.own[row] for row in rows]
    if len(batches) > 1 and (lone := [batch.id for batch in batches if len(batch.times) == 1]):
        remark(f"Only one row has the batch {listed(lone)}. Check its spelling.")
    return BatchTable(axis, batches, clock.unit, clock.own_unit, own_times)


def chosen_batches(ids: list[str], layout: Layout) -> list[str]:
    kept = ~named_rows("--exclude", layout.exclude or [], {"batch": ids})
    if layout.batches:
        kept &= named_rows("--batches", layout.batches, {"batch": ids})
    if not kept.any():
        raise InputError("--batches and --exclude leave no batch: name others")
    return [name for name, keep in zip(ids, kept, strict=True) if keep]


def _refuse_repeats(table: Table, batch: BatchData, rows: IntArray) -> None:
    """Two instruments may share a time. Many rows that contradict each other are two batches."""
    same = np.flatnonzero(np.diff(batch.times) == 0)
    clashes = same[(np.abs(batch.values[same] - batch.values[same + 1]) > 0).any(axis=1)]
    if len(clashes):
        found = (
            f"{table.source}: batch {quoted(batch.id)} has other values for the same time in "
            f"{counted(len(clashes), 'row')}, first on {table.place(rows[clashes[0]])} and "
            f"{table.place(rows[clashes[0] + 1])}"
        )
        if len(clashes) > max(2, len(rows) / 4):
            raise InputError(f"{found}: give each batch its own name, or the times more digits")
        remark(f"{found}. They are taken in that order.")


class _Clock:
    """A time column. Numbers are batch times as they stand; dates count from a batch's start."""

    def __init__(self, table: Table, column: str, layout: Layout, model_unit: str | None) -> None:
        self._table, self._column, self._start_column = table, column, layout.start_column
        self._starts: FloatArray | None = None
        self._timezone = layout.timezone
        self.own_unit = stated_time_unit(table, column, layout.time_unit) or model_unit or "h"
        self.unit = model_unit or self.own_unit
        cells = [cell for cell in table.text(column)[:1000] if not is_missing(cell)]
        self._dated = 2 * sum(map(is_number, cells)) < len(cells)
        if self.unit not in SECONDS_IN and self._dated:
            raise InputError(
                f"{quoted(column)} holds dates, but the time unit is sample: number the samples, "
                "or fit with --time-unit h"
            )
        self.own: list[float | str]
        if self._dated:
            self._times, written = self._dates(column)
            self.own = [time.isoformat() if time else "" for time in written]
            self._factor = 1 / SECONDS_IN[self.unit]
        else:
            self._times = table.numbers(column)
            self.own, self._factor = self._times.tolist(), self._conversion()
        if layout.start_column:
            start = table.require(layout.start_column)
            self._starts = self._dates(start)[0] if self._dated else table.numbers(start)

    def _conversion(self) -> float:
        if self.own_unit == self.unit:
            return 1.0
        if "sample" in (self.own_unit, self.unit):
            raise InputError(
                f"the table's time unit is {self.own_unit}, and the model's is {self.unit}: give "
                "times in the model's unit"
            )
        return SECONDS_IN[self.own_unit] / SECONDS_IN[self.unit]

    def _dates(self, column: str) -> tuple[FloatArray, list[datetime | None]]:
        written = self._table.written_times(column)
        if self._timezone is None and all(time is None or not time.tzinfo for time in written):
            remark(
                f"{quoted(column)} has no zone. If the clocks change in a batch, give --timezone."
            )
            self._timezone = "UTC"
        times = self._table.times(column, self._timezone)
        return np.array([time.timestamp() if time else np.nan for time in times]), written

    def rises(self) -> bool:
        return bool((np.diff(self._times) >= 0).all())

    def of_batch(self, rows: IntArray) -> tuple[IntArray, FloatArray]:
        """A batch's rows in time order, and their batch times."""
        table = self._table
        if (blank := ~np.isfinite(self._times[rows])).any():
            raise InputError(
                f"{table.source}, {table.place(rows[blank.argmax()])} has no "
                f"{quoted(self._column)}: give the time, or remove the row"
            )
        rows = rows[np.argsort(self._times[rows], kind="stable")]
        start = self._times[rows[0]] if self._dated else 0.0
        if self._starts is not None:
            starts = np.unique(self._starts[rows][np.isfinite(self._starts[rows])])
            if len(starts) != 1:
                raise InputError(
                    f"{table.source}: the batch on {table.place(rows[0])} has {len(starts)} values "
                    f"of {self._start_column}: give it one start"
                )
            start = starts[0]
        return rows, (self._times[rows] - start) * self._factor
