"""Reading an instrument that measures only when asked, and keeps neither time nor count."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import NoReturn

import numpy as np

from brothwatch_drivers.driver import Health, Sink
from brothwatch_drivers.measurement import Measurement
from brothwatch_drivers.waiting import pause

# A detector's noise lets a few values come again by chance, but not this many in a row.
_TOO_MANY_REPEATS = 32


class Poller:
    """Asks for a measurement every `interval` seconds. Keep one for all of a driver's connections.

    It numbers the measurements, records the turns that were missed as a gap, makes a spectrum
    that repeats `bad`, and reports health: `failure` for as long as measurements are `bad`.
    """

    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._due: float | None = None
        self._previous: Measurement | None = None
        self._count = self._repeats = 0

    async def run(
        self, sink: Sink, measure: Callable[[], Awaitable[Measurement]], lost: asyncio.Event
    ) -> NoReturn:
        """Deliver until `measure` raises. Setting `lost` cuts a pause short."""
        clock = asyncio.get_running_loop().time
        delay = "the instrument could not be read"
        reported: tuple[Health, str] | None = None
        while True:
            began = clock()
            measurement = self._judge(await measure())
            if missed := self._schedule(began, clock()):
                await sink.gap(delay, missed)
            failed = measurement.quality == "bad"
            health: tuple[Health, str] = (
                ("failure", measurement.reasons[0]) if failed else ("normal", "")
            )
            if health != reported:
                await sink.health(*health)
                reported = health
            await sink.measurement(measurement)
            delay = "measurements fell due faster than they could be stored"
            await pause((self._due or 0) - clock(), unless=lost)

    def _schedule(self, began: float, ended: float) -> int:
        """Set when the next measurement is due, and count the turns missed before this one."""
        due = began if self._due is None else min(self._due, began)
        missed = int((began - due) / max(self._interval, ended - began))
        self._due = max((began if missed else due) + self._interval, ended)
        return missed

    def _judge(self, measurement: Measurement) -> Measurement:
        previous, self._previous = self._previous, measurement
        self._count += 1
        measurement = replace(measurement, counter=self._count)
        if measurement.axis.kind == "variables":  # these may stand still by right
            return measurement
        if previous is None or not np.array_equal(
            previous.values, measurement.values, equal_nan=True
        ):
            self._repeats = 0
            return measurement
        self._repeats += int(np.isfinite(measurement.values).sum())
        if self._repeats < _TOO_MANY_REPEATS:
            return measurement
        reason = "the values are frozen, the same as before to the last digit: check the detector"
        return replace(measurement, quality="bad", reasons=(reason, *measurement.reasons))
