"""The single writer: one thread that scores and commits, so that the event loop stays free."""

import asyncio
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from brothwatch.engine.clock import Clock
from brothwatch.engine.errors import OverloadedError
from brothwatch.engine.ingest import Delivery, ingest
from brothwatch.engine.meters import Meters
from brothwatch.engine.state import RedoError, State, Turn
from brothwatch.store import Snapshot, Store, StoreUnavailableError
from brothwatch.store.records import Event
from brothwatch_models.errors import InputError

log = logging.getLogger(__name__)

T = TypeVar("T")

MAX_WAITING_MEASUREMENTS = 2000
MAX_WAITING_JOBS = 5000
_GROUP_SIZE = 256
# After so long in one transaction, only a restart or a takeover helps.
STUCK_S = 300
# A full database still commits what needs no room, so that is no sign of its return.
_FULL_S = 5
# The longest that a commit's answers and events wait for the next commit to begin.
_HELD_S = 0.05

# Why the caller makes its changes, for the audit trail.
stated_reason: ContextVar[str | None] = ContextVar("stated_reason", default=None)


@dataclass(slots=True)
class _Job:
    work: Delivery | Callable[[Turn], Any]
    done: asyncio.Future[Any]
    weight: int
    reason: str | None = field(default_factory=stated_reason.get)


