"""Excitation-emission matrices: excitation along the top, emission down the side."""

from collections.abc import Sequence

import numpy as np

from brothwatch_drivers.formats import export
from brothwatch_drivers.formats.names import fold, quoted, split_unit
from brothwatch_drivers.formats.numbers import is_number
from brothwatch_drivers.formats.orientation import KEY_NAME, TIME_NAME, Edge
from brothwatch_drivers.formats.sheet import Row, Sheet
from brothwatch_drivers.formats.spectra import Spectra
from brothwatch_models.arrays import FloatArray
from brothwatch_models.axis import MAX_AXIS_LENGTH, Axis
from brothwatch_models.errors import InputError

_AQUALOG_CORNER = "sample - blank"
_FEWEST_EXCITATIONS = 3
_FEWEST_EMISSIONS = 10
_MOST_NOTES = 3
_SCATTER_NM = 15
_CONTRAST = 2


def flattened(source: str, pairs: FloatArray, values: FloatArray) -> tuple[Axis, FloatArray]:
    """Pairs by rising excitation, then emission, with `values` (measurements, pairs) to match."""
    order = np.lexsort((pairs[:, 1], pairs[:, 0]))
    try:
        return Axis.pairs(pairs[order]), np.ascontiguousarray(values[:, order])
    except InputError as error:
        raise InputError(f"{source} has pairs that cannot be used: {error}") from None


def read_matrix(sheet: Sheet, header: Row, body: Sequence[Row]) -> Spectra:
    """One measurement, from a row of excitations after a corner cell, and the rows under it."""
    top = Row(header.line, ["", *header.cells[1:]])
    cells = export.block(sheet, [top, *body], len(top.cells))
    excitation, emission = np.meshgrid(cells[0, 1:], cells[1:, 0])
    pairs = np.column_stack([excitation.ravel(), emission.ravel()])
    axis, values = flattened(sheet.source, pairs, cells[1:, 1:].reshape(1, -1))
    rows = export.described(sheet.source, 1, {})
    return Spectra(axis, values, rows, "columns", format="excitation-emission matrix")


def bare_matrix(sheet: Sheet, header: Row) -> Spectra | None:
    """A matrix with no header of its own, as from an Aqualog or a FluoroMax; None if it is not.

    Nothing in such a file says which edge is which, so the values must: light is emitted at longer
    wavelengths than it is excited with.
    """
    width = max(i for i, cell in enumerate(header.cells) if cell.strip()) + 1
    start = min(next(i for i, c in enumerate(row.cells) if c.strip()) for row in sheet.head[-2:])
    corner, *top = (cell.strip() for cell in header.cells[start:width] or [""])
    stem = fold(split_unit(corner)[0])
    if KEY_NAME.fullmatch(stem) or stem.endswith("id") or TIME_NAME.match(stem) or is_number(stem):
        return None
    side = [row.cells[start] for row in sheet.head if row.line > header.line and row.cells[start:]]
    notes = next((i for i, cell in enumerate(side[: _MOST_NOTES + 1]) if is_number(cell)), 0)
    across = _wavelengths(top, _FEWEST_EXCITATIONS)
    down = across and _wavelengths(side[notes:], _FEWEST_EMISSIONS)
    if not across or not down or down.least > across.most + 100 or across.least > down.most:
        return None
    body = []
    for row in sheet.below(Row(header.line, header.cells[:width])):
        body.append(Row(row.line, row.cells[start:]))
        if (len(body) - notes) * len(top) > MAX_AXIS_LENGTH:
            return None
    found = read_matrix(sheet, Row(header.line, [corner, *top]), body[notes:])
    return _if_fluorescence(found, corner)


def _wavelengths(cells: Sequence[str], fewest: int) -> Edge | None:
    """One damaged label is allowed, to be reported and not to make the file another kind."""
    if len(cells) > MAX_AXIS_LENGTH // _FEWEST_EMISSIONS:
        return None
    numbers = list(filter(is_number, cells))
    if len(numbers) < max(fewest, len(cells) - 1):
        return None
    edge = Edge.of(numbers)
    return edge if edge.optical else None


def _if_fluorescence(found: Spectra, corner: str) -> Spectra:
    excitation, emission = found.axis.points.T
    size, shift = np.abs(found.values[0]), emission - excitation
    longer, shorter = (_typical(size[sign * shift > _SCATTER_NM]) for sign in (1, -1))
    # A sample much like its blank leaves only noise on either side.
    blanked = fold(corner) == _AQUALOG_CORNER and shorter <= _CONTRAST * longer
    if blanked or longer > _CONTRAST * shorter:
        return found
    raise InputError(
        f"{found.rows.source} has wavelengths along both edges, like an excitation-emission "
        f"matrix, but its values do not show emission down the side under {quoted(corner)}: give "
        "it as a long table with the columns excitation, emission and intensity. If it holds "
        "spectra, give them names such as S1, S2"
    )


def _typical(sizes: FloatArray) -> float:
    """A size that fluorescence raises, and that a ridge of scatter does not."""
    sizes = sizes[~np.isnan(sizes)]
    return float(np.quantile(sizes, 0.75)) if sizes.size else 0.0
