"""Plays spectra through a simulated analyser, at a pace."""

import asyncio
import math
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from brothwatch_drivers.simulators.opcua_server import SimAnalyser
from brothwatch_models.arrays import FloatArray
from brothwatch_models.errors import InputError


@dataclass(frozen=True, eq=False)
class Playback:
    """Spectra to publish, with counters from 1. None is ever stamped in the future.

    Attributes
    ----------
    spectra : ndarray of shape (n, points)
    interval : float
        Seconds between two spectra.
    skip : collection of int
        Counters to leave out, as if those spectra had been missed.
    hours : ndarray of shape (n,), or None
        Stamp the spectra this far into a back-dated batch, and not with the present.
    """

    spectra: FloatArray
    interval: float
    skip: Collection[int] = ()
    hours: FloatArray | None = None

    def __post_init__(self) -> None:
        if not (math.isfinite(self.interval) and 0.001 <= self.interval <= 86400):
            raise InputError(f"the interval is {self.interval:g} s: give 0.001 to 86400 s")
        for counter in self.skip:
            if not 1 <= counter <= len(self.spectra):
                raise InputError(
                    f"counter {counter} cannot be skipped: give 1 to {len(self.spectra)}"
                )

    def batch_start(self, now: datetime) -> datetime:
        """The latest start for which a playback from `now` stamps nothing in the future."""
        if self.hours is None:
            return now
        lead = max(
            3600 * hour - row * self.interval for row, hour in enumerate(self.hours.tolist())
        )
        return now - timedelta(seconds=lead)

    async def play(
        self, analyser: SimAnalyser, start: datetime | None = None, channel: str | None = None
    ) -> None:
        """Publish them all. `start` is the back-dated batch's, by default `batch_start`."""
        start = start or self.batch_start(datetime.now(UTC))
        clock = asyncio.get_running_loop().time
        due = clock()
        for row, values in enumerate(self.spectra):
            await asyncio.sleep(due - clock())
            # After a stall, carry on at the pace: a burst is not what an analyser would send.
            due = max(due + self.interval, clock() + self.interval / 2)
            time = datetime.now(UTC)
            if self.hours is not None:
                time = min(time, start + timedelta(hours=float(self.hours[row])))
            if row + 1 not in self.skip:
                await analyser.publish(values, time, channel=channel, counter=row + 1)
