"""Tables of spectra, in rows or in columns."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from brothwatch_drivers.formats.files import FilePath, open_sheet
from brothwatch_drivers.formats.header import INDEX, column_names, wide_rows
from brothwatch_drivers.formats.labels import label_parts, names_an_axis, parse_axis, stated_unit
from brothwatch_drivers.formats.names import fold, listed, quoted
from brothwatch_drivers.formats.numbers import Notation, is_missing, is_number
from brothwatch_drivers.formats.orientation import Orientation, axis_column, find_orientation
from brothwatch_drivers.formats.sheet import Row, Sheet
from brothwatch_drivers.formats.table import Table, as_table, name_columns, read_table
from brothwatch_models.arrays import FloatArray
from brothwatch_models.axis import MAX_AXIS_LENGTH, Axis
from brothwatch_models.errors import InputError

KEY_COLUMNS = ("id", "batch", "time")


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
    """

    axis: Axis
    values: FloatArray
    rows: Table
    orientation: Orientation = "rows"

    def __len__(self) -> int:
        return len(self.values)


def read_spectra(path: FilePath) -> Spectra:
    """Read spectra on a line or on excitation-emission pairs from CSV, TSV or XLSX."""
    return _spectra(open_sheet(path))


def read_measurements(path: FilePath) -> Spectra:
    """Read spectra, or else, from a table with no axis, named variables."""
    sheet = open_sheet(path)
    try:
        return _spectra(sheet)
    except NoAxisError:
        return as_variables(as_table(sheet))


def _spectra(sheet: Sheet) -> Spectra:
    header = wide_rows(sheet)[0]
    names = [" ".join(cell.split()) for cell in header.cells]
    names[0] = names[0].removeprefix("#").strip()
    match find_orientation(sheet, header, names):
        case "rows":
            return _from_rows(sheet, header)
        case "columns":
            return _from_columns(sheet, Row(header.line, names))
    raise NoAxisError(
        f"{sheet.source} has no axis: line {header.line} has {listed([n for n in names if n], 4)}. "
        "Name the columns of a spectrum by number (400, 401, ...) or like ex340_em460, or put "
        "the axis in a first column named `wavenumber`, `wavelength` or `pixel`"
    )


def read_variables(path: FilePath, names: Sequence[str] | None = None) -> Spectra:
    """Read a table's columns as named variables: those given, or else all that hold numbers.

    The axis spells the variables as `names` does, whatever their letter case in the file.
    """
    return as_variables(read_table(path), names)


def as_variables(table: Table, names: Sequence[str] | None = None) -> Spectra:
    """As `read_variables`, for a table that is already read."""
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


def _from_rows(sheet: Sheet, header: Row) -> Spectra:
    names = column_names(sheet, header)
    labelled = [i for i, name in enumerate(names) if label_parts(name)]
    span = slice(labelled[0], labelled[-1] + 1)
    axis = parse_axis(
        sheet,
        names[span],
        lambda i: f"{sheet.source}, line {header.line}, column {span.start + i + 1}",
    )
    describing: dict[int, list[str]] = {
        i: [] for i in (*range(span.start), *range(span.stop, len(names)))
    }
    notation = Notation(lambda: (row.cells[span] for row in sheet.below(header)), sheet.habits)
    values = array("d")
    lines: list[int] = []

    def place(i: int) -> str:
        return f"{sheet.source}, line {lines[-1]}, column {quoted(names[span.start + i])}"

    for line, cells in sheet.below(header):
        lines.append(line)
        if span.start and names[0] and cells[: span.start] == header.cells[: span.start]:
            raise InputError(
                f"{sheet.source}, line {line} is a second header, with another axis than line "
                f"{header.line}: keep one axis in a file"
            )
        values.frombytes(notation.parse(cells[span], place).tobytes())
        for i, column in describing.items():
            column.append(cells[i])
    kept = name_columns(sheet, header, names, lines, describing)
    columns = {name: describing[i] for i, name in kept.items()}
    rows = Table(
        sheet.source, columns, lines, separator=sheet.separator, examples=notation.examples()
    )
    return Spectra(axis, np.frombuffer(values).reshape(len(lines), len(axis)), rows)


