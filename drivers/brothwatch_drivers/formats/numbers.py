"""Numbers as they are written: decimal points and commas, and thousands marks."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np
import orjson

from brothwatch_drivers.formats.names import quoted
from brothwatch_models.arrays import FloatArray
from brothwatch_models.errors import InputError

Cells = Callable[[], Iterable[Sequence[str]]]

_OTHER = {".": ",", ",": "."}
_MARK_NAMES = {".": "point", ",": "comma"}
_MISSING = frozenset({"", "nan", "na"})
_SPACES = " \u00a0\u202f\u2009'\u2019"
_WITHOUT_SPACES = str.maketrans("\u2212", "-", _SPACES)
_SIGN = "[+\\-\u2212]?"
_WRITTEN_WITH = {
    mark: re.compile(
        rf"{_SIGN}(?:(?:\d+(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE]{_SIGN}\d+)?"
        rf"|[1-9]\d{{0,2}}([{other}{_SPACES}])\d{{3}}(?:\1\d{{3}})*(?:[{mark}]\d+)?)",
    ).fullmatch
    for mark, other in _OTHER.items()
}
_PLAIN_BYTES = b"0123456789.eE+-; "


def is_number(cell: str) -> bool:
    """Whether a cell is a number with either decimal mark."""
    cell = cell.strip()
    return bool(_WRITTEN_WITH["."](cell) or _WRITTEN_WITH[","](cell))


def is_missing(cell: str) -> bool:
    """Whether a cell is blank, or holds what NumPy and R write for a blank."""
    return cell.strip().lower() in _MISSING


def _proven_mark(cell: str) -> str | None:
    """The decimal mark of a number that can be read one way only: `1,5`, but not `1,234`."""
    if "." not in cell and "," not in cell:
        return None
    cell = cell.strip()
    point, comma = _WRITTEN_WITH["."](cell), _WRITTEN_WITH[","](cell)
    return None if bool(point) == bool(comma) else "." if point else ","


class Notation:
    """How one block of cells writes numbers: a column, an axis, or all values of the spectra.

    `1,234` and `1.234` each have two readings. The block's other numbers settle which, then the
    rest of the table, then the custom of the separator. Failing that, the cell is refused.

    Parameters
    ----------
    block, table : callables that give rows of cells
        Called only when a number has a mark, and read only as far as needed.
    separator : str or None
        Of the file; None for a workbook.
    """

    def __init__(self, block: Cells, table: Cells, separator: str | None) -> None:
        self._block, self._table, self._separator = block, table, separator
        self._met_a_mark = False

    def parse(self, cells: Sequence[str], place: Callable[[int], str]) -> FloatArray:
        """The nearest float to each cell, NaN for a missing one. `place(i)` names cell i."""
        if (values := self._parse_plain(cells)) is not None:
            return values
        values = np.empty(len(cells))
        for i, cell in enumerate(cells):
            try:
                values[i] = self._parse_cell(cell.strip())
            except InputError as error:
                raise InputError(f"{place(i)}: {quoted(cell.strip())} {error}") from None
        return values

    def examples(self) -> list[str]:
        """A number of the block that shows its decimal mark, if it has met one."""
        return [self._proof] if self._met_a_mark and self._proof else []

    def _parse_plain(self, cells: Sequence[str]) -> FloatArray | None:
        """All cells in one call, where they are JSON numbers: orjson rounds exactly, and fast."""
        text = ";".join(cells)
        for mark in ".,":
            if mark in text and mark != self._decimal:
                return None
        plain = text.encode(errors="replace").replace(b",", b".")
        if plain.translate(None, _PLAIN_BYTES):
            return None
        plain = b";%b;" % plain
        if b";;" in plain:
            plain = plain.replace(b";;", b";null;").replace(b";;", b";null;")
        try:
            numbers = orjson.loads(b"[%b]" % plain[1:-1].replace(b";", b","))
        except orjson.JSONDecodeError:
            return None
        return np.array(numbers, dtype=np.float64) if len(numbers) == len(cells) else None

    def _parse_cell(self, cell: str) -> float:
        if is_missing(cell):
            return math.nan
        if not is_number(cell):
            raise InputError("is not a number: correct it, or leave the cell empty")
        if "." in cell or "," in cell:
            cell = self._with_point(cell)
        value = float(cell.translate(_WITHOUT_SPACES))
        if math.isinf(value):
            raise InputError("is too large a number: correct it, or leave the cell empty")
        return value

    def _with_point(self, cell: str) -> str:
        mark, proven = self._decimal, _proven_mark(cell)
        if mark and proven and proven != mark:
            raise InputError(
                f"stands among numbers with a decimal {_MARK_NAMES[mark]}: "
                "use one decimal mark throughout"
            )
        if not mark or not (proven or mark in cell or self._has_thousands_marks):
            whole = cell.replace(".", "").replace(",", "")
            raise InputError(
                f"may be a decimal fraction or {whole}: save the file as .xlsx, or as "
                "comma-separated text with decimal points and no thousands marks"
            )
        return cell.replace(_OTHER[mark], "").replace(mark, ".")

    @cached_property
    def _proof(self) -> str | None:
        return next((cell for cells in self._block() for cell in cells if _proven_mark(cell)), None)

    @cached_property
    def _decimal(self) -> str | None:
        self._met_a_mark = True
        if self._proof:
            return _proven_mark(self._proof)
        if self._separator in (",", None) and not self._in_table(","):
            return "."
        in_table = [mark for mark in ".," if self._in_table(mark)]
        if len(in_table) == 1:
            return in_table[0]
        if self._separator in (",", None):
            return "."
        return None if in_table else "," if self._separator == ";" else "."

    def _in_table(self, mark: str) -> bool:
        return any(
            _proven_mark(cell) == mark
            for cells in self._table()
            if mark in "".join(cells)
            for cell in cells
        )

    @cached_property
    def _has_thousands_marks(self) -> bool:
        """Whether a number such as `1,234.5` shows that the table sets thousands apart."""
        mark = self._decimal or "."
        return any(
            _OTHER[mark] in cell and _proven_mark(cell) == mark
            for cells in self._table()
            for cell in cells
        )
