"""Numbers as they are written: decimal points and commas, and thousands marks."""

import math
import re
import struct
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
_PLAIN_BYTES = b"0123456789.eE+-, "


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


class Habits:
    """How a whole table writes numbers. Its `cells` are read only when a block is in doubt.

    `separator` is that of the file; None for a workbook. `quoted` gives the rows that have quotes.
    """

    def __init__(self, cells: Cells, separator: str | None, quoted: Cells | None = None) -> None:
        self._cells, self._separator, self._quoted = cells, separator, quoted or cells

    @cached_property
    def commas_only_separate(self) -> bool:
        """Whether no cell of a comma-separated table holds a comma, which is quick to see."""
        return self._separator == "," and not any("," in "".join(row) for row in self._quoted())

    @cached_property
    def decimal(self) -> str | None:
        """The one decimal mark that the table shows, or else the one usual with its separator."""
        if self._separator in (",", None):
            return "," if self._shows(",") and not self._shows(".") else "."
        if shown := [mark for mark in ".," if self._shows(mark)]:
            return shown[0] if len(shown) == 1 else None
        return "," if self._separator == ";" else "."

    @cached_property
    def thousands(self) -> set[str]:
        """The marks that numbers such as `1,234.5` show to set thousands apart."""
        proofs = ((cell, _proven_mark(cell)) for cells in self._cells() for cell in cells)
        return {_OTHER[mark] for cell, mark in proofs if mark and _OTHER[mark] in cell}

    def _shows(self, mark: str) -> bool:
        marked = (cells for cells in self._cells() if mark in "".join(cells))
        return any(_proven_mark(cell) == mark for cells in marked for cell in cells)


class Notation:
    """How one block of cells writes numbers: a column, an axis, or all values of the spectra.

    `1,234` and `1.234` each have two readings. The block's other numbers settle which, then the
    rest of the table, then the custom of the separator. Failing that, the cell is refused.

    `block` gives rows of cells. It is called only when a number has a mark.
    """

    def __init__(self, block: Cells, habits: Habits) -> None:
        self._block, self._habits = block, habits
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

    def parse_joined(self, text: str, separator: str, count: int) -> bytes | None:
        """`count` cells that are not yet split, as float64, if all are plain JSON numbers.

        orjson rounds exactly, and fast. Anything else gives None, and is for `parse`.
        """
        for mark in ".,":
            if mark != separator and mark in text and mark != self._decimal:
                return None
        plain = text.encode(errors="replace")
        if separator != ",":
            plain = plain.replace(b",", b".").replace(separator.encode(), b",")
        if plain.translate(None, _PLAIN_BYTES):
            return None
        try:
            return struct.pack(f"{count}d", *orjson.loads(b"[%b]" % plain))
        except (orjson.JSONDecodeError, struct.error):
            return None

    def _parse_plain(self, cells: Sequence[str]) -> FloatArray | None:
        present = [cell for cell in cells if cell] if "" in cells else cells
        text = ";".join(present)
        if text.count(";") >= len(present):
            return None
        if (packed := self.parse_joined(text, ";", len(present))) is None:
            return None
        values = np.full(len(cells), np.nan)
        filled = slice(None) if present is cells else np.fromiter(map(bool, cells), bool)
        values[filled] = np.frombuffer(packed)
        return values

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
        if not mark or not (proven or mark in cell or _OTHER[mark] in self._habits.thousands):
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
        # Where every number has three decimals, the search for a proof reads the whole block.
        opening = next(iter(self._block()), ())
        if not any(map(_proven_mark, opening)) and self._habits.commas_only_separate:
            return "."
        self._met_a_mark = True
        if self._proof:
            return _proven_mark(self._proof)
        return self._habits.decimal
