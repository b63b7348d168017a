"""Galactic SPC files, in the 1996 little-endian layout. spc-io decodes them.

The format has no checksum, and the library trusts every count in it. So the sizes are checked
against the file first, and the library sees only the blocks of values.
"""

import io
import re
from collections.abc import Sequence
from contextlib import suppress
from ctypes import sizeof
from datetime import datetime, timedelta
from typing import Any, get_args

import numpy as np
from spc_io import SpcRaw  # type: ignore[import-untyped,unused-ignore]
from spc_io.low_level import headers  # type: ignore[import-untyped,unused-ignore]

from brothwatch_drivers.formats import export
from brothwatch_drivers.formats.content import Content
from brothwatch_drivers.formats.spectra import Settings, Spectra
from brothwatch_drivers.formats.times import DateOrder, parse_times
from brothwatch_models.arrays import FloatArray
from brothwatch_models.axis import MAX_AXIS_LENGTH, Axis
from brothwatch_models.errors import InputError

MAX_SPECTRA = 65_536  # The format numbers its spectra in 16 bits.

_HEADER, _SUBHEADER, _LOG_HEADER = map(sizeof, (headers.SpcHdr, headers.SubHdr, headers.Logstc))
_FLOATS = -128  # The exponent that stands for IEEE values.
_OTHER_VERSIONS = {b"L": "a big-endian SPC file", b"M": "an SPC file of the layout before 1996"}
_UNITS = {
    **{"XWAVEN": "cm-1", "XRAMANS": "cm-1", "XNMETR": "nm", "XUMETR": "µm", "XEV": "eV"},
    **{"XDIODE": "pixel", "XCHANL": "pixel", "XPOINT": "pixel", "XMUNITS": "m/z", "XPPM": "ppm"},
    **{"XMSEC": "ms", "XSECS": "s", "XMINUTS": "min", "XHOURS": "h", "XDAYS": "d"},
    **{"XHERTZ": "Hz", "XKHERTZ": "kHz", "XMHERTZ": "MHz", "XGHERTZ": "GHz", "XDEGRS": "degree"},
}
_SECONDS = {"ms": 0.001, "s": 1, "min": 60, "h": 3600, "d": 86400}
_OCEAN_COMMENT = re.compile(r"Spectrometers: (\S+), Int Time: (\d+) .*?Averages: (\d+)")


def read_spc(content: Content) -> Spectra:
    """Every spectrum of a file, which must share one axis."""
    source, held = content.source, content.whole()
    header = _header(source, held)
    end = _end_of_values(source, held, header)
    log = _log(source, held, header.flogoff)
    subfiles = _subfiles(source, held[_HEADER:end], header)
    with np.errstate(all="ignore"):
        axis = _axis(source, held, header, subfiles)
        values = np.array([each.yarray for each in subfiles], np.float64)
    if np.isinf(values).any():
        raise export.cut_short(source, "holds infinite values")
    return Spectra(
        axis,
        values,
        export.described(source, len(values), _columns(header, log, subfiles)),
        settings=[_settings(log)] * len(values),
        format="SPC",
        # Space that was set aside but is not yet written reads as zeros.
        complete=len(held) == header.flogoff + _LOG_HEADER or not held.endswith(bytes(8)),
    )


def _header(source: str, held: bytes) -> Any:
    if other := _OTHER_VERSIONS.get(held[1:2]):
        raise InputError(f"{source} is {other}: save it again as a present-day SPC file, or as CSV")
    if held[1:2] != b"K":
        raise InputError(
            f"{source} is not a Galactic SPC file, though others such as Shimadzu's share the "
            "extension: export it as Galactic SPC, or as CSV"
        )
    if len(held) < _HEADER + _SUBHEADER:
        raise export.cut_short(source, f"has only {len(held)} bytes")
    header = headers.SpcHdr.from_buffer_copy(held)
    if not header.ftflgs.TMULTI and header.fnsub == 0:
        header.fnsub = 1
    if not 1 <= header.fnsub <= (MAX_SPECTRA if header.ftflgs.TMULTI else 1):
        raise export.cut_short(source, f"claims {header.fnsub:,} spectra")
    return header


def _end_of_values(source: str, held: bytes, header: Any) -> int:
    """Where the last spectrum ends, once the counts are seen to agree with the file's size."""
    flags, limit = header.ftflgs, header.flogoff or len(held)
    own_axes = bool(flags.TXYXYS)
    end = _HEADER + (4 * header.fnpts if flags.TXVALS and not own_axes else 0)
    for _ in range(header.fnsub):
        if end + _SUBHEADER > len(held):
            end += _SUBHEADER
            break
        subheader = headers.SubHdr.from_buffer_copy(held, end)
        count = subheader.subnpts if own_axes else header.fnpts
        if not 1 <= count <= MAX_AXIS_LENGTH:
            raise InputError(
                f"{source} claims {count:,} points in a spectrum, not 1 to {MAX_AXIS_LENGTH:,}: "
                f"crop it, or {export.EXPORT_AGAIN}"
            )
        short = flags.TSPREC and _FLOATS not in (header.fexp, subheader.subexp)
        end += _SUBHEADER + count * ((2 if short else 4) + 4 * own_axes)
    if end > min(limit, len(held)):
        raise export.cut_short(source, f"has {min(limit, len(held)):,} bytes for values to {end:,}")
    # Spectra with axes of their own may be followed by a directory, and by space left over.
    if not own_axes and held[end:limit].strip(b"\0"):
        raise export.cut_short(source, "has more values than its header counts")
    return end


