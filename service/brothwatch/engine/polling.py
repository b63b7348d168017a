"""Where drivers' deliveries meet the writer."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from datetime import datetime
from typing import TypeVar

from brothwatch.engine import gaps
from brothwatch.engine.alarms.instruments import on_unreadable
from brothwatch.engine.batch_tag import follow_tag
from brothwatch.engine.clock import Clock, to_micros
from brothwatch.engine.errors import OverloadedError
from brothwatch.engine.health import set_health
from brothwatch.engine.ingest import Delivery
from brothwatch.engine.plant import Instrument, Plant
from brothwatch.engine.state import Turn
from brothwatch.engine.writer import Writer
from brothwatch.store import StoreUnavailableError
from brothwatch_drivers.driver import DriverError, Health
from brothwatch_drivers.measurement import Measurement
from brothwatch_drivers.supervision import keep_running

T = TypeVar("T")

_RETRY_S = 0.5


class Pollers:
    """Owns the task of each instrument that has a driver."""

    def __init__(self, writer: Writer, clock: Clock) -> None:
        self._writer, self._clock = writer, clock
        self._tasks: dict[str, tuple[Instrument, asyncio.Task[None]]] = {}

    async def stop_unless_in(self, plant: Plant) -> None:
        """Stop the drivers of instruments that this plant lacks, or defines otherwise."""
        going = [
            name for name, (old, _) in self._tasks.items() if plant.instruments.get(name) != old
        ]
        tasks = [self._tasks.pop(name)[1] for name in going]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def start(self, plant: Plant) -> None:
        for name, instrument in plant.instruments.items():
            if instrument.poller is not None and name not in self._tasks:
                sink = EngineSink(self._writer, self._clock, instrument)
                task = asyncio.create_task(keep_running(instrument.poller, sink, name=name))
                self._tasks[name] = (instrument, task)


class EngineSink:
    """The `Sink` of one polled instrument. It waits out a full queue or an absent database."""

    def __init__(self, writer: Writer, clock: Clock, instrument: Instrument) -> None:
        self._writer, self._clock, self._instrument = writer, clock, instrument
        self._notes = f"driver/{instrument.id}"

    async def measurement(self, measurement: Measurement) -> None:
        _check(measurement)
        delivery = Delivery(self._instrument, [measurement], self._clock(), polled=True)
        await _persist(lambda: self._writer.deliver(delivery))

    async def gap(self, reason: str, missed: int | None = None) -> None:
        now = self._clock()
        await self._run(lambda t: gaps.record_gap(t, self._instrument, _text(reason), missed, now))

    async def health(self, health: Health, message: str = "") -> None:
        await self._run(lambda turn: set_health(turn, self._instrument, health, _text(message)))

    async def unreadable(self, name: str, cause: str | None) -> None:
        said = None if cause is None else _text(cause)
        await self._run(lambda turn: on_unreadable(turn, self._instrument, _text(name, 300), said))

    async def batch(self, batch_id: str | None, time: datetime | None = None) -> None:
        name = _text(batch_id or "").strip() or None
        since = None if time is None or time.tzinfo is None else to_micros(time)
        await self._run(lambda turn: follow_tag(turn, self._instrument, name, since))

    async def remember(self, key: str, note: str | None) -> None:
        # Escaped, since a file's name need not be valid text. The engine holds none in memory.
        states = {(self._notes, _escaped(key)): None if note is None else _escaped(note)}
        await self._run(lambda turn: turn.store.save_states(states))

    async def recall(self) -> Mapping[str, str]:
        notes = await self._run(lambda turn: turn.store.states(self._notes))
        return {_unescaped(key): _unescaped(note) for key, note in notes.items()}

    async def _run(self, command: Callable[[Turn], T]) -> T:
        return await _persist(lambda: self._writer.run(command))


async def _persist(attempt: Callable[[], Awaitable[T]]) -> T:
    while True:
        try:
            return await attempt()
        except (OverloadedError, StoreUnavailableError):
            await asyncio.sleep(_RETRY_S)


def _text(words: str, most: int = 2000) -> str:
    return "".join(each if each.isprintable() else " " for each in words[:most])


def _escaped(text: str) -> str:
    return text.encode("unicode_escape").decode()


def _unescaped(text: str) -> str:
    return text.encode().decode("unicode_escape")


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
