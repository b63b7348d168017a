"""Tables of spectra, in rows or in columns."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from brothwatch_drivers.formats.header import INDEX, column_names, wide_rows
from brothwatch_drivers.formats.labels import label_parts, names_an_axis, parse_axis, stated_unit
from brothwatch_drivers.formats.long import long_spectra
from brothwatch_drivers.formats.matrix import bare_matrix
from brothwatch_drivers.formats.names import fold, listed, quoted
from brothwatch_drivers.formats.numbers import Notation
from brothwatch_drivers.formats.orientation import axis_column, find_orientation
from brothwatch_drivers.formats.sheet import Line, Row, Sheet, is_summary
from brothwatch_drivers.formats.spectra import NoAxisError, Spectra
from brothwatch_drivers.formats.table import Table, name_columns
from brothwatch_models.axis import MAX_AXIS_LENGTH
from brothwatch_models.errors import InputError


def sheet_spectra(sheet: Sheet, rows_at_once: int | None) -> Iterator[Spectra]:
    """The spectra in a sheet of any layout. Only those in rows come in pieces."""
    header = wide_rows(sheet)[0]
    names = [" ".join(cell.split()) for cell in header.cells]
    names[0] = names[0].removeprefix("#").strip()
    if found := long_spectra(sheet, names) or bare_matrix(sheet, header):
        return iter([found])
    match find_orientation(sheet, header, names):
        case "rows":
            return _from_rows(sheet, header, rows_at_once)
        case "columns":
            limited = sheet if sheet.limited else replace(sheet, limited=True)
            return iter([_from_columns(limited, Row(header.line, names))])
    raise NoAxisError(
        f"{sheet.source} has no axis: line {header.line} has {listed([n for n in names if n], 4)}. "
        "Name the columns of a spectrum by number (400, 401, ...) or like ex340_em460, or put "
        "the axis in a first column named `wavenumber`, `wavelength` or `pixel`"
    )


def _from_rows(sheet: Sheet, header: Row, rows_at_once: int | None) -> Iterator[Spectra]:
    names = column_names(sheet, header)
    labelled = [i for i, name in enumerate(names) if label_parts(name)]
    span = slice(labelled[0], labelled[-1] + 1)
    axis = parse_axis(
        sheet,
        names[span],
        lambda i: f"{sheet.source}, line {header.line}, column {span.start + i + 1}",
    )
    others = (*range(span.start), *range(span.stop, len(names)))
    notation = Notation(lambda: (row.cells[span] for row in sheet.below(header)), sheet.habits)
    parsed = _parsed_rows(sheet, header, names, span, notation)
    done = 0
    while True:
        values = bytearray()
        lines: list[int] = []
        describing: dict[int, list[str]] = {i: [] for i in others}
        for (line, cells), numbers in islice(parsed, rows_at_once):
            lines.append(line)
            values += numbers
            for column, cell in zip(describing.values(), cells, strict=True):
                column.append(cell)
        if done and not lines:
            return
        kept = name_columns(sheet, header, names, lines, describing)
        rows = Table(
            sheet.source,
            {name: describing[i] for i, name in kept.items()},
            lines,
            separator=sheet.separator,
            examples=notation.examples(),
            rows_before=done,
        )
        yield Spectra(axis, np.frombuffer(values).reshape(len(lines), len(axis)), rows)
        done += len(lines)


def _parsed_rows(
    sheet: Sheet, header: Row, names: Sequence[str], span: slice, notation: Notation
) -> Iterator[tuple[Row, bytes]]:
    """Each row's describing cells, and its values as float64."""

    def unsplit(line: Line, separator: str) -> tuple[Row, bytes] | None:
        """An ordinary row, without making a string of each number. That takes half the time."""
        *before, rest = line.text.split(separator, span.start)
        numbers, *after = rest.rsplit(separator, len(names) - span.stop)
        first = before[0] if before else numbers.partition(separator)[0]
        fits = len(before) + len(after) == len(names) - count
        if not fits or (first and first == header.cells[0]) or is_summary(first):
            return None
        if before == header.cells[: span.start] and before:
            return None
        packed = notation.parse_joined(numbers, separator, count)
        return (Row(line.line, before + after), packed) if packed else None

    def place(i: int) -> str:
        return f"{sheet.source}, line {raw.line}, column {quoted(names[span.start + i])}"

    count, cell_count = span.stop - span.start, 0
    for raw in sheet.split():
        if raw.line <= header.line:
            continue
        if isinstance(raw, Line) and sheet.separator and (found := unsplit(raw, sheet.separator)):
            yield found
        elif row := sheet.under(header, sheet.as_row(raw)):
            before = row.cells[: span.start]
            if span.start and names[0] and before == header.cells[: span.start]:
                raise InputError(
                    f"{sheet.source}, line {row.line} is a second header, with another axis than "
                    f"line {header.line}: keep one axis in a file"
                )
            numbers = notation.parse(row.cells[span], place).tobytes()
            yield Row(row.line, before + row.cells[span.stop :]), numbers
        else:
            continue
        cell_count += len(names)
        sheet.check_size(raw.line, len(names), cell_count)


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
        words=("column", "row"),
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
        if not name and [cell.strip() for cell in cells] == list(map(str, range(len(cells)))):
            name = INDEX  # As pandas numbers spectra without ids; joined on, it would be one off.
        elif not has_id and (line == heading.line if heading else not name):
            name, has_id = "id", True
        if not name or fold(name) in map(fold, columns):
            raise InputError(
                f"{sheet.source}, line {line} starts with {quoted(name)}, which is neither an "
                "axis point nor a new name: correct it or remove the line"
            )
        columns[name] = cells
    return columns
