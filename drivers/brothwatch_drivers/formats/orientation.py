"""Whether a file's spectra are its rows or its columns.

The axis runs along the top row or down the first column. Numbered spectra make both look like
one, and a transposed reading would pass every later check, so a doubtful file is refused.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import Literal

import numpy as np

from brothwatch_drivers.formats.labels import label_parts, names_an_axis
from brothwatch_drivers.formats.names import fold, listed, split_unit
from brothwatch_drivers.formats.numbers import is_missing, is_number
from brothwatch_drivers.formats.sheet import Row, Sheet
from brothwatch_models.errors import InputError

Orientation = Literal["rows", "columns"]

TIME_NAME = re.compile(r"time|date|day|hour|elapsed|^(?:t|h|s|min|minutes?|seconds?|age)$")
KEY_NAME = re.compile(r"^(?:id|sample|batch|run|name|index|no|nr|spectrum)(?![a-z])|[ _]id$")
_TOO_FEW_TO_TELL = 3
# Lengths by which an edge counts as an axis: hardly below the first, surely above the second.
_SHORT_AXIS = 10
_LONG_AXIS = 100
_FEWEST_PIXELS = 256


@dataclass(frozen=True)
class Edge:
    """The numbers along one edge of the table, read roughly: enough to judge their shape."""

    count: int
    marked: bool = False  # They are pairs or carry a unit, which only an axis does.
    ordered: bool = False
    even: bool = False
    consecutive: bool = False
    optical: bool = False  # Evenly spaced, and where a fluorometer excites or detects.
    wavelengths: bool = False  # Optical, and too far apart to be sample numbers.
    least: float = 0
    most: float = 0
    numbering: bool = False  # 0, 1, 2, ... or 1, 2, 3, ..., perhaps with a few left out.

    @classmethod
    def of(cls, cells: Sequence[str]) -> "Edge":
        parts = [found for found in map(label_parts, cells) if found]
        if len(parts) < 2:
            return cls(len(parts))
        if all(unit for _, unit in parts):
            return cls(len(parts), marked=True, ordered=True)
        points = np.array([_roughly(numbers[0]) for numbers, _ in parts])
        steps = np.diff(points) * (1 if points[-1] > points[0] else -1)
        usual = float(np.median(steps))
        even = bool(usual > 0 and (np.abs(steps - usual) <= usual).all())
        whole = bool((points == points.round()).all())
        optical = bool(even and 190 <= points.min() < points.max() <= 1100)
        return cls(
            len(points),
            # One repeated point is a faulty axis, to be reported, not a reason to transpose.
            ordered=bool(np.mean(steps > 0) >= 0.9),
            even=even,
            least=points.min(),
            most=points.max(),
            optical=optical,
            wavelengths=optical and usual > 1,
            consecutive=whole and usual == 1,
            numbering=whole and usual == 1 and 0 <= points.min() <= 1,
        )


def _roughly(number: str) -> float:
    whole, mark, fraction = number.replace(",", ".").rpartition(".")
    digits = re.sub(r"[^\deE+-]", "", whole.replace("\u2212", "-")) + mark
    text = digits + re.sub(r"[^\deE+-]", "", fraction.replace("\u2212", "-"))
    return min(max(float(text), -1e100), 1e100)


def axis_column(sheet: Sheet, header: Row) -> int:
    """Where the axis would be if spectra were columns: first, but for margins and an index."""
    rows = [row.cells for row in sheet.head if row.line >= header.line]
    first = min(next(i for i, cell in enumerate(cells) if cell.strip()) for cells in rows)
    corner = header.cells[first : first + 2]
    indexed = len(corner) == 2 and not corner[0].strip() and names_an_axis(corner[1])
    return first + 1 if indexed else first


def find_orientation(sheet: Sheet, header: Row, names: Sequence[str]) -> Orientation | None:
    """How the spectra lie; None if neither edge is an axis. `names` are the header's cells."""
    at = axis_column(sheet, header)
    corner, top = names[at], Edge.of(names[at:])
    if top.marked:
        return "rows"
    first = _first_column(sheet.head, header, at)
    side = Edge.of(first)
    if is_number(corner):
        return _without_corner(sheet, top, Edge.of([corner, *first]), names[at:], first)
    notes = takewhile(lambda cell: not label_parts(cell), first)
    # A column named `wavelength` that never changes tells of the laser, and is no axis.
    named = any(map(names_an_axis, [corner, *(notes if side.count else ())]))
    if side.marked or (named and (side.ordered or top.numbering or top.count < 2)):
        if top.wavelengths and side.wavelengths and top.count >= _SHORT_AXIS:
            raise InputError(
                f"{sheet.source} has wavelengths along both edges, like an excitation-emission "
                "matrix: give it as one row, with columns named like ex340_em460. If its columns "
                "are spectra, give them names such as S1, S2"
            )
        return "columns"
    # Under `time`, the first column holds the times, unless they run along the top.
    timed = TIME_NAME.search(fold(split_unit(corner)[0])) and ":" not in names[-1]
    if not side.ordered or timed or (side.numbering and not top.numbering):
        return "rows" if top.count >= 2 else None
    # Only now can the column's length matter, and only as far as the top row's.
    first = _first_column(islice(sheet.rows(), top.count + 1000), header, at)
    side = Edge.of(first)
    if top.count >= 2 and top.ordered:
        return _between_ordered_edges(sheet, top, side, names[at:], first)
    if _is_axis_beside_names(corner, side):
        return "columns"
    return "rows" if top.count >= 2 else None


