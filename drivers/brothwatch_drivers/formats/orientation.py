"""Whether a file's spectra are its rows or its columns.

The axis runs along the top row or down the first column. Numbered spectra make both look like
one, and a transposed reading would pass every later check, so a doubtful file is refused.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import numpy as np

from brothwatch_drivers.formats.labels import label_parts, names_an_axis
from brothwatch_drivers.formats.names import fold, listed, split_unit
from brothwatch_drivers.formats.numbers import is_missing, is_number
from brothwatch_drivers.formats.sheet import Row, Sheet
from brothwatch_models.errors import InputError

Orientation = Literal["rows", "columns"]

_TIME_NAME = re.compile(r"time|date|day|hour|elapsed|^(?:t|h|s|min|minutes?|seconds?|age)$")
_KEY_NAME = re.compile(r"^(?:id|sample|batch|run|name|index|no|nr|spectrum)(?![a-z])|[ _]id$")
_TOO_FEW_TO_TELL = 3
_FEWEST_POINTS_UNDER_A_KEY = 10


@dataclass(frozen=True)
class _Edge:
    """The numbers along one edge of the table, read roughly: enough to judge their shape."""

    count: int
    marked: bool = False  # They are pairs or carry a unit, which only an axis does.
    ordered: bool = False
    even: bool = False
    consecutive: bool = False
    numbering: bool = False  # 0, 1, 2, ... or 1, 2, 3, ..., perhaps with a few left out.

    @classmethod
    def of(cls, cells: Sequence[str]) -> "_Edge":
        parts = [found for found in map(label_parts, cells) if found]
        if len(parts) < 2:
            return cls(len(parts))
        if all(unit for _, unit in parts):
            return cls(len(parts), marked=True, ordered=True)
        points = np.array([_roughly(numbers[0]) for numbers, _ in parts])
        steps = np.diff(points) * (1 if points[-1] > points[0] else -1)
        usual = float(np.median(steps))
        whole = bool((points == points.round()).all())
        return cls(
            len(points),
            # One repeated point is a faulty axis, to be reported, not a reason to transpose.
            ordered=bool(np.mean(steps > 0) >= 0.9),
            even=bool(usual > 0 and (np.abs(steps - usual) <= usual).all()),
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
    corner = names[at]
    top = _Edge.of(names[at:])
    if top.marked:
        return "rows"
    if top.count >= 2 and not _first_cells_may_be_axis(sheet, header, at):
        return "rows"
    # Past this many rows the first column is the longer edge, and more would change nothing.
    below = (row for row in sheet.rows() if row.line > header.line)
    first = [row.cells[at] for row in islice(below, top.count + 1000) if len(row.cells) > at]
    if is_number(corner):
        return _without_corner(sheet, top, _Edge.of([corner, *first]), names[at:], first)
    side = _Edge.of(first)
    if side.marked or (names_an_axis(corner) and (side.ordered or top.count < 2)):
        return "columns" if side.count else None
    # Under `time`, the first column holds the times, unless they run along the top.
    timed = _TIME_NAME.search(fold(split_unit(corner)[0])) and ":" not in names[-1]
    if not side.ordered or timed:
        return "rows" if top.count >= 2 else None
    if top.count < 2:
        return "columns" if _is_axis_beside_names(corner, side) else None
    return _between_ordered_edges(sheet, top, side, names[at:], first)


def _first_cells_may_be_axis(sheet: Sheet, header: Row, at: int) -> bool:
    """A look at the head alone, which spares the usual file a second pass."""
    first = [r.cells[at] for r in sheet.head if r.line > header.line and len(r.cells) > at]
    side = _Edge.of(first)
    return len(first) < 20 or side.ordered


def _is_axis_beside_names(corner: str, side: _Edge) -> bool:
    """Tell `id, S1, S2` over an axis from `id, glucose, lactate` over sample numbers."""
    if not corner or _KEY_NAME.search(fold(corner)):
        return not side.numbering and side.count >= _FEWEST_POINTS_UNDER_A_KEY
    return side.even and side.count >= _FEWEST_POINTS_UNDER_A_KEY


def _without_corner(
    sheet: Sheet, top: _Edge, side: _Edge, names: Sequence[str], first: Sequence[str]
) -> Orientation:
    """The first cell is a number: an axis over unnamed spectra, or no header at all."""
    if not side.ordered or not all(is_number(n) or is_missing(n) for n in names):
        return "rows"
    if not top.ordered:
        return "columns"
    across = top.count > _TOO_FEW_TO_TELL and top.even
    down = side.count > _TOO_FEW_TO_TELL and side.even
    if across != down:
        return "rows" if across else "columns"
    if min(top.count, side.count) == 2 and top.count != side.count:
        return "rows" if side.count == 2 else "columns"
    raise _ambiguous(sheet, names, first)


def _between_ordered_edges(
    sheet: Sheet, top: _Edge, side: _Edge, names: Sequence[str], first: Sequence[str]
) -> Orientation:
    """The first cell is a word or blank, and numbers run both ways from it."""
    corner, *others = names
    if not top.ordered:
        return "columns" if _is_axis_beside_names(corner, side) else "rows"
    if any(name and not is_number(name) for name in others):
        return "rows"
    if top.numbering and not side.numbering:
        if side.count > top.count:
            return "columns"
    elif side.numbering and not top.numbering:
        return "rows"
    elif _KEY_NAME.search(fold(corner)) and top.count > side.count:
        if side.consecutive or not top.consecutive or side.count < _FEWEST_POINTS_UNDER_A_KEY:
            return "rows"
    elif side.consecutive and not top.consecutive and top.even:
        return "rows"
    raise _ambiguous(sheet, others, first)


def _ambiguous(sheet: Sheet, top: Sequence[str], first: Sequence[str]) -> InputError:
    return InputError(
        f"{sheet.source}: the spectra may be its rows or its columns, since the top row "
        f"({listed(top[:3])}, ...) and the first column ({listed(first[:3])}, ...) both look "
        "like an axis. For columns, head the first column `wavenumber`, `wavelength` or `pixel`. "
        "For rows, start with an `id` column of names such as S1, S2"
    )
