"""Running a collector: its drivers, its spool and its uplink, started and stopped together."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from itertools import count

from brothwatch.collector.settings import CollectorSettings
from brothwatch.collector.timekeeping import Timekeeper, estimate
from brothwatch.collector.uplink import Uplink
from brothwatch.engine.clock import (
    CLOCK_TOLERANCE,
    SECOND,
    Clock,
    parse_time,
    system_clock,
    to_micros,
)
from brothwatch.spool import forwarding
from brothwatch.spool.disk import OF_COLLECTOR, Spool, SpoolError
from brothwatch.spool.forwarding import Forwarder, new_run
from brothwatch.spool.items import Reminder, Told, pack
from brothwatch.spool.pieces import AwayError, BarredError, Piece, RefusedError, Timing
from brothwatch.spool.sink import ItemSink
from brothwatch_drivers.supervision import keep_running
from brothwatch_drivers.waiting import stop
from brothwatch_models.errors import InputError

log = logging.getLogger(__name__)


def _steady_clock() -> int:
    return time.monotonic_ns() // 1000


class Collector:
    """Sends an open spool on, with the times in it put on the service's clock."""

    def __init__(self, spool: Spool, uplink: Uplink, clock: Clock, steady: Clock) -> None:
        self.spool, self.uplink = spool, uplink
        self._time = Timekeeper(clock, steady, self._begin_run)
        self._steps: dict[str, int] = {}
        self.forwarder = Forwarder(spool, self, self._time.now)

    def sink(self, instrument: str) -> "CollectorSink":
        return CollectorSink(self, instrument)

    async def take(self, piece: Piece) -> None:
        if piece.items:
            self._time.now()
            if self._time.offset is None:
                await self._send(Piece(piece.standings))
            piece = piece._replace(timing=self._timing(piece.items[0].stamp.run))
        await self._send(piece)

    def _begin_run(self, step: int) -> None:
        self._steps[self.forwarder.run] = step
        self.forwarder.run = new_run()

    async def _send(self, piece: Piece) -> None:
        if abs(offset := self._time.offset or 0) > CLOCK_TOLERANCE:
            error = {"clock_error_s": -round(offset / SECOND)}
            standings = {n: each.model_copy(update=error) for n, each in piece.standings.items()}
            piece = piece._replace(standings=standings)
        tries: list[tuple[int, str]] = []
        theirs = await self.uplink.send(
            piece, lambda: tries.append((self._time.now(), self.forwarder.run))
        )
        (sent_at, run), answered_at = tries[-1], self._time.now()
        if run != self.forwarder.run:
            return
        self._time.compare(sent_at, to_micros(parse_time(theirs)), answered_at)
        timing = Timing(offset=self._time.offset or 0)
        if timing != self.spool.timings.get(run):
            known = {**self.spool.timings, run: timing}
            waiting = [each for each in await self.spool.runs() if each != run]
            runs = [*(r for r in known if r != run and r not in waiting), *waiting, run]
            await self.spool.keep_timings(estimate(runs, known, self._steps) | {run: timing})

    def _timing(self, run: str) -> Timing:
        if self._time.offset is None:
            raise AwayError("this computer's clock keeps stepping")
        return self.spool.timings.get(run) or Timing(offset=self._time.offset, guessed=True)


class CollectorSink(ItemSink):
    """The `Sink` of one instrument on a collector. Its notes have a copy in the spool."""

    def __init__(self, collector: Collector, instrument: str) -> None:
        super().__init__()
        self._collector, self._instrument = collector, instrument

    async def _keep(self, told: Told) -> None:
        forwarder = self._collector.forwarder
        await forwarder.put(pack(self._instrument, forwarder.stamp(), told))
        if isinstance(told, Reminder):
            with suppress(SpoolError):
                await forwarder.spool.keep_notes(self._instrument, {told.key: told.note})

    async def _load_notes(self) -> Mapping[str, str]:
        """The service's, once it has what waits here: it may know more than this spool."""
        forwarder, name = self._collector.forwarder, self._instrument
        while forwarder.waiting(name).items and not (forwarder.away or name in forwarder.barred):
            await asyncio.sleep(forwarding.RETRY_S)
        spool, is_ahead = forwarder.spool, bool(forwarder.waiting(name).items)
        own, mark = await spool.notes(name), f"has notes of {name}"
        theirs = await self._ask(insist=not own and mark not in await spool.notes(OF_COLLECTOR))
        if theirs is None:
            return own
        notes = {**theirs, **own} if is_ahead else theirs
        with suppress(SpoolError):
            await spool.keep_notes(name, {k: notes.get(k) for k, _ in own.items() ^ notes.items()})
            await spool.keep_notes(OF_COLLECTOR, {mark: "yes"})
        return notes

    async def _ask(self, *, insist: bool) -> Mapping[str, str] | None:
        """With a new spool and no answer, a driver would take again all that it ever took."""
        for attempt in count():
            with suppress(AwayError, BarredError, RefusedError):
                return await self._collector.uplink.notes(self._instrument)
            if not insist:
                break
            if not attempt:
                log.warning(
                    "%s: the spool is new, so its driver waits until the service has said what "
                    "was read before",
                    self._instrument,
                )
            await asyncio.sleep(forwarding.RETRY_S)
        return None


@asynccontextmanager
async def collecting(
    settings: CollectorSettings,
    token: str | None,
    clock: Clock = system_clock,
    steady: Clock = _steady_clock,
) -> AsyncIterator[Collector]:
    """Collect until the block ends. `steady` is a clock that is never set, in microseconds."""
    if not settings.urls:
        raise InputError(
            "the service's address is missing: give --url, or urls in a [[collectors]] table with "
            f'id = "{settings.id}"'
        )
    token_of = partial(settings.token_of, fallback=token)
    for name in settings.reactors:
        token_of(name)
    async with AsyncExitStack() as stack:
        uplink = Uplink(settings.urls, settings.ca_file, settings.id, token_of)
        stack.push_async_callback(uplink.close)
        collector = Collector(Spool(settings.spool, settings.spool_limit_mb), uplink, clock, steady)
        stack.push_async_callback(collector.forwarder.close)
        await collector.spool.open()
        with suppress(SpoolError):
            await collector.spool.keep_notes(OF_COLLECTOR, {"id": settings.id})
        collector.forwarder.reactors = settings.reactors
        collector.forwarder.start()
        tasks = [
            asyncio.create_task(keep_running(driver, collector.sink(name), name=name))
            for name, driver in settings.drivers.items()
        ]
        try:
            yield collector
        finally:
            await stop(*tasks)
