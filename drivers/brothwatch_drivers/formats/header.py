"""Finding the row that names the columns, under whatever title stands above it."""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import median_high

from brothwatch_drivers.formats.names import fold, quoted
from brothwatch_drivers.formats.numbers import is_missing, is_number
from brothwatch_drivers.formats.sheet import Row, Sheet
from brothwatch_models.errors import InputError

INDEX = "index"
"""The name given to a first column that has none, as pandas and R write it."""

_KEYS = frozenset({"batch", "time", "sample", "name", "day"})
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_MEASURE = r"(?:[mµμnk]?(?:g|l|mol|m|u)|h|min|s|d|days?|cells|%|°c|k|bar|rpm|ppm|a\.?u\.?)"
_UNIT = re.compile(rf"[(\[](.+)[)\]]|({_MEASURE}(?:/{_MEASURE})*)", re.IGNORECASE)


def wide_rows(sheet: Sheet) -> list[Row]:
    """The first rows that fill most of the table's width. Titles are narrower."""
    filled = [row.filled for row in sheet.head]
    usual = median_high(filled[len(filled) // 2 :])
    wide = [row for row, count in zip(sheet.head, filled, strict=True) if count > usual / 2]
    start = top = sheet.head.index(wide[0])
    while top and _is_sparse_row(sheet.head[top - 1], sheet.head[top]):
        top -= 1
    # Over two columns, an unnamed first one leaves the header as narrow as a title.
    if top and usual == 2 and not sheet.head[top - 1].cells[0].strip() and wide[0].cells[0].strip():
        top -= 1
    return sheet.head[top:start] + wide


def _is_sparse_row(row: Row, below: Row) -> bool:
    """Whether a narrow row is no title, but an axis point whose values are missing."""
    return row.line + 1 == below.line and is_number(row.cells[0]) and is_number(below.cells[0])


def find_header(sheet: Sheet) -> Row:
    """The first wide row, unless it is one of some notes that are as wide as a narrow table."""
    wide = wide_rows(sheet)
    if len(wide[0].cells) > 100 and wide[0].filled > 100:
        return wide[0]
    worded = [row for row in wide if not any(map(is_number, row.cells))]
    if all(row.filled == 1 for row in wide):
        first_number = next((row for row in wide if is_number("".join(row.cells))), wide[0])
        above = (row for row in reversed(worded) if row.line < first_number.line)
        return next((row for row in above if _may_be_a_name("".join(row.cells))), wide[0])
    if keyed := next((row for row in wide if "id" in map(fold, row.cells)), None):
        return keyed
    for row in worded:
        notes = [above for above in wide if above.line < row.line]
        if notes and _are_notes(notes, row):
            return row
    return wide[0]


def _may_be_a_name(cell: str) -> bool:
    cell = cell.strip()
    return (
        cell[0].isalpha() and not is_missing(cell) and not ("/" in cell and _UNIT.fullmatch(cell))
    )


def _are_notes(rows: Sequence[Row], header: Row) -> bool:
    if len(rows) > 30 or rows[0].cells == header.cells:
        return False
    labelled = all(row.cells[0].strip().endswith(":") or row.cells[0][:1] == "#" for row in rows)
    narrower = all(row.filled < header.filled for row in rows)
    set_apart = header.line > rows[-1].line + 1 or any(map(is_number, rows[0].cells))
    pairs = all(row.filled <= 2 for row in rows)
    return (
        labelled or narrower or (pairs and set_apart and bool(_KEYS & {*map(fold, header.cells)}))
    )


def stated_units(names: Sequence[str], row: Row) -> dict[str, str] | None:
    """Each column's unit, if a row holds nothing but units and dashes; otherwise None."""
    cells = {name: cell.strip() for name, cell in zip(names, row.cells, strict=True)}
    found = {name: _UNIT.fullmatch(cell) for name, cell in cells.items() if cell not in ("", "-")}
    units = {name: match[1] or match[2] for name, match in found.items() if match}
    # A lone letter may as well be an id, and a number in brackets is no unit.
    certain = not units or any(len(u) > 1 or u == "%" for u in units.values())
    if len(units) < len(found) or not certain or any(map(is_number, units.values())):
        return None
    return units


def column_names(sheet: Sheet, header: Row) -> list[str]:
    """The header's names without stray spaces or a comment sign. A name may be empty."""
    names = [" ".join(cell.split()) for cell in header.cells]
    if names[0].startswith("#") and len(names[0]) > 1:
        names[0] = names[0][1:].strip()
    if names[0] == "Unnamed: 0":
        names[0] = ""
    if any(map(is_number, names)) and (date := next(filter(_DATE.match, names), None)):
        raise InputError(
            f"{sheet.source} has no header: line {header.line} holds data such as {quoted(date)}. "
            "Give a table whose first row names each column"
        )
    for name, count in Counter(fold(name) for name in names if not is_number(name)).items():
        if name and count > 1:
            raise InputError(
                f"{sheet.source}, line {header.line}: {count} columns are named {quoted(name)}: "
                "rename or remove all but one"
            )
    return names
