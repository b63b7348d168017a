"""Turning a driver's calls into items, alike in the service and in a collector."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from brothwatch.spool.items import (
    BatchTag,
    Missed,
    Reminder,
    Report,
    Told,
    Unreadable,
    escaped,
    tidy,
    unescaped,
)
from brothwatch_drivers.driver import DriverError, Health
from brothwatch_drivers.measurement import Measurement

_EPOCH = datetime.fromtimestamp(0, UTC)


class ItemSink(ABC):
    """The `Sink` of one instrument. It has one item under way at a time."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._notes: dict[str, str] | None = None

    @abstractmethod
    async def _keep(self, told: Told) -> None:
        """Return once this is on disk."""

    @abstractmethod
    async def _load_notes(self) -> Mapping[str, str]:
        """The instrument's notes, escaped."""

    async def measurement(self, measurement: Measurement) -> None:
        _check(measurement)
        if reasons := tuple(map(tidy, measurement.reasons)):
            measurement = replace(measurement, reasons=reasons)
        await self._tell(measurement)

    async def gap(self, reason: str, missed: int | None = None) -> None:
        await self._tell(Missed(reason=tidy(reason), missed=missed and int(missed)))

    async def health(self, health: Health, message: str = "") -> None:
        await self._tell(Report(health=health, message=tidy(message)))

    async def unreadable(self, name: str, cause: str | None) -> None:
        await self._tell(Unreadable(name=tidy(name, 300), cause=cause and tidy(cause)))

    async def batch(self, batch_id: str | None, time: datetime | None = None) -> None:
        name = tidy(batch_id or "").strip() or None
        since = (time - _EPOCH) // timedelta(microseconds=1) if time and time.tzinfo else None
        await self._tell(BatchTag(batch=name, since=since))

    async def remember(self, key: str, note: str | None) -> None:
        await self._tell(Reminder(key=escaped(key), note=note and escaped(note)))
        if self._notes is not None:
            self._notes.pop(key, None)
            self._notes |= {} if note is None else {key: note}

    async def recall(self) -> Mapping[str, str]:
        async with self._turn:
            if self._notes is None:
                notes = await self._load_notes()
                self._notes = {unescaped(key): unescaped(note) for key, note in notes.items()}
        return dict(self._notes)

    async def _tell(self, told: Told) -> None:
        async with self._turn:
            await self._keep(told)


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
