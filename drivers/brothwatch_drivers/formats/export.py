"""What the readers of instruments' own files share."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from brothwatch_drivers.formats.content import Content
from brothwatch_drivers.formats.delimited import delimited_sheet
from brothwatch_drivers.formats.names import quoted
from brothwatch_drivers.formats.numbers import Notation, is_number
from brothwatch_drivers.formats.sheet import Row, Sheet
from brothwatch_drivers.formats.spectra import Settings, whole
from brothwatch_drivers.formats.table import Table
from brothwatch_models.arrays import FloatArray
from brothwatch_models.axis import MAX_AXIS_LENGTH, Axis
from brothwatch_models.errors import InputError

EXPORT_AGAIN = "export it again"

_MAX_BYTES = 50_000_000
_LEADING_NUMBER = re.compile(r"\s*([+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?)(?!\S)", re.ASCII)
_DECIMALS = re.compile(r"[.,](\d*)")


def export_rows(content: Content) -> tuple[Sheet, list[Row]]:
    """A text export's rows, without empty cells at their ends.

    Its keys and numbers are ASCII. Free text, in whatever code page the PC had, is not used.
    """
    held = content.whole()
    if len(held) > _MAX_BYTES:
        raise InputError(
            f"{content.source} is larger than {_MAX_BYTES // 10**6} MB: export fewer spectra"
        )
    sheet = delimited_sheet(Content.of(content.source, held), errors="replace")
    rows = []
    for line, cells in sheet.rows():
        end = max(i for i, cell in enumerate(cells) if cell.strip()) + 1
        rows.append(Row(line, [cell.strip() for cell in cells[:end]]))
    if not held.endswith((b"\n", b"\r")) and _ends_short(rows):
        raise cut_short(content.source, f"ends in {quoted(rows[-1].cells[-1])}")
    return sheet, rows


def _ends_short(rows: Sequence[Row]) -> bool:
    """Whether the last number has fewer decimals than each of those above it."""
    data = list(takewhile(lambda row: is_number(row.cells[0]), reversed(rows[-12:])))
    found = (_DECIMALS.search(row.cells[-1]) for row in data)
    decimals = [len(match[1]) if match else 0 for match in found]
    return len(decimals) > 1 and decimals[0] < min(decimals[1:])


def cut_short(source: str, evidence: str) -> InputError:
    """The error for a file whose end is missing."""
    return InputError(f"{source} {evidence}: it is cut short or damaged, so {EXPORT_AGAIN}")


def block(sheet: Sheet, rows: Sequence[Row], width: int) -> FloatArray:
    """Rows of numbers as an array of shape (rows, width)."""
    if not rows:
        raise cut_short(sheet.source, "has no values")
    if len(rows) > MAX_AXIS_LENGTH:
        raise InputError(f"{sheet.source} has over {MAX_AXIS_LENGTH:,} axis points: crop it")
    for line, cells in rows:
        if len(cells) != width:
            raise cut_short(sheet.source, f"has {len(cells)} cells on line {line}, not {width}")
    flat = [cell for row in rows for cell in row.cells]
    values = Notation(lambda: [flat], sheet.habits).parse(
        flat, lambda i: f"{sheet.source}, line {rows[i // width].line}, column {i % width + 1}"
    )
    return values.reshape(len(rows), width)


def line_axis(source: str, points: ArrayLike, unit: str | None) -> Axis:
    """A file's axis, or an error that names the file."""
    try:
        return Axis.line(points, unit)
    except InputError as error:
        raise InputError(f"{source} has an axis that cannot be used: {error}") from None


def counts_pixels(points: FloatArray) -> bool:
    """Whether points are 0, 1, 2, ... or 1, 2, 3, ..."""
    return points[0] in (0, 1) and bool(np.array_equal(points, points[0] + np.arange(len(points))))


def number_in(text: str | None, divisor: float = 1) -> float | None:
    """The number at the start of a header's value, which has either mark and no thousands."""
    match = _LEADING_NUMBER.match(text or "")
    number = float(match[1].replace(",", ".")) / divisor if match else math.nan
    return whole(number) if math.isfinite(number) else None


def known(**settings: str | float | None) -> Settings:
    """The settings that a file states."""
    return {name: value for name, value in settings.items() if value not in (None, "")}


def file_ids(source: str, count: int, before: int = 0) -> list[str]:
    """The file's name without its extension, numbered from 1 if it holds several measurements."""
    # A name that is not valid Unicode could be neither printed nor stored.
    stem = Path(source).stem.encode(errors="replace").decode()
    if count == 1 and not before:
        return [stem]
    return [f"{stem}-{before + i + 1}" for i in range(count)]


def described(source: str, count: int, columns: Mapping[str, Sequence[str]]) -> Table:
    """The describing columns: ids, and those of `columns` that hold something."""
    filled = {name: cells for name, cells in columns.items() if any(cells)}
    numbering = range(1, count + 1)
    return Table(
        source, {"id": file_ids(source, count), **filled}, numbering, words=("spectrum", "its")
    )
