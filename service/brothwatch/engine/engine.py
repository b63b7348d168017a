"""The running engine: the writer, the feed and the drivers, with one owner for their tasks."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

from brothwatch.engine import access, freshness
from brothwatch.engine.alarms import instruments, lifecycle
from brothwatch.engine.clock import Clock, system_clock
from brothwatch.engine.errors import OverloadedError
from brothwatch.engine.feed import Feed
from brothwatch.engine.ingest import Delivery
from brothwatch.engine.jobs import Jobs
from brothwatch.engine.library import Library
from brothwatch.engine.plant import Instrument, Plant
from brothwatch.engine.polling import EngineSink
from brothwatch.engine.state import State, Turn
from brothwatch.engine.writer import Writer
from brothwatch.store import Snapshot, Store, StoreUnavailableError
from brothwatch.store.records import Principal
from brothwatch_drivers.measurement import Measurement
from brothwatch_drivers.supervision import keep_running

log = logging.getLogger(__name__)

T = TypeVar("T")

_TICK_S = 0.5


class Engine:
    """What every face of the service talks to. Start one with `running`."""

    def __init__(self, plant: Plant, store: Store, clock: Clock) -> None:
        self.plant, self.store, self.clock = plant, store, clock
        self.library = Library()
        self.feed = Feed(store)
        self.writer = Writer(
            store, clock, lambda snapshot: State(snapshot, plant, self.library), self.feed.publish
        )
        self.jobs = Jobs(store.url, self.writer, clock)
        self._principals: dict[str, Principal] = {}

    async def set_up_access(self, admin_token: str | None) -> str | None:
        """Load the principals. Returns the administrator's token if one had to be made."""
        made = await self.writer.run(lambda turn: access.set_up_administrator(turn, admin_token))
        principals = await self.read(lambda store: store.records(Principal))
        self._principals = {each.secret_hash: each for each in principals}
        return made

    def principal(self, token: bytes) -> Principal | None:
        return self._principals.get(access.hash_token(token))

    def sink(self, instrument: Instrument) -> EngineSink:
        return EngineSink(self.writer, self.clock, instrument)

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

    async def tick(self) -> None:
        """Act on what the passing of time alone has changed."""
        await self.writer.run(_review)


def _review(turn: Turn) -> None:
    # Asking something keeps an idle writer aware of a database that has gone away.
    turn.store.last_id("events")
    for instrument in turn.state.plant.instruments.values():
        freshness.review(turn, instrument)
        instruments.on_tick(turn, instrument)
    instruments.withdraw_departed(turn)
    lifecycle.expire_shelves(turn)


async def _keep_ticking(engine: Engine) -> None:
    while True:
        await asyncio.sleep(_TICK_S)
        try:
            with suppress(OverloadedError, StoreUnavailableError):
                await engine.tick()
        except Exception:
            log.exception("Reviewing the instruments failed")


@asynccontextmanager
async def running(plant: Plant, store: Store, clock: Clock = system_clock) -> AsyncIterator[Engine]:
    """An engine that polls its instruments until the block ends."""
    engine = Engine(plant, store, clock)
    tasks: list[asyncio.Task[None]] = []
    try:
        await engine.tick()
        tasks.append(asyncio.create_task(_keep_ticking(engine)))
        tasks.extend(
            asyncio.create_task(keep_running(each.poller, engine.sink(each), name=each.id))
            for each in plant.instruments.values()
            if each.poller is not None
        )
        yield engine
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await engine.jobs.close()
        await engine.writer.close()