def _subfiles(source: str, blocks: bytes, header: Any) -> Sequence[Any]:
    bare = headers.SpcHdr.from_buffer_copy(header)
    bare.flogoff = bare.ftflgs.TRANDM = 0
    if bare.ftflgs.TXYXYS:
        bare.fnpts = 0  # There it is the place of a directory.
    subfiles: Sequence[Any] = SpcRaw.from_bytes_io(io.BytesIO(bytes(bare) + blocks)).subs
    if not header.ftflgs.TMULTI:
        # A lone spectrum is scaled by the file's exponent. The library takes the spectrum's own.
        own = subfiles[0].header
        if own.subexp not in (0, header.fexp):
            raise export.cut_short(source, f"has the exponents {header.fexp} and {own.subexp}")
        own.subexp = header.fexp
    return subfiles


def _axis(source: str, held: bytes, header: Any, subfiles: Sequence[Any]) -> Axis:
    points: FloatArray
    if header.ftflgs.TXYXYS:
        points = np.array(subfiles[0].xarray, np.float64)
        if not all(np.array_equal(each.xarray, points) for each in subfiles[1:]):
            raise InputError(
                f"{source} has another axis for each of its {len(subfiles)} spectra: "
                "export them on one axis"
            )
        ends = sorted([header.ffirst, header.flast])
        if len(subfiles) == 1 and not np.allclose(sorted(points[[0, -1]]), ends, 1e-3):
            raise export.cut_short(source, "has an axis that does not end where its header says")
    elif header.ftflgs.TXVALS:
        points = np.frombuffer(held, "<f4", header.fnpts, _HEADER).astype(np.float64)
    else:
        points = np.linspace(header.ffirst, header.flast, header.fnpts)
    unit = _UNITS.get(str(header.fxtype))
    return export.line_axis(
        source, points, unit or ("pixel" if export.counts_pixels(points) else None)
    )


def _log(source: str, held: bytes, offset: int) -> dict[str, str]:
    if not offset:
        return {}
    if offset + _LOG_HEADER > len(held):
        raise export.cut_short(source, "ends before its log")
    log = headers.Logstc.from_buffer_copy(held, offset)
    if offset + log.logsizd > len(held):
        raise export.cut_short(source, "ends inside its log")
    text = held[offset + log.logtxto : offset + log.logsizd]
    if not _LOG_HEADER <= log.logtxto <= log.logsizd:
        raise export.cut_short(source, "has no log where its header says")
    lines = text.partition(b"\0")[0].decode("latin-1").replace("\r", "\n").split("\n")
    entries = (line.partition("=") for line in lines)
    return {key.strip().lower(): value.strip() for key, equals, value in entries if equals}


def _columns(header: Any, log: dict[str, str], subfiles: Sequence[Any]) -> dict[str, list[str]]:
    start = _start(header, log)
    times = [start if isinstance(start, str) else start.isoformat()] * len(subfiles)
    if len(subfiles) == 1 or header.fwplanes:
        return {"time": times}
    flags, unit = header.ftflgs, _UNITS.get(str(header.fztype))
    places = [each.header.subfirst for each in subfiles]
    if not (flags.TRANDM or flags.TORDRD):
        step = header.fzinc or subfiles[0].header.subnext - places[0]
        places = [places[0] + i * step for i in range(len(places))]
    if unit in _SECONDS:
        times = [_later(start, place * _SECONDS[unit]) for place in places]
    return {"time": times, f"z ({unit})" if unit else "z": [f"{place:.7g}" for place in places]}


def _later(start: datetime | str, seconds: float) -> str:
    with suppress(OverflowError, ValueError):
        if isinstance(start, datetime):
            return (start + timedelta(seconds=round(seconds, 3))).isoformat()
    return ""


def _start(header: Any, log: dict[str, str]) -> datetime | str:
    """The log's time, else the header's, which has no seconds. Text if it cannot be read."""
    date, stamped = header.fdate, None
    with suppress(ValueError):
        # A smaller year counts from 1900, and then the month may count from 0: no date is sure.
        if 1970 < date.year < 3000:
            stamped = datetime(date.year, date.month, date.day, date.hour, date.min)  # noqa: DTZ001
    if not (text := log.get("acquisition_date_time")):
        return stamped or ""
    readings: set[datetime] = set()
    for order in get_args(DateOrder):
        with suppress(InputError):
            readings.update(filter(None, parse_times([text], str, order)))
    if len(readings) > 1 and stamped:  # The header's date has one reading, and settles the log's.
        readings = {time for time in readings if abs(time.date() - stamped.date()).days <= 1}
    return readings.pop() if len(readings) == 1 else text


def _settings(log: dict[str, str]) -> Settings:
    if ocean := _OCEAN_COMMENT.match(log.get("comment", "")[:300]):
        exposure, count = export.number_in(ocean[2], 1e6), export.number_in(ocean[3])
        return export.known(probe=ocean[1], exposure_s=exposure, accumulations=count)
    return export.known(
        exposure_s=export.number_in(log.get("exposure_length"), 1000),
        accumulations=export.number_in(log.get("accumulations") or log.get("scans")),
        laser_nm=export.number_in(log.get("laser_wavelength")) or None,
        gain=export.number_in(log.get("gain")),
    )
