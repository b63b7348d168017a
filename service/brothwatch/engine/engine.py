"""The running engine: the writer, the feed and the drivers, with one owner for their tasks."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from contextvars import Context
from functools import partial
from typing import Any, TypeVar

from brothwatch.engine import freshness, handing_over, rebuilding
from brothwatch.engine.access import Access
from brothwatch.engine.accounts import SERVICE, set_up_administrator
from brothwatch.engine.alarms import coverage, instruments, lifecycle
from brothwatch.engine.clock import Clock, system_clock, to_text
from brothwatch.engine.columns import Columns
from brothwatch.engine.duty import Duty
from brothwatch.engine.errors import ConflictError, OverloadedError
from brothwatch.engine.feed import Feed
from brothwatch.engine.ingest import Delivery
from brothwatch.engine.jobs import Jobs
from brothwatch.engine.library import Library
from brothwatch.engine.meters import Meters
from brothwatch.engine.overview import read_ahead
from brothwatch.engine.packing import Packer
from brothwatch.engine.plant import Instrument, Plant
from brothwatch.engine.polling import Pollers, SpoolSettings, store_piece
from brothwatch.engine.reloading import adopt
from brothwatch.engine.retention.keeper import Keeper
from brothwatch.engine.slow import lanes
from brothwatch.engine.standing_by import Follower, record_takeover
from brothwatch.engine.state import State, Turn
from brothwatch.engine.uploads import Uploads
from brothwatch.engine.workbench.watching import DriftWatch
from brothwatch.engine.writer import Writer
from brothwatch.store import Snapshot, Store, StoreUnavailableError
from brothwatch_drivers.measurement import Measurement
from brothwatch_drivers.waiting import alongside

log = logging.getLogger(__name__)

T = TypeVar("T")

_TICK_S = 0.5
# Quicker than events can come, and slow enough that ids stay exact in JavaScript.
_MICROSECONDS_AN_EVENT = 10
_MOST_LONG_READS = 128


class Engine:
    """What every face of the service talks to. Start one with `running`."""

    def __init__(
        self,
        store: Store,
        spool: SpoolSettings,
        clock: Clock,
        read_plant: Callable[[], Plant] | None,
    ) -> None:
        self.plant, self.store, self.clock = Plant(), store, clock
        self.library = Library()
        self.columns = Columns(self.library)
        self.feed = Feed(store)
        self.meters = Meters()
        self.writer = Writer(
            store,
            clock,
            lambda read: State(read, self.plant, self.library, lambda m: self.lanes.wake(m)),
            self.feed.publish,
            self.meters,
        )
        self.lanes: lanes.Lanes = lanes.Lanes(store.url, self.writer)
        self.jobs = Jobs(store.url, self.writer, clock)
        self.drift_watch = DriftWatch(self.read, self.writer, self.library, lambda: self.plant)
        self.packer = Packer(self.read, self.writer, self.library)
        self.uploads = Uploads(clock)
        self.keeper = Keeper(self)
        self.pollers = Pollers(self.writer, clock, self.meters, spool)
        self.reads_instruments = False
        self._read_plant, self._adopting = read_plant, asyncio.Lock()
        self._long_reads, self._reading_much = 0, asyncio.Semaphore(2)
        self.access = Access(self.writer)
        self.duty = Duty(store.lease, self.writer)
        self.follower = Follower(self.read, self.feed, self.access, lambda: self.plant, read_plant)
        # The administrator's token, on the start that made one.
        self.new_token: str | None = None
        # Rises twice a second while the writer commits. Every heartbeat follows it.
        self.ticks = 0

    async def adopt(self, who: str, plant: Plant) -> dict[str, Any]:
        """Serve this plant from now on. The driver of an unchanged instrument runs on."""
        async with self._adopting:
            await self.pollers.stop_unless_in(plant)
            try:
                report = await self.writer.run(lambda turn: adopt(turn, who, plant))
                self.plant = plant
            finally:
                if self.reads_instruments:  # a reload may end after its term
                    # Drivers outlast the request, and must not take on its stated reason.
                    Context().run(self.pollers.start, self.plant)
        return report

    async def reload(self, who: str) -> dict[str, Any]:
        """Read the plant file again. One with a mistake changes nothing."""
        if self._read_plant is None:
            raise ConflictError("the service has no plant file: start it with --config")
        return await self.adopt(who, await asyncio.to_thread(self._read_plant))

    async def push(
        self, instrument: Instrument, measurements: Sequence[Measurement]
    ) -> list[bytes]:
        """Store and score measurements, all or none. Returns their results as JSON."""
        return await self.writer.deliver(Delivery(instrument, measurements, self.clock(), False))

    async def read(self, question: Callable[[Snapshot], T]) -> T:
        """Ask the store something, off the event loop."""

        def ask() -> T:
            with self.store.read() as snapshot:
                return question(snapshot)

        return await asyncio.to_thread(ask)

    async def read_much(self, question: Callable[[Snapshot], T]) -> T:
        """`read` for what may take seconds. Few run at once, so that quick reads never wait."""
        if self._long_reads >= _MOST_LONG_READS:
            raise OverloadedError(f"{self._long_reads} long reads are waiting")
        self._long_reads += 1
        try:
            async with self._reading_much:
                return await self.read(question)
        finally:
            self._long_reads -= 1

    async def tick(self) -> None:
        """Act on what the passing of time alone has changed."""
        await self.writer.run(_review)
        self.ticks += self.writer.failure is None

    async def take_handed_over(self) -> None:
        if mailbox := self.store.mailbox:
            take = partial(store_piece, self.writer, self.meters)
            await handing_over.answer_requests(mailbox, take)

    async def catch_up(self, names: Collection[str] | None = None) -> None:
        """Return when the rebuilds named, or all, are done."""
        while await self.writer.run(lambda turn: rebuilding.advance(turn, names)):
            pass


def _announce_restart(turn: Turn) -> None:
    """Number events on from the clock, so that a restored database never reuses an id it lost."""
    if turn.state.last_event:
        turn.state.last_event = max(turn.state.last_event, turn.now // _MICROSECONDS_AN_EVENT)
        turn.emit("restart", None, {"time": to_text(turn.now)})


def _review(turn: Turn) -> None:
    # Asking something keeps an idle writer aware of a database that has gone away.
    turn.store.last_id("events")
    for instrument in turn.state.plant.instruments.values():
        freshness.review(turn, instrument)
        instruments.on_tick(turn, instrument)
    for reactor in turn.state.plant.reactors:
        coverage.on_tick(turn, reactor.id)
    instruments.withdraw_departed(turn)
    lifecycle.expire_shelves(turn)


async def _repeat(chore: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(_TICK_S)
        try:
            with suppress(OverloadedError, StoreUnavailableError):
                await chore()
        except Exception:
            log.exception("The engine's %s failed", chore.__name__)


def _repeating(*chores: Callable[[], Awaitable[None]]) -> AbstractAsyncContextManager[None]:
    return alongside(*map(_repeat, chores))


@asynccontextmanager
async def _working(engine: Engine, admin_token: str | None, epoch: int) -> AsyncIterator[None]:
    """One term as the active service. All that it starts is stopped, and can start again."""
    try:
        await engine.writer.run(_announce_restart)
        if takeover := engine.store.lease.takeover:
            await engine.writer.run(lambda turn: record_takeover(turn, takeover))
        engine.reads_instruments = True
        await engine.adopt(SERVICE, await engine.follower.plant_to_serve())
        made = await engine.access.change(lambda turn: set_up_administrator(turn, admin_token))
        engine.new_token = made or engine.new_token
        await engine.writer.run(lanes.resume)
        await engine.read(
            lambda store: read_ahead(
                store, engine.library, engine.columns, engine.plant.reactors, engine.clock()
            )
        )
        await engine.tick()
        engine.duty.term = epoch
        async with _repeating(
            engine.tick,
            engine.catch_up,
            engine.drift_watch.watch_drift,
            engine.packer.pack_trends,
            engine.uploads.expire,
            engine.keeper.retain,
            engine.access.keep_sessions,
            engine.take_handed_over,
        ):
            yield
    finally:
        engine.duty.term, engine.reads_instruments = None, False
        await engine.pollers.stop_unless_in(Plant())
        await engine.lanes.close()
        engine.lanes = lanes.Lanes(engine.store.url, engine.writer)
        await engine.jobs.close()
        await engine.uploads.close()


@asynccontextmanager
async def _standing_by(engine: Engine) -> AsyncIterator[None]:
    done = False

    async def hand_over() -> None:
        nonlocal done
        if not done and (mailbox := engine.store.mailbox):
            await handing_over.hand_over(engine.pollers.spool, mailbox, engine.clock)
            done = True

    async with _repeating(engine.follower.keep_up, hand_over):
        yield


@asynccontextmanager
async def running(
    plant: Plant,
    store: Store,
    spool: SpoolSettings,
    clock: Clock = system_clock,
    read_plant: Callable[[], Plant] | None = None,
    admin_token: str | None = None,
) -> AsyncIterator[Engine]:
    """An engine that polls its instruments whenever it has the lease, until the block ends."""
    engine = Engine(store, spool, clock, read_plant)
    engine.plant, store.lease.fit = plant, engine.duty.fit

    def part(epoch: int | None) -> AbstractAsyncContextManager[None]:
        return _standing_by(engine) if epoch is None else _working(engine, admin_token, epoch)

    try:
        if store.lease.epoch is None:
            await engine.follower.keep_up()
        async with engine.duty.following(engine.duty.epoch, part):
            yield engine
    finally:
        await engine.writer.close()
