"""Starting and stopping parts of the service as the lease comes and goes."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager

from brothwatch.engine.errors import OverloadedError, StandingByError
from brothwatch.engine.writer import STUCK_S, Writer
from brothwatch.store import StoreUnavailableError
from brothwatch.store.lease import SIGN_OF_LIFE_S, Lease
from brothwatch_drivers.waiting import pause

log = logging.getLogger(__name__)

# Given the epoch in which this service is the holder, or None while it stands by.
Part = Callable[[int | None], AbstractAsyncContextManager[object]]

_LOOK_S = 0.1
_RETRY_S = 0.5
_HUNG_S = 60


class Duty:
    """A term is a time as the active service, from the moment that the engine is ready for it."""

    def __init__(self, lease: Lease, writer: Writer) -> None:
        self.term: int | None = None
        self._lease, self._writer = lease, writer
        self._loop = asyncio.get_running_loop()
        self._looked_at = self._answered_at = time.monotonic()
        self._thawed, self._was_held = False, lease.held
        self._failure: Exception | None = None

    @property
    def active(self) -> bool:
        """Whether the service may act, and call a value good, at this very moment."""
        return self.term is not None and self.term == self._lease.epoch and self._lease.held

    def refusal(self) -> StandingByError | StoreUnavailableError:
        """What a caller is told while the service is not active."""
        if self._lease.epoch is not None and not self._lease.held:
            return StoreUnavailableError("the lease cannot be renewed")
        return StandingByError("this service is standing by")

    def epoch(self) -> int | None:
        """The epoch to work in. It outlasts the lease, so that drivers run on through an outage.

        After a freeze, a successor is likelier than an outage: work waits for the database's word.
        A service that was cut off before it stood still has learnt nothing new, and reads on.
        """
        before, self._looked_at = self._looked_at, time.monotonic()
        stood_still = self._was_held and self._looked_at - before > SIGN_OF_LIFE_S
        self._was_held = self._lease.held
        self._thawed = (self._thawed or stood_still) and not self._was_held
        return None if self._thawed else self._lease.epoch

    def fit(self) -> bool:
        """For the lease's thread, which would run on beside a hung event loop or writer."""
        if self._loop.is_closed():
            return False
        self._loop.call_soon_threadsafe(self._answer)
        return time.monotonic() - self._answered_at < _HUNG_S and self._writer.busy_s < STUCK_S

    def _answer(self) -> None:
        self._answered_at = time.monotonic()

    async def watch(self) -> None:
        """Raise once the service can never become active, so that it does not seem a standby."""
        while (failure := self._failure or self._lease.failure) is None:
            await asyncio.sleep(_RETRY_S)
        raise failure

    @asynccontextmanager
    async def following(self, epoch: Callable[[], int | None], part: Part) -> AsyncIterator[None]:
        """Run a part until the block ends, and anew whenever the epoch changes."""
        stopping, began = asyncio.Event(), epoch()

        async def change_over() -> None:
            nonlocal began
            running = True
            while not stopping.is_set():
                if running and epoch() == began:
                    await pause(_LOOK_S, unless=stopping)
                    continue
                try:
                    await current.aclose()
                    running, began = False, epoch()
                    await current.enter_async_context(part(began))
                    running = True
                except (OverloadedError, StoreUnavailableError) as error:
                    log.warning("The takeover waits: %s", error)
                    await pause(_RETRY_S, unless=stopping)
                except Exception as error:
                    self._failure = error
                    return

        async with AsyncExitStack() as current:
            await current.enter_async_context(part(began))
            task = asyncio.create_task(change_over())
            try:
                yield
            finally:
                stopping.set()
                await task
