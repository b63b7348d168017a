"""Giving a file's rows their times, and pushing them."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from brothwatch.cli.output import progress_bar
from brothwatch.client import Client, ServiceError, route
from brothwatch.engine.clock import (
    SECOND,
    SECONDS_IN,
    parse_time,
    refuse_future,
    to_micros,
    to_text,
)
from brothwatch.transfer.keys import key_column, stated_time_unit
from brothwatch.transfer.matching import check_points, check_units
from brothwatch_drivers.formats import Spectra, Table, read_spectra, read_variables
from brothwatch_drivers.formats.times import DateOrder
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError

_VALUES_A_REQUEST = 100_000
_ROWS_A_REQUEST = 500


@dataclass(frozen=True)
class Timing:
    start: str | None
    interval: float | None
    column: str | None
    unit: str | None
    timezone: str | None
    date_order: DateOrder | None
    pace: bool
    until_now: bool

    def times(self, table: Table, rows: Sequence[int], now: int) -> tuple[list[int], int]:
        """The time of each of these rows, and the time that they count from."""
        stamps, are_dates = self._stamps(table, rows)
        if self.start is not None:
            shift = to_micros(parse_time(self.start)) - (min(stamps) if are_dates else 0)
        elif self.pace:
            shift = now - min(stamps)
        else:
            shift = 0 if are_dates and not self.until_now else now - max(stamps)
        if not 0 <= min(stamps) + shift <= max(stamps) + shift < 2 * now:
            raise InputError("the rows' times span decades: check --interval and --time-unit")
        for stamp, count in Counter(stamps).items():
            if count > 1:
                first, second = [r for r, s in zip(rows, stamps, strict=True) if s == stamp][:2]
                raise InputError(
                    f"{table.source}: {table.place(first)} and {table.place(second)} have the same "
                    "time: choose one batch with --batch, or give --interval"
                )
        return [stamp + shift for stamp in stamps], shift + min(
            stamps if are_dates else [0, *stamps]
        )

    def _stamps(self, table: Table, rows: Sequence[int]) -> tuple[list[int], bool]:
        column = key_column(table, "time", self.column)
        if self.interval is not None or column is None:
            interval = 1 if self.interval is None else self.interval
            if not 1e-6 <= interval <= 1e9:
                raise InputError(f"--interval is {interval:g}: give a number of seconds above 0")
            return [round(index * interval * SECOND) for index in range(len(rows))], False
        stamps: list[int | None]
        try:
            numbers = table.numbers(column)
        except InputError:
            dates = table.times(column, self.timezone)
            stamps, are_dates = [None if each is None else to_micros(each) for each in dates], True
        else:
            unit = stated_time_unit(table, column, self.unit) or "h"
            if unit not in SECONDS_IN:
                raise InputError(f"{table.source}: {column!r} counts samples: give --interval")
            elapsed = numbers * SECONDS_IN[unit] * SECOND
            stamps, are_dates = [round(t) if np.isfinite(t) else None for t in elapsed], False
        for row in rows:
            if stamps[row] is None:
                raise InputError(
                    f"{table.source}, {table.place(row)} has no time: add one, or give --interval"
                )
        return [stamps[row] or 0 for row in rows], are_dates


@dataclass(frozen=True)
class OwnBatch:
    """A batch that is started for the rows."""

    id: str
    product: str | None
    ends: bool

    def start(self, client: Client, reactor: str, started_at: int) -> None:
        """Start it, unless the same replay has done so before."""
        wished = {
            "id": self.id,
            "reactor": reactor,
            "started_at": to_text(started_at),
            "product": self.product,
        }
        known = client.items("/batches", reactor=reactor, voided=False)
        if not any(wished.items() <= each.items() for each in known):
            client.post("/batches", wished)
        print(f"Batch {self.id} started on {reactor} at {to_text(started_at)}")

    def finish(self, client: Client, last: int) -> None:
        """Tell of its alarms, which its end would suppress, and end it if that is wished."""
        for alarm in reversed(list(client.items("/alarms", batch=self.id))):
            print(f"  {alarm['kind']} alarm at {alarm['time']}: {alarm['message']}")
        if self.ends:
            client.post(route("batches", self.id, "end"), {"ended_at": to_text(last + 1)})
            print(f"Batch {self.id} ended")


def replay_file(
    client: Client,
    path: Path,
    instrument: str,
    batch: str | None,
    timing: Timing,
    own: OwnBatch | None,
) -> None:
    described = client.get(route("instruments", instrument))
    spectra = _read_for(path, instrument, described["axis"], timing.date_order)
    rows = _rows(spectra.rows, batch)
    now = to_micros(parse_time(client.get("/service")["time"]))
    began = time.monotonic()
    times, origin = timing.times(spectra.rows, rows, now)
    timed = sorted(zip(times, rows, strict=True))
    if not timing.pace:
        refuse_future("the last row's time", timed[-1][0], now)
    if own:
        own.start(client, described["reactor"], origin)
    size = 1 if timing.pace else min(_ROWS_A_REQUEST, _VALUES_A_REQUEST // len(spectra.axis))
    qualities: dict[str, Counter[str]] = defaultdict(Counter)
    with progress_bar("Replaying") as show:
        for first in range(0, len(timed), size):
            part = timed[first : first + size]
            if timing.pace:
                time.sleep(max(0, (part[0][0] - now) / SECOND - (time.monotonic() - began)))
            body = [_measurement(spectra, row, at) for at, row in part]
            try:
                results = client.post(route("instruments", instrument, "measurements"), body)
            except ServiceError as error:
                raise InputError(f"{error} ({first} rows had been stored)") from None
            for result in results:
                for name, prediction in result["predictions"].items():
                    qualities[name][prediction["quality"]] += 1
            show((first + len(part)) / len(timed))
    span = f"{to_text(timed[0][0])} to {to_text(timed[-1][0])}"
    print(f"Replayed {len(timed)} measurements to {instrument}, {span}")
    for name, counts in qualities.items():
        print(f"  {name}: " + ", ".join(f"{n} {quality}" for quality, n in counts.most_common()))
    if own:
        own.finish(client, timed[-1][0])


def _measurement(spectra: Spectra, row: int, at: int) -> dict[str, Any]:
    dark = spectra.dark_of(row)
    return {
        "time": to_text(at),
        "values": spectra.values[row].copy(),
        "dark": None if dark is None else dark.copy(),
        "settings": dict(spectra.settings[row]),
    }


def _read_for(
    path: Path, instrument: str, described: dict[str, object] | None, order: DateOrder | None
) -> Spectra:
    if described is None:
        raise InputError(f"instrument {instrument!r} has no axis yet: put one in the plant file")
    axis = Axis.from_json(described)
    if not axis.names:
        spectra = read_spectra(path, date_order=order)
        check_points(path, spectra.axis, instrument, axis)
        return spectra
    spectra = read_variables(path, axis.names, date_order=order)
    check_units(path, spectra.axis, instrument, axis)
    return spectra


def _rows(table: Table, batch: str | None) -> Sequence[int]:
    if batch is None:
        return range(len(table))
    batches = table.text(key_column(table, "batch", None) or "batch")
    if batch not in batches:
        known = ", ".join(list(dict.fromkeys(batches))[:10])
        raise InputError(f"{table.source} has no batch {batch!r}: it has {known}")
    return [row for row, each in enumerate(batches) if each == batch]
