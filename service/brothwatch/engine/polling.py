"""Where a driver's deliveries meet the writer."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from brothwatch.engine import freshness, gaps
from brothwatch.engine.clock import Clock
from brothwatch.engine.errors import OverloadedError
from brothwatch.engine.ingest import Delivery
from brothwatch.engine.plant import Instrument
from brothwatch.engine.writer import Writer
from brothwatch.store import StoreUnavailableError
from brothwatch_drivers.driver import DriverError, Health
from brothwatch_drivers.measurement import Measurement

_RETRY_S = 0.5


class EngineSink:
    """The `Sink` of one polled instrument. It waits out a full queue or an absent database."""

    def __init__(self, writer: Writer, clock: Clock, instrument: Instrument) -> None:
        self._writer, self._clock, self._instrument = writer, clock, instrument

    async def measurement(self, measurement: Measurement) -> None:
        _check(measurement)
        delivery = Delivery(self._instrument, [measurement], self._clock(), polled=True)
        await _persist(lambda: self._writer.deliver(delivery))

    async def gap(self, reason: str, missed: int | None = None) -> None:
        instrument, now = self._instrument, self._clock()
        await _persist(
            lambda: self._writer.run(lambda t: gaps.record_gap(t, instrument, reason, missed, now))
        )

    async def health(self, health: Health, message: str = "") -> None:
        instrument = self._instrument
        await _persist(
            lambda: self._writer.run(lambda t: freshness.set_health(t, instrument, health, message))
        )


async def _persist(attempt: Callable[[], Awaitable[Any]]) -> None:
    while True:
        try:
            await attempt()
        except (OverloadedError, StoreUnavailableError):
            await asyncio.sleep(_RETRY_S)
        else:
            return


def _check(measurement: Measurement) -> None:
    """Drivers may be anyone's: what is stored under an axis must fit it."""
    if measurement.time is not None and measurement.time.tzinfo is None:
        raise DriverError(
            f"the driver gave the time {measurement.time} without a zone: "
            "set the instrument's timezone"
        )
    for array in (measurement.values, measurement.dark):
        if array is not None and (
            array.shape != (len(measurement.axis),) or array.dtype.kind != "f"
        ):
            raise DriverError(
                f"the driver gave {array.dtype} values of shape {array.shape} for an axis of "
                f"{measurement.axis}: it must give one float for each"
            )
