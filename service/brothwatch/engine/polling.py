"""Where drivers' deliveries meet the writer, or else wait in the spool."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from brothwatch.engine import spooled
from brothwatch.engine.admission import is_recognisable
from brothwatch.engine.clock import Clock
from brothwatch.engine.errors import ConflictError, NotFoundError, OverloadedError
from brothwatch.engine.ingest import Delivery
from brothwatch.engine.meters import Meters
from brothwatch.engine.plant import Instrument, Plant
from brothwatch.engine.twins import Twins
from brothwatch.engine.writer import Writer
from brothwatch.spool.disk import DEFAULT_LIMIT_MB, Spool
from brothwatch.spool.forwarding import RETRY_S, Forwarder
from brothwatch.spool.items import Stamp, Told, pack
from brothwatch.spool.pieces import AwayError, BarredError, Piece, RefusedError
from brothwatch.spool.sink import ItemSink
from brothwatch.store import StoreUnavailableError
from brothwatch_drivers.measurement import Measurement
from brothwatch_drivers.supervision import keep_running
from brothwatch_drivers.waiting import stop
from brothwatch_models.errors import InputError

log = logging.getLogger(__name__)

# A database that takes longer than this may hang, and the instruments must be read meanwhile.
PATIENCE_S = 2.0

_AWAY = (OverloadedError, StoreUnavailableError)


class SpoolSettings(NamedTuple):
    path: Path
    limit_mb: float = DEFAULT_LIMIT_MB


class Pollers:
    """Owns the task of each instrument that the service reads itself, and holds their spool."""

    def __init__(self, writer: Writer, clock: Clock, meters: Meters, spool: SpoolSettings) -> None:
        self._writer, self._clock, self._meters, self.spool = writer, clock, meters, spool
        self._tasks: dict[str, tuple[Instrument, asyncio.Task[None]]] = {}
        self._way: _Way | None = None
        self.twins = Twins()  # among those that read the other instruments

    @property
    def forwarder(self) -> Forwarder | None:
        return self._way.forwarder if self._way else None

    async def stop_unless_in(self, plant: Plant) -> None:
        """Stop the drivers of instruments that this plant lacks, or defines otherwise.

        An empty plant also lets go of the spool.
        """
        going = [
            name for name, (old, _) in self._tasks.items() if plant.instruments.get(name) != old
        ]
        await stop(*(self._tasks.pop(name)[1] for name in going))
        if self._way and not plant.instruments:
            way, self._way = self._way, None
            await way.forwarder.close()

    def start(self, plant: Plant) -> None:
        own = {name: each for name, each in plant.instruments.items() if each.poller is not None}
        if own or self._way or self.spool.path.exists():
            self._opened().forwarder.reactors = {name: each.reactor for name, each in own.items()}
        for name, instrument in own.items():
            if instrument.poller is not None and name not in self._tasks:
                polling = keep_running(instrument.poller, self.sink(instrument), name=name)
                self._tasks[name] = (instrument, asyncio.create_task(polling))

    def sink(self, instrument: Instrument) -> "EngineSink":
        way = self._opened()
        way.forwarder.reactors = {**way.forwarder.reactors, instrument.id: instrument.reactor}
        return EngineSink(way, instrument)

    def _opened(self) -> "_Way":
        if self._way is None:
            self._way = _Way(self._writer, self._clock, self._meters, Spool(*self.spool))
            self._way.forwarder.start()
        return self._way


class _Way:
    """From the drivers to the writer: straight while that works, and else through the spool."""

    def __init__(self, writer: Writer, clock: Clock, meters: Meters, spool: Spool) -> None:
        self.writer, self._meters = writer, meters
        self.forwarder = Forwarder(spool, self, clock)
        self._flying: dict[Stamp, tuple[str, Told]] = {}
        self._diverted: dict[Stamp, asyncio.Future[None]] = {}

    async def keep(self, instrument: Instrument, told: Told) -> None:
        await self.forwarder.looked.wait()
        stamp = self.forwarder.stamp()
        if self.forwarder.holds(instrument.reactor):
            return await self.forwarder.put(pack(instrument.id, stamp, told))
        self._flying[stamp] = instrument.id, told
        try:
            async with asyncio.timeout(PATIENCE_S):
                await self._store(instrument, stamp, told)
        except (*_AWAY, TimeoutError):
            self._divert()
            await self._diverted[stamp]
        except asyncio.CancelledError:
            self._divert()
            raise
        finally:
            self._flying.pop(stamp, None)
            self._diverted.pop(stamp, None)

    def _divert(self) -> None:
        """Spool all that is under way, in its order. Some of it may be stored all the same."""
        while self._flying:
            stamp = next(iter(self._flying))
            name, told = self._flying.pop(stamp)
            self._diverted[stamp] = self.forwarder.put(pack(name, stamp, told))

    async def _store(self, instrument: Instrument, stamp: Stamp, told: Told) -> None:
        if isinstance(told, Measurement) and is_recognisable(told):
            await self.writer.deliver(Delivery(instrument, [told], stamp.at, polled=True))
        else:
            await self.writer.run(lambda turn: spooled.take_one(turn, instrument, stamp, told))
            self._meters.measurements[instrument.id] += isinstance(told, Measurement)

    async def take(self, piece: Piece) -> None:
        own = all(name in self.forwarder.reactors for name in piece.standings)
        await store_piece(self.writer, self._meters, piece, own=own)


async def store_piece(writer: Writer, meters: Meters, piece: Piece, *, own: bool = False) -> None:
    """What a spool's `Destination` does at the writer."""
    try:
        arrival = spooled.arrive(piece, own=own)
        sent = await writer.run(lambda turn: spooled.take_piece(turn, arrival))
    except _AWAY as error:
        raise AwayError(f"the database takes nothing: {error}") from None
    except (NotFoundError, ConflictError) as error:
        raise BarredError(str(error)) from None
    except InputError as error:
        raise RefusedError(str(error), final=True) from None
    except Exception as error:
        log.exception("A piece of the spool could not be stored")
        raise RefusedError(repr(error), final=False) from None
    meters.measurements.update(sent)


class EngineSink(ItemSink):
    """The `Sink` of one instrument that the service reads."""

    def __init__(self, way: _Way, instrument: Instrument) -> None:
        super().__init__()
        self._way, self._instrument = way, instrument

    async def _keep(self, told: Told) -> None:
        await self._way.keep(self._instrument, told)

    async def _load_notes(self) -> Mapping[str, str]:
        """They are in the database, once what waits has got there."""
        forwarder, name = self._way.forwarder, self._instrument.id
        scope = spooled.notes_scope(name)
        await forwarder.looked.wait()
        while True:
            with suppress(*_AWAY):
                if not forwarder.waiting(name).items:
                    return await self._way.writer.run(lambda turn: turn.store.states(scope))
            await asyncio.sleep(RETRY_S)