def _from_columns(sheet: Sheet, header: Row) -> Spectra:
    at = axis_column(sheet, header)
    # With no header, the first row sets no width: its last values may be missing.
    unnamed = label_parts(header.cells[at])
    widest = [r for r in sheet.head if r.line >= header.line] if unnamed else [header]
    width = 1 + max((i for row in widest for i, c in enumerate(row.cells) if c.strip()), default=0)
    span = slice(at + 1, max(width, at + 2))
    if unnamed and sheet.separator and len(header.cells) < width:
        raise InputError(
            f"{sheet.source}, line {header.line} has {len(header.cells)} cells, and later lines "
            f"have {width}: give every line the same number"
        )
    header = Row(header.line, (header.cells + [""] * span.stop)[: span.stop])
    notation = Notation(
        lambda: (cells[span] for _, cells in _all_rows(sheet, header) if label_parts(cells[at])),
        sheet.habits,
    )
    values = array("d")
    points: list[Row] = []
    describing: list[Row] = []

    def place(i: int) -> str:
        return f"{sheet.source}, line {points[-1].line}, column {span.start + i + 1}"

    for line, cells in _all_rows(sheet, header):
        if not label_parts(cells[at]):
            describing.append(Row(line, cells[at:]))
            continue
        if points and describing and describing[-1].line > points[-1].line:
            raise InputError(
                f"{sheet.source}, line {describing[-1].line}: {quoted(describing[-1].cells[0])} "
                "stands among the axis points but is not one: correct it or remove the line"
            )
        if len(points) == MAX_AXIS_LENGTH:
            raise InputError(f"{sheet.source} has over {MAX_AXIS_LENGTH:,} axis points: crop it")
        points.append(Row(line, [cells[at]]))
        values.frombytes(notation.parse(cells[span], place).tobytes())
    if not points:
        raise InputError(
            f"{sheet.source} has no axis points under {quoted(header.cells[at])} on line "
            f"{header.line}: put a number at the start of each row"
        )
    # Notes may speak of wavelengths too, so the name nearest above the points is the axis's.
    above = (row for row in reversed(describing) if row.line < points[0].line)
    heading = next((row for row in above if names_an_axis(row.cells[0])), None)
    axis = parse_axis(
        sheet,
        [row.cells[0] for row in points],
        lambda i: f"{sheet.source}, line {points[i].line}",
        stated_unit(heading.cells[0]) if heading else None,
    )
    rows = Table(
        sheet.source,
        _describing_columns(sheet, describing, heading),
        range(span.start + 1, span.stop + 1),
        separator=sheet.separator,
        examples=notation.examples(),
        transposed=True,
    )
    matrix = np.ascontiguousarray(np.frombuffer(values).reshape(len(axis), -1).T)
    return Spectra(axis, matrix, rows, "columns")


def _all_rows(sheet: Sheet, header: Row) -> Iterator[Row]:
    return chain([header], sheet.below(header))


def _describing_columns(
    sheet: Sheet, rows: Sequence[Row], heading: Row | None
) -> dict[str, list[str]]:
    """The rows round the axis, by their first cell. The one that heads the axis holds the ids."""
    has_id = any(fold(row.cells[0]) == "id" for row in rows)
    columns: dict[str, list[str]] = {}
    for line, (name, *cells) in rows:
        name = " ".join(name.split())
        if second_axis := next(filter(names_an_axis, cells), None) if names_an_axis(name) else None:
            raise InputError(
                f"{sheet.source}, line {line}: {quoted(name)} and {quoted(second_axis)} both name "
                "an axis: keep one, in the first column"
            )
        if not has_id and (line == heading.line if heading else not name):
            name, has_id = "id", True
        if not name or fold(name) in map(fold, columns):
            raise InputError(
                f"{sheet.source}, line {line} starts with {quoted(name)}, which is neither an "
                "axis point nor a new name: correct it or remove the line"
            )
        columns[name] = cells
    return columns
