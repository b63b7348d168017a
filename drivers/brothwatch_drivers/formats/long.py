"""Long tables: a row for each point of each spectrum."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from brothwatch_drivers.formats import export
from brothwatch_drivers.formats.header import INDEX
from brothwatch_drivers.formats.labels import label_parts, names_an_axis, stated_unit
from brothwatch_drivers.formats.matrix import flattened
from brothwatch_drivers.formats.names import fold, listed, quoted, split_unit
from brothwatch_drivers.formats.numbers import is_number
from brothwatch_drivers.formats.orientation import KEY_NAME, TIME_NAME
from brothwatch_drivers.formats.sheet import MAX_CELLS, Sheet
from brothwatch_drivers.formats.spectra import Spectra
from brothwatch_drivers.formats.table import Table, as_table
from brothwatch_models.arrays import FloatArray
from brothwatch_models.errors import InputError

Indices = NDArray[np.intp]

_WAVELENGTH = r"(?:[ _.]?(?:wave[ _]?length|wl))?(?:[ _]nm)?"
_EXCITATION = re.compile(rf"(?:ex|exc|excitation){_WAVELENGTH}")
_EMISSION = re.compile(rf"(?:em|emi|emission){_WAVELENGTH}")
_VALUE = re.compile(r"intensity|values?|counts?|signal|absorbance|fluorescence|fluo|y")
_MORE_KEYS = re.compile(r"(?:file|replicate|rep|scan|measurement)(?![a-z])")
_SAMPLE = re.compile(r"(?:sample|spectrum)(?:[ _]?(?:id|name))?|name")


def long_spectra(sheet: Sheet, names: Sequence[str]) -> Spectra | None:
    """The spectra of a long table with this header; None for a table of another layout."""
    header, names = names, [name for name in names if name]
    if len(names) < 3 or any(map(label_parts, names)):
        return None
    along = [name for pattern in (_EXCITATION, _EMISSION) for name in _matching(pattern, names)]
    if len(along) != 2 or not _matching(_EXCITATION, along[:1]):
        along = [name for name in names if names_an_axis(name)]
        if len(along) != 1 or not _has_keys(sheet, header, along[0]):
            return None
    others = [name for name in names if name not in along]
    signals = _matching(_VALUE, others) or [name for name in others if not _is_key(name)]
    if len(signals) != 1:
        return None
    table = as_table(sheet)
    if not all(map(table.find, [*along, *signals])):
        return None
    points = np.column_stack([table.numbers(name) for name in along])
    if (points == points[0]).all():
        return None  # A wavelength that never changes tells of the laser.
    return _pivoted(table, along, points, signals[0])


def _matching(pattern: re.Pattern[str], names: Sequence[str]) -> list[str]:
    return [name for name in names if pattern.fullmatch(fold(split_unit(name)[0]))]


def _is_key(name: str) -> bool:
    stem = fold(split_unit(name)[0])
    return bool(KEY_NAME.search(stem) or TIME_NAME.search(stem) or _MORE_KEYS.match(stem))


def _has_keys(sheet: Sheet, header: Sequence[str], along: str) -> bool:
    """With the axis first, `wavenumber, sample, signal` may as well be two spectra in columns."""
    if next(filter(None, header)) != along:
        return True
    if not _matching(_VALUE, header):
        return False
    rows = [row.cells for row in sheet.head if len(row.cells) >= len(header)]
    keys = (i for i, name in enumerate(header) if _is_key(name) and not name[-1].isdigit())
    return any(len({cells[i] for cells in rows} - {header[i]}) <= len(rows) / 2 for i in keys)


def _pivoted(table: Table, along: Sequence[str], points: FloatArray, signal: str) -> Spectra:
    if (blank := np.isnan(points).any(axis=1)).any():
        raise InputError(
            f"{table.source}, {table.place(int(blank.argmax()))} has no {listed(along)}: "
            "fill it in, or remove the line"
        )
    dark = table.find("dark")
    index = [INDEX] if INDEX in table.names else []
    describing = table.without([*along, signal, *index, *([dark] if dark else [])])
    owner, first_rows = _owners(describing)
    distinct, position = np.unique(points, axis=0, return_inverse=True)
    if len(along) == 1 and points[0, 0] == distinct[-1, 0]:
        distinct, position = distinct[::-1], len(distinct) - 1 - position
    shape = (len(first_rows), len(distinct))
    cell = owner * len(distinct) + position.ravel()
    _check_grid(table, describing, cell, owner, shape)

    def spread(name: str) -> FloatArray:
        values = np.full(shape, np.nan)
        values.flat[cell] = table.numbers(name)
        return values

    if len(along) == 2:
        axis, values = flattened(table.source, distinct, spread(signal))
    else:
        unit = stated_unit(along[0]) or table.unit(along[0])
        axis, values = export.line_axis(table.source, distinct[:, 0], unit), spread(signal)
    rows = describing.take(first_rows.tolist())
    if not rows.find("id") and (named := _matching(_SAMPLE, rows.names)):
        ids = rows.text(named[0])
        rows = rows.renamed(named[0], "id") if len(set(ids)) == len(ids) else rows
    return Spectra(
        axis, values, rows, "columns", dark=spread(dark) if dark else None, format="long table"
    )


def _owners(describing: Table) -> tuple[Indices, Indices]:
    """The measurement that each row belongs to, and each measurement's first row."""
    texts = {name: describing.text(name) for name in describing.names}
    keys = [name for name in texts if _is_key(name) or not is_number(texts[name][0])] or list(texts)
    numbers: dict[tuple[str, ...], int] = {}
    labels = zip(*(texts[name] for name in keys), strict=True) if keys else [()] * len(describing)
    owner = np.array([numbers.setdefault(label, len(numbers)) for label in labels], np.intp)
    first_rows = np.unique(owner, return_index=True)[1]
    firsts = first_rows[owner].tolist()
    for name in texts.keys() - keys:
        cells = texts[name]
        if row := next((i for i, first in enumerate(firsts) if cells[i] != cells[first]), 0):
            raise InputError(
                f"{describing.source}, {describing.place(row)}: column {quoted(name)} changes to "
                f"{quoted(cells[row])} within a spectrum: remove the column, or give each "
                "spectrum its own id"
            )
    return owner, first_rows


def _check_grid(
    table: Table, describing: Table, cell: Indices, owner: Indices, shape: tuple[int, int]
) -> None:
    order = np.argsort(cell, kind="stable")
    if (repeats := order[1:][np.diff(cell[order]) == 0]).size:
        raise InputError(
            f"{table.source}, {table.place(int(repeats.min()))} repeats a point of its spectrum: "
            "give each spectrum its own value in an `id` column"
        )
    if np.bincount(owner).max() < shape[1]:
        raise InputError(
            f"{table.source} has {shape[1]} axis points, and none of the {shape[0]} spectra told "
            f"apart by {listed(describing.names)} has them all: keep one axis in a file"
        )
    if shape[0] * shape[1] > MAX_CELLS:
        raise InputError(f"{table.source} spreads to over {MAX_CELLS:,} values: split the file")
