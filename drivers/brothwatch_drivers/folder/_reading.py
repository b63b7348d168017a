"""From a file's bytes to its measurements, and whether it may still be unfinished."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import numpy as np

from brothwatch_drivers.driver import InstrumentSetup
from brothwatch_drivers.folder._clock import local_to_utc
from brothwatch_drivers.folder._disk import Look
from brothwatch_drivers.folder._options import Options
from brothwatch_drivers.formats import Spectra
from brothwatch_drivers.formats.content import Content
from brothwatch_drivers.formats.files import ZIP
from brothwatch_drivers.formats.reading import parse_file
from brothwatch_drivers.measurement import Measurement
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError
from brothwatch_models.quality import Quality, worst

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Reading:
    """One file's measurements, in its own order.

    Attributes
    ----------
    digests : list of str
        Entry i is a hash of the measurements up to and including i.
    timed : bool
        Whether the file states every time.
    open_ended : bool
        Whether it stops as a file does that is still being written.
    grows_along_axis : bool
        Whether more lines would make its axis longer, and nothing in it says that there are none.
    """

    measurements: list[Measurement]
    digests: list[str]
    timed: bool
    open_ended: bool
    grows_along_axis: bool

    @property
    def points(self) -> int:
        return len(self.measurements[0].axis)


def read_file(
    content: Content,
    look: Look,
    setup: InstrumentSetup,
    options: Options,
    previous: datetime | None,
) -> Reading:
    """Raise `InputError` if it cannot be read. `previous` is the time of the file before it."""
    spectra = parse_file(content, setup.axis.names if setup.axis else (), options.date_order)
    rows = spectra.rows
    written = rows.written_times("time") if rows.find("time") else [None] * len(rows)
    zones = rows.text("zone") if rows.find("zone") else [""] * len(rows)
    if setup.timezone is None and (naive := [t for t in written if t and t.tzinfo is None]):
        raise InputError(
            f"{content.source} has the time {naive[0]} without a zone: set the instrument's "
            "timezone in the plant file"
        )
    modified = _modified(look)
    axis = _axis(spectra.axis, setup.axis)
    measurements = []
    for i, time in enumerate(written):
        doubt = None
        if time is None:
            time = modified if options.untimed == "modified" else None
        elif time.tzinfo is None and setup.timezone:
            # A file is modified when its last measurement is written.
            hint = modified if i + 1 == len(written) else None
            time, doubt = local_to_utc(
                time, setup.timezone, abbreviation=zones[i], modified=hint, previous=previous
            )
        previous = time or previous
        found = Measurement(
            time, axis, spectra.values[i], settings=spectra.settings[i], dark=spectra.dark_of(i)
        )
        measurements.append(judged(found, "uncertain", doubt) if doubt else found)
    return Reading(
        measurements,
        list(_digests(spectra, written)),
        timed=all(written),
        open_ended=not spectra.complete and _is_open_ended(content.whole(), spectra),
        grows_along_axis=not spectra.complete and spectra.orientation == "columns",
    )


def judged(measurement: Measurement, quality: Quality, reason: str) -> Measurement:
    """A measurement with one more reason to doubt it."""
    reasons = (*measurement.reasons, reason)
    return replace(measurement, quality=worst(measurement.quality, quality), reasons=reasons)


def _modified(look: Look) -> datetime | None:
    try:
        return _EPOCH + timedelta(microseconds=look.modified // 1000)
    except OverflowError:
        return None


def _axis(own: Axis, stated: Axis | None) -> Axis:
    """The plant file's axis where the file has the same points, for its unit; else its own."""
    if stated is None or own.kind != stated.kind or own.unit not in (None, stated.unit):
        return own
    # SPC keeps points in 32 bits.
    alike = own.points.shape == stated.points.shape and np.allclose(own.points, stated.points, 1e-7)
    return stated if alike else own


def _digests(spectra: Spectra, written: Sequence[datetime | None]) -> Iterator[str]:
    running = hashlib.sha256(spectra.axis.digest.encode())
    for time, values in zip(written, spectra.values, strict=True):
        running.update(str(time).encode() + values.tobytes())
        yield running.hexdigest()[:24]


def _is_open_ended(held: bytes, spectra: Spectra) -> bool:
    if held.startswith(ZIP):
        return False
    missing = np.isnan(spectra.values[[0, -1]]).sum(axis=1)
    last_is_short = spectra.orientation == "columns" and missing[1] > missing[0]
    return bool(last_is_short) or not held.endswith((b"\n", b"\r"))
