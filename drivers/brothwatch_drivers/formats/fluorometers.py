"""Excitation-emission scans from a Cary Eclipse and from Hitachi's FL Solutions."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np

from brothwatch_drivers.formats import export
from brothwatch_drivers.formats.content import Content
from brothwatch_drivers.formats.matrix import flattened, read_matrix
from brothwatch_drivers.formats.names import fold, quoted
from brothwatch_drivers.formats.numbers import is_number
from brothwatch_drivers.formats.sheet import Row
from brothwatch_drivers.formats.spectra import Settings, Spectra
from brothwatch_models.arrays import FloatArray
from brothwatch_models.errors import InputError

CARY_SIGNATURE = re.compile(rb'_EX_\d+(?:[.,]\d+)?"?[,;\t|]["\x20]*[,;\t|]', re.IGNORECASE)
HITACHI_SIGNATURE = re.compile(rb"FL Spectrophotometer|Measurement type:\W+3-D Scan", re.IGNORECASE)

_CARY_NAME = re.compile(r"(.*)_EX_(\d+(?:[.,]\d+)?)", re.IGNORECASE)
_CARY_NOTE = re.compile(r"(collection time):\s*(.*)|(.+?)\s{2,}(.*)", re.IGNORECASE)
_CLOCK_THEN_DATE = re.compile(r"(\d\d?:\d\d:\d\d(?: [AP]M)?),? (.+)")


def read_cary(content: Content) -> Spectra:
    """A wavelength and an intensity column for each excitation of each sample, then a log."""
    source = content.source
    sheet, rows = export.export_rows(content)
    top = next((i for i, row in enumerate(rows) if _CARY_NAME.fullmatch(row.cells[0])), 0)
    scans = [_CARY_NAME.fullmatch(name) for name in rows[top].cells[::2]]
    if not all(scans) or any(rows[top].cells[1::2]):
        raise InputError(
            f"{source}, line {rows[top].line} has scans that are not named like sample_EX_220.00: "
            "export the 3-D scan by itself"
        )
    width = 2 * len(scans)
    headings = [fold(cell) for row in rows[top + 1 : top + 2] for cell in row.cells[::2]]
    if not all(heading.startswith("wavelength") for heading in headings):
        raise InputError(
            f"{source}, line {rows[top + 1].line} lacks a Wavelength column for each scan: "
            "export the scan in nm, with its headings"
        )
    body = list(takewhile(lambda row: _is_cary_data(row.cells), rows[top + 2 :]))
    log = rows[top + 2 + len(body) :]
    if log and not _CARY_NAME.fullmatch(log[0].cells[0]):
        raise export.cut_short(source, f"has {quoted(log[0].cells[0])} on line {log[0].line}")
    # Scans may differ in length. Without the log, a short last line may be a cut one.
    for row in body if log else body[:-1]:
        row.cells.extend([""] * (width - len(row.cells)) * (len(row.cells) % 2 == 0))
    cells = export.block(sheet, body, width)
    samples: dict[str, list[FloatArray]] = {}
    for i, scan in enumerate(filter(None, scans)):
        excitation = np.full(len(cells), export.number_in(scan[2]))
        triples = np.column_stack([excitation, cells[:, 2 * i : 2 * i + 2]])
        samples.setdefault(scan[1], []).append(triples[~np.isnan(triples[:, 1:]).all(axis=1)])
    stacks = [np.vstack(parts) for parts in samples.values()]
    if not all(np.array_equal(each[:, :2], stacks[0][:, :2], equal_nan=True) for each in stacks):
        raise InputError(f"{source} has samples with different wavelengths: export each by itself")
    axis, values = flattened(source, stacks[0][:, :2], np.array([each[:, 2] for each in stacks]))
    notes = _cary_notes(log, sheet.separator or ",")
    of_samples = [notes.get(fold(name), {}) for name in samples]
    columns = {"time": [each.get("collection time", "") for each in of_samples]}
    return Spectra(
        axis,
        values,
        export.described(source, len(samples), columns | {"sample": list(samples)}),
        "columns",
        settings=[_cary_settings(each) for each in of_samples],
        format="Cary Eclipse",
        complete=bool(log) and log[-1].cells[0].startswith("[Excitation"),
    )


def _is_cary_data(cells: Sequence[str]) -> bool:
    return is_number(next(filter(None, cells)))


def _cary_notes(log: Sequence[Row], separator: str) -> dict[str, dict[str, str]]:
    """For each sample, the log of its first scan. The last line may be cut: it is not used."""
    notes: dict[str, dict[str, str]] = {}
    own: dict[str, str] = {}
    for row in log[:-1]:
        if scan := _CARY_NAME.fullmatch(row.cells[0]):
            own = notes.setdefault(fold(scan[1]), {})
        elif match := _CARY_NOTE.fullmatch(separator.join(row.cells)[:200]):
            own.setdefault(fold(match[1] or match[3]), match[2] or match[4] or "")
    return notes


def _cary_settings(notes: dict[str, str]) -> Settings:
    voltage = notes.get("pmt voltage (v)")
    return export.known(
        probe=notes.get("instrument serial number"),
        exposure_s=export.number_in(notes.get("averaging time (s)")),
        gain=export.number_in(voltage) or voltage,
        excitation_slit_nm=export.number_in(notes.get("ex. slit (nm)")),
        emission_slit_nm=export.number_in(notes.get("em. slit (nm)")),
    )


def read_hitachi(content: Content) -> Spectra:
    """`key: value` lines, then a matrix after `Data Points`."""
    source = content.source
    sheet, rows = export.export_rows(content)
    top = next((i for i, row in enumerate(rows) if fold(row.cells[0]) == "data points"), len(rows))
    notes = {fold(r.cells[0]).rstrip(":"): ", ".join(r.cells[1:]) for r in rows[:top]}
    if fold(kind := notes.get("measurement type", "3-D Scan")) != "3-d scan":
        raise InputError(f"{source} is a {quoted(kind)}: export a 3-D scan, or a plain table")
    if len(rows) < top + 3:
        raise export.cut_short(source, "has no matrix after Data Points")
    found = read_matrix(sheet, rows[top + 1], rows[top + 2 :])
    checked = [_reaches_its_end(found, notes, i, key) for i, key in enumerate(("ex", "em"))]
    time = notes.get("run date", "")
    if match := _CLOCK_THEN_DATE.fullmatch(time):
        time = f"{match[2]} {match[1]}"
    settings = export.known(
        probe=notes.get("serial number"),
        gain=export.number_in(notes.get("pmt voltage")),
        excitation_slit_nm=export.number_in(notes.get("ex slit")),
        emission_slit_nm=export.number_in(notes.get("em slit")),
    )
    return replace(
        found,
        rows=export.described(source, 1, {"time": [time]}),
        settings=[settings],
        format="Hitachi 3-D scan",
        complete=all(checked),
    )


def _reaches_its_end(found: Spectra, notes: dict[str, str], column: int, key: str) -> bool:
    """Refuse a scan that stops a step or more before its stated end. False if none is stated."""
    end, step = (export.number_in(notes.get(f"{key} {n}")) for n in ("end wl", "sampling interval"))
    if end is None or step is None:
        return False
    last = found.axis.points[:, column].max()
    if end - last > 0.999 * step:
        raise export.cut_short(found.rows.source, f"stops at {last:g} nm, not at {end:g} nm")
    return True
