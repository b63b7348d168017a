"""Giving a file's rows their times, and pushing them."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import numpy as np
from rich.console import Console
from rich.progress import Progress

from brothwatch.client import Client, ServiceError
from brothwatch.engine.clock import (
    SECOND,
    SECONDS_IN,
    parse_time,
    refuse_future,
    to_micros,
    to_text,
)
from brothwatch_drivers.formats import Spectra, Table, read_spectra, read_variables
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError

_VALUES_A_REQUEST = 100_000
_ROWS_A_REQUEST = 500


@dataclass(frozen=True)
class Timing:
    start: str | None
    interval: float | None
    column: str | None
    unit: str
    timezone: str | None
    pace: bool

    def times(self, table: Table, rows: Sequence[int], now: int) -> list[int]:
        """The time of each of these rows."""
        stamps, are_dates = self._stamps(table, rows)
        if self.start is not None:
            shift = to_micros(parse_time(self.start)) - (min(stamps) if are_dates else 0)
        elif self.pace:
            shift = now - min(stamps)
        else:
            shift = 0 if are_dates else now - max(stamps)
        if not 0 <= min(stamps) + shift <= max(stamps) + shift < 2 * now:
            raise InputError("the rows' times span decades: check --interval and --time-unit")
        for stamp, count in Counter(stamps).items():
            if count > 1:
                first, second = [r for r, s in zip(rows, stamps, strict=True) if s == stamp][:2]
                raise InputError(
                    f"{table.source}: {table.place(first)} and {table.place(second)} have the same "
                    "time: choose one batch with --batch, or give --interval"
                )
        return [stamp + shift for stamp in stamps]

    def _stamps(self, table: Table, rows: Sequence[int]) -> tuple[list[int], bool]:
        column = table.require(self.column) if self.column else table.find("time")
        if self.interval is not None or column is None:
            interval = 1 if self.interval is None else self.interval
            if not 1e-6 <= interval <= 1e9:
                raise InputError(f"--interval is {interval:g}: give a number of seconds above 0")
            return [round(index * interval * SECOND) for index in range(len(rows))], False
        stamps: list[int | None]
        try:
            elapsed = table.numbers(column) * SECONDS_IN[self.unit] * SECOND
            stamps, are_dates = [round(t) if np.isfinite(t) else None for t in elapsed], False
        except InputError:
            dates = table.times(column, self.timezone)
            stamps, are_dates = [None if each is None else to_micros(each) for each in dates], True
        for row in rows:
            if stamps[row] is None:
                raise InputError(
                    f"{table.source}, {table.place(row)} has no time: add one, or give --interval"
                )
        return [stamps[row] or 0 for row in rows], are_dates


def replay_file(
    path: Path, url: str, token: str, instrument: str, batch: str | None, timing: Timing
) -> None:
    route = f"/instruments/{quote(instrument, safe='')}"
    with closing(Client(url, token)) as client:
        spectra = _read_for(path, instrument, client.get(route)["axis"])
        rows = _rows(spectra.rows, batch)
        now = to_micros(parse_time(client.get("/service")["time"]))
        began = time.monotonic()
        timed = sorted(zip(timing.times(spectra.rows, rows, now), rows, strict=True))
        if not timing.pace:
            refuse_future("the last row's time", timed[-1][0], now)
        size = min(_ROWS_A_REQUEST, _VALUES_A_REQUEST // len(spectra.axis))
        size = 1 if timing.pace else size
        qualities: dict[str, Counter[str]] = defaultdict(Counter)
        console = Console(stderr=True)
        with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
            for first in progress.track(range(0, len(timed), size), description="Replaying"):
                part = timed[first : first + size]
                if timing.pace:
                    time.sleep(max(0, (part[0][0] - now) / SECOND - (time.monotonic() - began)))
                body = [{"time": to_text(t), "values": spectra.values[r].copy()} for t, r in part]
                try:
                    results = client.post(f"{route}/measurements", body)
                except ServiceError as error:
                    raise InputError(f"{error} ({first} rows had been stored)") from None
                for result in results:
                    for name, prediction in result["predictions"].items():
                        qualities[name][prediction["quality"]] += 1
    span = f"{to_text(timed[0][0])} to {to_text(timed[-1][0])}"
    print(f"Replayed {len(timed)} measurements to {instrument}, {span}")
    for name, counts in qualities.items():
        print(f"  {name}: " + ", ".join(f"{n} {quality}" for quality, n in counts.most_common()))


def _read_for(path: Path, instrument: str, described: dict[str, object] | None) -> Spectra:
    if described is None:
        raise InputError(f"instrument {instrument!r} has no axis yet: put one in the plant file")
    axis = Axis.from_json(described)
    if axis.names:
        return read_variables(path, axis.names)
    spectra = read_spectra(path)
    own = spectra.axis
    alike = own.points.shape == axis.points.shape and np.allclose(own.points, axis.points, 1e-6, 0)
    if not alike or (own.unit and axis.unit and own.unit != axis.unit):
        raise InputError(
            f"{path} has {own}, but instrument {instrument!r} has {axis}, and the points must be "
            "the same: give the instrument the file's axis in the plant file"
        )
    return spectra


def _rows(table: Table, batch: str | None) -> Sequence[int]:
    if batch is None:
        return range(len(table))
    batches = table.text(table.find("batch_id") or "batch")
    if batch not in batches:
        known = ", ".join(list(dict.fromkeys(batches))[:10])
        raise InputError(f"{table.source} has no batch {batch!r}: it has {known}")
    return [row for row, each in enumerate(batches) if each == batch]