class Writer:
    """Runs jobs in the order given, and answers each after its commit.

    Deliveries that wait together commit together. A command has a transaction to itself, and must
    raise any `InputError` before it changes the state.
    """

    def __init__(
        self,
        store: Store,
        clock: Clock,
        load_state: Callable[[Snapshot], State],
        publish: Callable[[Sequence[Event], int], None],
        meters: Meters,
    ) -> None:
        self.failure: str | None = None
        self._store, self._clock, self._meters = store, clock, meters
        self._busy_since: float | None = None
        self._load_state, self._publish = load_state, publish
        self._state: State | None = None
        self._epoch = 0
        self._last_stored, self._full_until = 0, 0.0
        self._loop = asyncio.get_running_loop()
        self._queue: deque[_Job] = deque()
        self._wake = threading.Event()
        self._weight = 0
        self._holding = False
        # The event loop's own: what tells a held commit, and the timer that would.
        self._held: tuple[Callable[[], None], asyncio.TimerHandle] | None = None
        self._closing = False
        self._thread = threading.Thread(target=self._work, name="writer", daemon=True)
        self._thread.start()

    @property
    def waiting(self) -> int:
        """How many pushed measurements have not been answered yet."""
        return self._weight

    @property
    def busy_s(self) -> float:
        """How long the transaction under way has taken."""
        since = self._busy_since
        return 0 if since is None else time.monotonic() - since

    async def deliver(self, delivery: Delivery) -> list[bytes]:
        # A driver has one measurement under way at most, so it needs no share of the bound.
        weight = 0 if delivery.polled else len(delivery.measurements)
        answers: list[bytes] = await self._submit(delivery, weight)
        self._meters.measurements[delivery.instrument.id] += len(delivery.measurements)
        return answers

    async def run(self, command: Callable[[Turn], T]) -> T:
        answer: T = await self._submit(command, 0)
        return answer

    async def close(self) -> None:
        """Finish what is waiting, then stop."""
        self._closing = True
        self._wake.set()
        await asyncio.to_thread(self._thread.join)

    def _submit(self, work: Delivery | Callable[[Turn], Any], weight: int) -> asyncio.Future[Any]:
        if self._closing:
            raise OverloadedError("the service is stopping")
        if self._weight + weight > MAX_WAITING_MEASUREMENTS or len(self._queue) >= MAX_WAITING_JOBS:
            raise OverloadedError(f"{self._weight} measurements are waiting to be stored")
        job = _Job(work, self._loop.create_future(), weight)
        self._weight += weight
        self._queue.append(job)
        self._wake.set()
        return job.done

    def _work(self) -> None:
        while True:
            self._wake.wait()
            self._wake.clear()
            closing = self._closing
            while self._queue:
                self._busy_since = time.monotonic()
                self._commit(self._next_group())
                self._meters.commits.observe(self.busy_s)
                self._busy_since = None
            if closing:
                return

    def _next_group(self) -> list[_Job]:
        group = [self._queue.popleft()]
        size = group[0].weight
        while size < _GROUP_SIZE and self._queue and _joinable(group[0], self._queue[0]):
            group.append(self._queue.popleft())
            size += max(group[-1].weight, 1)
        return group

    def _commit(self, group: list[_Job]) -> None:
        try:
            answers, turn = self._transact(group)
        except RedoError as redo:
            self._release()
            self._state = None
            self._queue.extendleft(reversed(group))
            self._queue.appendleft(_Job(redo.remedy, self._loop.create_future(), 0))
        except InputError as refusal:
            if len(group) == 1 and not isinstance(group[0].work, Delivery):
                self._loop.call_soon_threadsafe(self._answer, group, [refusal])
            else:
                self._fail(group, refusal)
        except Exception as error:
            self._fail(group, error)
        else:
            if self.failure and (self._has_stored() or time.monotonic() > self._full_until):
                log.info("The database is back")
                self.failure = None
            tell = partial(self._tell, turn.events, turn.state.last_event, group, answers)
            # With more to score, these answers wait until that is being committed: the event
            # loop then works during the disk's turn, and does not vie for Python's lock.
            self._holding = bool(self._queue) and _joinable(group[0], self._queue[0])
            self._loop.call_soon_threadsafe(partial(self._hold, tell) if self._holding else tell)

    def _release(self) -> None:
        if self._holding:
            self._holding = False
            self._loop.call_soon_threadsafe(self._let_go)

    def _hold(self, tell: Callable[[], None]) -> None:
        self._held = tell, self._loop.call_later(_HELD_S, self._let_go)

    def _let_go(self) -> None:
        if self._held:
            (tell, timer), self._held = self._held, None
            timer.cancel()
            tell()

    def _tell(
        self, events: Sequence[Event], last: int, group: list[_Job], answers: Sequence[Any]
    ) -> None:
        self._publish(events, last)
        self._answer(group, answers)

    def _transact(self, group: list[_Job]) -> tuple[Sequence[Any], Turn]:
        with self._store.write() as store:
            if self._state is None or self._epoch != self._store.epoch:
                self._state, self._epoch = self._load_state(store), self._store.epoch
            self._last_stored = self._state.last_measurement
            turn = Turn(store, self._state, self._clock())
            first = group[0].work
            answers: Sequence[Any]
            if isinstance(first, Delivery):
                answers = ingest(turn, [j.work for j in group if isinstance(j.work, Delivery)])
            else:
                store.reason = group[0].reason
                answers = [first(turn)]
            turn.finish()
            store.flush()
            self._release()
        return answers, turn

    def _has_stored(self) -> bool:
        """Whether the last transaction added a measurement, or tried to."""
        return self._state is not None and self._state.last_measurement != self._last_stored

    def _fail(self, group: list[_Job], error: Exception) -> None:
        self._release()
        was_storing, self._state = self._has_stored(), None
        if isinstance(error, StoreUnavailableError):
            if was_storing:
                self._full_until = time.monotonic() + _FULL_S
            if self.failure is None:
                log.error("The database cannot be written: %s", error)
            self.failure = str(error)
        elif len(group) > 1:
            for job in group:
                self._commit([job])
            return
        self._loop.call_soon_threadsafe(self._answer, group, [error] * len(group))

    def _answer(self, group: list[_Job], answers: Sequence[Any]) -> None:
        for job, answer in zip(group, answers, strict=True):
            self._weight -= job.weight
            if job.done.cancelled():
                continue
            if isinstance(answer, Exception):
                job.done.set_exception(answer)
            else:
                job.done.set_result(answer)


def _joinable(first: _Job, second: _Job) -> bool:
    return isinstance(first.work, Delivery) and isinstance(second.work, Delivery)
