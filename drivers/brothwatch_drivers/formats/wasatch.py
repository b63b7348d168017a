"""CSV files of one spectrum from Wasatch's ENLIGHTEN: `key,value` lines, then a table."""

import re

import numpy as np

from brothwatch_drivers.formats import export
from brothwatch_drivers.formats.content import Content
from brothwatch_drivers.formats.names import fold, listed
from brothwatch_drivers.formats.numbers import is_number
from brothwatch_drivers.formats.sheet import Row
from brothwatch_drivers.formats.spectra import Spectra
from brothwatch_models.arrays import FloatArray
from brothwatch_models.errors import InputError

SIGNATURE = re.compile(rb"(?:^|[\r\n]|\xef\xbb\xbf)\W{0,4}ENLIGHTEN Version", re.IGNORECASE)

_AXES = {"wavenumber": "cm-1", "wavelength": "nm", "pixel": "pixel"}  # The first present is used.
_SIGNALS = ("processed", "raw")


def read_enlighten(content: Content) -> Spectra:
    """The processed spectrum, or else the raw one with its dark reading."""
    source = content.source
    sheet, rows = export.export_rows(content)
    top = next((i for i, row in enumerate(rows) if _is_heading(row)), None)
    if top is None:
        raise export.cut_short(source, "has no table under Pixel, Wavelength or Wavenumber")
    names = [fold(cell) for cell in rows[top].cells]
    signal = next((name for name in _SIGNALS if name in names), None)
    if signal is None or len(set(names)) < len(names):
        raise InputError(
            f"{source}, line {rows[top].line} has the columns {listed(rows[top].cells)}, not one "
            "Processed or Raw spectrum: save each spectrum as a CSV file of its own, by column"
        )
    notes = {fold(row.cells[0]): row.cells[1] for row in rows[:top] if len(row.cells) > 1}
    body = rows[top + 1 :]
    for row in body[:-1]:  # A cropped pixel's values may be left empty.
        if all(map(is_number, row.cells)) and len(row.cells) == len(_AXES.keys() & names):
            row.cells.extend([""] * (len(names) - len(row.cells)))
    columns = dict(zip(names, export.block(sheet, body, len(names)).T, strict=True))
    along = next(name for name in _AXES if name in columns)
    complete = _check_pixels(source, notes, columns, columns[along])
    return Spectra(
        export.line_axis(source, columns[along], _AXES[along]),
        np.array([columns[signal]]),
        export.described(source, 1, {"time": [notes.get("timestamp", "")]}),
        "columns",
        settings=[
            export.known(
                probe=notes.get("serial number"),
                exposure_s=export.number_in(notes.get("integration time"), 1000),
                accumulations=export.number_in(notes.get("scan averaging")),
                laser_nm=export.number_in(notes.get("laser wavelength")) or None,
                gain=export.number_in(notes.get("ccd gain")),
            )
        ],
        dark=np.array([columns["dark"]]) if signal == "raw" and "dark" in columns else None,
        format="Wasatch ENLIGHTEN",
        complete=complete,
    )


def _is_heading(row: Row) -> bool:
    names = set(map(fold, row.cells))
    return fold(row.cells[0]) in _AXES or bool(names & _AXES.keys() and names & {*_SIGNALS})


def _check_pixels(
    source: str, notes: dict[str, str], columns: dict[str, FloatArray], points: FloatArray
) -> bool:
    """Refuse a table that lacks pixels, and say whether the count proves it whole."""
    pixels, stated = columns.get("pixel"), export.number_in(notes.get("pixel count"))
    if pixels is not None and (np.diff(pixels) != 1).any():
        raise export.cut_short(source, "skips or repeats a pixel")
    # An interpolated spectrum has a length of its own, whatever the detector's.
    steps = np.diff(points)
    interpolated = points is not pixels and len(steps) > 9 and np.ptp(steps) < 1e-6
    if stated is None or (interpolated and len(points) != stated):
        return False
    region = [export.number_in(notes.get(f"roi pixel {end}")) for end in ("start", "end")]
    cropped = pixels is not None and [pixels[0], pixels[-1]] == region
    if len(points) < stated and not cropped:
        raise export.cut_short(source, f"has {len(points)} of its {stated} pixels")
    return len(points) == stated
