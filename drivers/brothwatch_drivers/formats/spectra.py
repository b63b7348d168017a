"""The measurements in a file, whichever its format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from brothwatch_drivers.formats.header import INDEX
from brothwatch_drivers.formats.names import listed
from brothwatch_drivers.formats.numbers import is_missing, is_number
from brothwatch_drivers.formats.orientation import Orientation
from brothwatch_drivers.formats.table import Table
from brothwatch_models.arrays import FloatArray
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError

KEY_COLUMNS = ("id", "batch", "time")
SETTINGS = ("probe", "exposure_s", "accumulations", "laser_nm", "gain")

Settings = Mapping[str, Any]


class NoAxisError(InputError):
    """A table has no axis of points or pairs. It may hold named variables."""


@dataclass(frozen=True, eq=False)
class Spectra:
    """The measurements in a file.

    Attributes
    ----------
    values : ndarray of shape (measurements, len(axis))
        NaN where a value is missing.
    rows : Table
        What describes each measurement (`id`, `batch`, `time`, references). It may have no columns.
    orientation : "rows" or "columns"
        How the measurements lay in the file.
    settings : sequence of mappings, one for each measurement
        Acquisition settings, under the names in `SETTINGS` where they apply. By default, the
        describing columns with those names.
    dark : ndarray shaped like `values`, or None
        Dark readings that have not been subtracted. A row of NaN is a measurement without one.
    format : str
        What kind of file it was, for people.
    complete : bool
        Whether the file itself shows that nothing is missing from its end.
    """

    axis: Axis
    values: FloatArray
    rows: Table
    orientation: Orientation = "rows"
    settings: Sequence[Settings] = ()
    dark: FloatArray | None = None
    format: str = "table"
    complete: bool = False

    def __post_init__(self) -> None:
        if not self.settings:
            object.__setattr__(self, "settings", _stated_settings(self.rows))

    def __len__(self) -> int:
        return len(self.values)

    def dark_of(self, row: int) -> FloatArray | None:
        """One measurement's dark reading, if it has one."""
        return None if self.dark is None or np.isnan(self.dark[row]).all() else self.dark[row]

    def piece(self, start: int, stop: int) -> "Spectra":
        """The measurements from `start` up to `stop`."""
        if start == 0 and stop >= len(self):
            return self
        return replace(
            self,
            values=self.values[start:stop],
            rows=self.rows.take(range(len(self))[start:stop]),
            settings=self.settings[start:stop],
            dark=None if self.dark is None else self.dark[start:stop],
        )


def _stated_settings(rows: Table) -> Sequence[Settings]:
    columns: dict[str, Sequence[str | float]] = {}
    for name in set(SETTINGS) & set(map(str.lower, rows.names)):
        texts = columns[name] = ["" if is_missing(text) else text for text in rows.text(name)]
        if name != "probe" and all(is_number(text) for text in texts if text):
            numbers = rows.numbers(name).tolist()
            columns[name] = [text and whole(n) for text, n in zip(texts, numbers, strict=True)]
    if not columns:
        return ({},) * len(rows)
    names = [name for name in SETTINGS if name in columns]
    return [{n: columns[n][i] for n in names if columns[n][i] != ""} for i in range(len(rows))]


def whole(number: float) -> float:
    """A whole number as an int, so that a count is not shown as 2.0."""
    return int(number) if number.is_integer() and abs(number) < 1e15 else number


def as_variables(table: Table, names: Sequence[str] | None = None) -> Spectra:
    """A table's columns as named variables: those given, or else all that hold numbers."""
    if names is None:
        keys = {INDEX, *map(table.find, KEY_COLUMNS)}
        names = [n for n in table.names if n not in keys and _is_mostly_numbers(table.text(n))]
    if not names:
        raise NoAxisError(
            f"{table.source} has no column of numbers among {listed(table.names)}: "
            "give a table of spectra or of named variables"
        )
    axis = Axis.variables(names, {name: table.unit(name) for name in names})
    values = np.column_stack([table.numbers(name) for name in names])
    return Spectra(axis, values, table.without(names))


def _is_mostly_numbers(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if not is_missing(cell)][:1000]
    return sum(map(is_number, filled)) > len(filled) / 2