def _first_column(rows: Iterable[Row], header: Row, at: int) -> list[str]:
    return [row.cells[at] for row in rows if row.line > header.line and len(row.cells) > at]


def _is_axis_beside_names(corner: str, side: Edge) -> bool:
    """Tell `id, S1, S2` over an axis from `batch, glucose, lactate` over batch numbers."""
    if side.numbering or side.count < _SHORT_AXIS:
        return False
    if fold(corner) in ("", "id", "sample", "name"):
        return True
    is_key = KEY_NAME.search(fold(corner))
    return not side.consecutive or (side.count >= _LONG_AXIS and not is_key)


def _without_corner(
    sheet: Sheet, top: Edge, side: Edge, names: Sequence[str], first: Sequence[str]
) -> Orientation | None:
    """The first cell is a number: an axis over unnamed spectra, or no header at all."""
    if sheet.one_column and not (top.count == 2 and side.ordered and side.even):
        return None
    if top.count < 2:
        return "columns" if side.ordered and len(names) > 1 else None
    if not side.ordered:
        return "rows"
    across = top.ordered and top.count > _TOO_FEW_TO_TELL and top.even
    down = side.count > _TOO_FEW_TO_TELL and side.even
    if across != down:
        return "rows" if across else "columns"
    if not top.ordered:
        return "columns"
    if not all(is_number(name) or is_missing(name) for name in names):
        return "rows"
    if min(top.count, side.count) == 2 and top.count != side.count:
        return "rows" if side.count == 2 else "columns"
    raise _ambiguous(sheet, names, first)


def _between_ordered_edges(
    sheet: Sheet, top: Edge, side: Edge, names: Sequence[str], first: Sequence[str]
) -> Orientation:
    """The first cell is a word or blank, and rising or falling numbers run both ways from it."""
    corner, *others = names
    is_key = KEY_NAME.search(fold(corner))
    if any(name and not is_number(name) for name in others):
        return "rows"
    if side.count < _SHORT_AXIS and (top.count >= _SHORT_AXIS or is_key):
        return "rows"
    if top.numbering and not side.numbering:
        if max(top.count + 1, _SHORT_AXIS) <= side.count and top.count < _FEWEST_PIXELS:
            return "columns"
        if is_key and top.count >= max(_FEWEST_PIXELS, side.count) and not side.even:
            return "rows"
    elif (
        is_key
        and side.consecutive
        and not top.consecutive
        and top.even
        and top.count >= _SHORT_AXIS
    ):
        return "rows"
    elif top.count >= _LONG_AXIS:
        keyed_axis = is_key and not top.numbering and (top.even or not side.even)
        if top.count > side.count or keyed_axis:
            return "rows"
    raise _ambiguous(sheet, others, first)


def _ambiguous(sheet: Sheet, top: Sequence[str], first: Sequence[str]) -> InputError:
    return InputError(
        f"{sheet.source}: the spectra may be its rows or its columns, since the top row "
        f"({listed(top[:3])}, ...) and the first column ({listed(first[:3])}, ...) both look "
        "like an axis. For columns, head the first column `wavenumber`, `wavelength` or `pixel`. "
        "For rows, start with an `id` column of names such as S1, S2"
    )
