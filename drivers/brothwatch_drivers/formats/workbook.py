"""XLSX workbooks, as the text that their cells stand for."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from typing import Any

import openpyxl

from brothwatch_drivers.formats.names import listed, quoted
from brothwatch_drivers.formats.numbers import is_number
from brothwatch_drivers.formats.sheet import MAX_ROWS, Row, Sheet
from brothwatch_models.errors import InputError

MAX_UNPACKED_BYTES = 200_000_000
MAX_WORKBOOK_CELLS = 5_000_000


def workbook_sheet(source: str, content: bytes) -> Sheet:
    """The one visible sheet that holds a table. Cover sheets and notes are passed over."""
    try:
        with warnings.catch_warnings(action="ignore"):
            sheets = _read_sheets(source, content)
    except InputError:
        raise
    except Exception as error:  # zipfile, zlib, the XML parser and openpyxl share no base class.
        raise InputError(
            f"{source} is damaged or is not an .xlsx workbook ({quoted(str(error))}): "
            "save it again as .xlsx or as CSV"
        ) from None
    tables = {name: rows for name, rows in sheets.items() if _is_table(rows)} or sheets
    if len(tables) > 1:
        raise InputError(
            f"{source} has a table on each of the sheets {listed(list(tables))}: "
            "hide the others, or save the one you mean as a file of its own"
        )
    rows = next(iter(tables.values()), [])
    return Sheet(source, None, lambda: iter(rows))


def _is_table(rows: list[Row]) -> bool:
    numeric = (row for row in rows[1:] if any(map(is_number, row.cells)))
    return next(numeric, None) is not None


def _read_sheets(source: str, content: bytes) -> dict[str, list[Row]]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(
                f"{source} unpacks to more than {MAX_UNPACKED_BYTES // 10**6} MB: save it as CSV"
            )
    sheets: dict[str, list[Row]] = {}
    formulas: dict[tuple[str, int], list[tuple[list[str], int]]] = {}
    for title, line, cells in _cells(source, content, results=False):
        texts = [_text(cell) for cell in cells]
        if any(texts):
            sheets.setdefault(title, []).append(Row(line, texts))
        if at := [(texts, i) for i, cell in enumerate(cells) if cell.data_type == "f"]:
            formulas[title, line] = at
    # Results alone would show a formula that was never calculated as a missing value.
    for title, line, cells in _cells(source, content, results=True) if formulas else ():
        for texts, i in formulas.get((title, line), ()):
            if cells[i].value is None and cells[i].data_type != "str":
                raise InputError(
                    f"{source}, line {line}: the formula {quoted(texts[i])} has no stored result: "
                    "open the workbook in a spreadsheet program and save it"
                )
            texts[i] = _text(cells[i])
    return sheets


def _cells(source: str, content: bytes, *, results: bool) -> Iterator[tuple[str, int, Any]]:
    book: Any = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=results)
    cell_count = 0
    with closing(book):
        for sheet in book.worksheets:
            if sheet.sheet_state != "visible":
                continue
            sheet.reset_dimensions()  # Some writers state a size smaller than the table.
            for line, cells in enumerate(sheet.iter_rows(), start=1):
                cell_count += len(cells)
                if cell_count > MAX_WORKBOOK_CELLS or line > MAX_ROWS:
                    raise InputError(
                        f"{source} has more than {MAX_WORKBOOK_CELLS:,} cells: save it as CSV"
                    )
                yield sheet.title, line, cells


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, float) and value.is_integer() and 0 < abs(value) < 1e15:
        value = int(value)
    if type(value) is int and set(cell.number_format) == {"0"}:
        return str(value).zfill(len(cell.number_format))  # The id shown as 007 is stored as 7.
    return "0" if value == 0 and type(value) is float else str(value)
