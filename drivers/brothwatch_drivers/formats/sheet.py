"""Cells of text, whichever kind of file they came from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from brothwatch_drivers.formats.names import quoted
from brothwatch_drivers.formats.numbers import Habits
from brothwatch_models.errors import InputError

MAX_ROWS = 2_000_000
MAX_COLUMNS = 101_000
MAX_CELLS = 100_000_000

_SUMMARIES = frozenset({"total", "totals", "grand total", "sum", "mean", "average"})
_HEAD_ROWS = 400
_HEAD_CELLS = 200_000


class Row(NamedTuple):
    """The cells of one row, and the line of the file on which it starts."""

    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        """How many cells hold something."""
        return sum(1 for cell in self.cells if cell.strip())


class Line(NamedTuple):
    """A row of text without quotes, not yet split into cells."""

    line: int
    text: str


@dataclass(frozen=True)
class Sheet:
    """A file's rows. They are split afresh on each pass, so a large file is never held as cells.

    Attributes
    ----------
    source : str
        The file's name, for messages.
    separator : str or None
        None for a workbook.
    one_column : Sheet or None
        The file left unsplit, where its lines may also be single numbers with decimal commas.
    limited : bool
        Whether `MAX_CELLS` applies.
    """

    source: str
    separator: str | None
    split: Callable[[], Iterator[Row | Line]]
    one_column: "Sheet | None" = None
    limited: bool = True

    def rows(self) -> Iterator[Row]:
        """Every row that holds something, apart from `# comments`."""
        cell_count = 0
        for row in map(self.as_row, self.split()):
            cell_count += len(row.cells)
            self.check_size(row.line, len(row.cells), cell_count)
            if _holds_something(row):
                yield row

    def as_row(self, row: Row | Line) -> Row:
        """What `split` gave, as cells."""
        return row if isinstance(row, Row) else Row(row.line, row.text.split(self.separator))

    def check_size(self, line: int, width: int, cell_count: int) -> None:
        """Refuse a sheet that has passed a limit by this line."""
        if width > MAX_COLUMNS or (self.limited and cell_count > MAX_CELLS):
            raise InputError(
                f"{self.source}, line {line}: a table may have {MAX_COLUMNS:,} columns "
                f"and {MAX_CELLS:,} cells at most: split the file"
            )

    @cached_property
    def habits(self) -> Habits:
        """How the sheet writes numbers."""
        return Habits(
            lambda: (row.cells for row in self.rows()),
            self.separator,
            lambda: (row.cells for row in self.split() if isinstance(row, Row)),
        )

    @cached_property
    def head(self) -> list[Row]:
        """The first rows: enough to find the header under any title."""
        head: list[Row] = []
        cell_count = 0
        for row in self.rows():
            head.append(row)
            cell_count += row.filled
            if len(head) == _HEAD_ROWS or (cell_count > _HEAD_CELLS and len(head) > 4):
                break
        if not head:
            raise InputError(f"{self.source} is empty: give a file with a header and rows")
        return head

    def below(self, header: Row) -> Iterator[Row]:
        """The rows under a header, each exactly as wide as it. Repeats of it are left out."""
        for row in self.rows():
            if row.line > header.line and (fitted := self.under(header, row)):
                yield fitted

    def under(self, header: Row, row: Row) -> Row | None:
        """One row as `below` gives it, or None if it is left out."""
        if not _holds_something(row):
            return None
        if is_summary(row.cells[0]):
            raise InputError(
                f"{self.source}, line {row.line}: {quoted(row.cells[0])} seems to sum up "
                "other rows: remove the line, or rename it if it is a sample"
            )
        fitted = row if len(row.cells) == len(header.cells) else self._fit(row, header)
        return None if fitted.cells == header.cells else fitted

    def _fit(self, row: Row, header: Row) -> Row:
        width = len(header.cells)
        if extra := next((cell for cell in row.cells[width:] if cell.strip()), None):
            quote = ", and put quotes round a value with a comma" if self.separator == "," else ""
            raise InputError(
                f"{self.source}, line {row.line}: {quoted(extra)} lies beyond the {width} columns "
                f"of line {header.line}: give every column a name{quote}"
            )
        # A workbook stores no empty cells. In text, a short row may have lost any of its cells.
        if self.separator and any(map(str.strip, header.cells[len(row.cells) :])):
            raise InputError(
                f"{self.source}, line {row.line} has {len(row.cells)} of the {width} cells of "
                f"line {header.line} and ends in {quoted(row.cells[-1])}: it may be cut short. "
                "Complete or remove it; a missing value is an empty cell"
            )
        return Row(row.line, row.cells[:width] + [""] * (width - len(row.cells)))


def is_summary(cell: str) -> bool:
    """Whether a row that starts with this cell sums up other rows."""
    return cell.strip().lower() in _SUMMARIES


def _holds_something(row: Row) -> bool:
    if not any(map(str.strip, row.cells)):
        return False
    return not (row.cells[0].startswith("# ") and row.filled == 1)
