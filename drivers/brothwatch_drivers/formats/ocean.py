"""Text files of one spectrum from Ocean's OOIBase32, SpectraSuite, OceanView and Jaz."""

import re
from collections.abc import Sequence

import numpy as np

from brothwatch_drivers.formats import export
from brothwatch_drivers.formats.content import Content
from brothwatch_drivers.formats.names import listed, quoted
from brothwatch_drivers.formats.numbers import is_number
from brothwatch_drivers.formats.sheet import Row, Sheet
from brothwatch_drivers.formats.spectra import Settings, Spectra
from brothwatch_models.arrays import FloatArray
from brothwatch_models.errors import InputError

SIGNATURE = re.compile(
    rb">>>>>[^\r\n]{0,60}<<<<<|(?:SpectraSuite|Jaz|OOIBase32[^\r\n]{0,30}) Data File"
    rb"|Datos De SpectraSuite|Data from [^\r\n]{1,200} Node\b",
    re.IGNORECASE,
)

# The keys are those of the English and the Spanish programs.
_DATE = r"date|fecha"
_SERIAL = r"spectrometers?|spectrometer serial number|espectr.metros"
_EXPOSURE = r"(?:integration time|tiempo de integraci.n) \(%s\)"
_AVERAGED = r"spectra averaged|scans to average|promedio de espectros.*"
_PIXELS = r"number of pixels.*|.* de pixeles.*"
_PER_SECOND = {"sec": 1, "msec": 1e3, "usec": 1e6}
_UNITS = {"wavelength": "nm", "raman": "cm-1", "wavenumber": "cm-1", "pixel": "pixel"}
_JAVA_DATE = re.compile(r"\w{3} (\w{3}) +(\d\d?) (\d\d:\d\d:\d\d) (?:(\S+) )?(\d{4})")
_OFFSET = re.compile(r"(?:UTC|GMT)(?:[+-]\d\d:?\d\d)?")


def read_ocean(content: Content) -> Spectra:
    """The processed spectrum, or else the sample's with its dark reading."""
    source = content.source
    sheet, rows = export.export_rows(content)
    marks = [i for i, row in enumerate(rows) if row.cells[0].startswith(">>>>>")]
    if not marks:
        raise export.cut_short(source, "has no line that begins its spectral data")
    if len(marks) > 2 or (len(marks) == 2 and any(map(_is_data, rows[marks[1] :]))):
        raise InputError(f"{source} has several blocks of data: save one spectrum to a file")
    notes = [(sheet.separator or " ").join(row.cells).partition(":") for row in rows[: marks[0]]]
    header = {key.strip().lower(): value.strip() for key, _, value in notes}
    columns = _columns(sheet, rows[marks[0] + 1 : marks[1] if len(marks) == 2 else None])
    points, stated = columns["W"], export.number_in(_value(header, _PIXELS))
    if stated is not None and len(points) < stated:  # Two spectrometers, spliced, give more.
        raise export.cut_short(source, f"has {len(points)} of its {stated} pixels")
    time, zone = _time(_value(header, _DATE) or "")
    processed = "P" in columns
    return Spectra(
        export.line_axis(source, points, _unit(source, header, points)),
        np.array([columns["P" if processed else "S"]]),
        export.described(source, 1, {"time": [time], "zone": [zone]}),
        "columns",
        settings=[_settings(header)],
        dark=np.array([columns["D"]]) if "D" in columns and not processed else None,
        format="Ocean text",
        complete=len(marks) == 2 or len(points) == stated,
    )


def _is_data(row: Row) -> bool:
    return is_number(row.cells[0])


def _columns(sheet: Sheet, body: Sequence[Row]) -> dict[str, FloatArray]:
    """By Jaz's letters: wavelength, dark, reference, sample, processed."""
    names = ["W", "P"]
    if body and (not _is_data(body[0]) or len(body[0].cells) > 2):
        names = [cell.upper() for cell in body[0].cells]
        if names[0] != "W" or not {"S", "P"} & set(names) or len(set(names)) < len(names):
            raise InputError(
                f"{sheet.source}, line {body[0].line} has {listed(body[0].cells, 4)}, not a "
                "wavelength and a value: save one spectrum to a file, in columns"
            )
        body = body[1:]
    return dict(zip(names, export.block(sheet, body, len(names)).T, strict=True))


def _value(header: dict[str, str], key: str) -> str | None:
    return next((value for name, value in header.items() if re.fullmatch(key, name)), None)


def _unit(source: str, header: dict[str, str], points: FloatArray) -> str:
    if (mode := header.get("xaxis mode")) is None:
        return "pixel" if export.counts_pixels(points) else "nm"
    for word, unit in _UNITS.items():
        if mode.lower().startswith(word):
            return unit
    raise InputError(
        f"{source} has the XAxis mode {quoted(mode)}: save it by wavelength, Raman shift or pixel"
    )


def _time(text: str) -> tuple[str, str]:
    """The time, and apart from it a zone's abbreviation: CST and EST each name several zones."""
    if not (match := _JAVA_DATE.fullmatch(text)):
        return text, ""
    month, day, clock, zone, year = match.groups("")
    time = f"{day} {month} {year} {clock}"
    return (f"{time} {zone}", "") if _OFFSET.fullmatch(zone) else (time, zone)


def _settings(header: dict[str, str]) -> Settings:
    exposures = (export.number_in(_value(header, _EXPOSURE % u), n) for u, n in _PER_SECOND.items())
    return export.known(
        probe=_value(header, _SERIAL),
        exposure_s=next(filter(None, exposures), None),
        accumulations=export.number_in(_value(header, _AVERAGED)),
    )
