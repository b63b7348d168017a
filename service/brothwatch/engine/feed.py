"""The one ordered event feed, which every outbound face reads."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Sequence
from itertools import islice

from brothwatch.store import Snapshot, Store
from brothwatch.store.records import Event

# How far a subscriber that has been level with the feed may fall behind it.
MAX_LAG = 5000
_PAGE = 500


class PositionLostError(Exception):
    """The event that a subscriber wants to follow on from is not in this database."""


class TooSlowError(Exception):
    """A subscriber does not keep up. It has had every event up to `position`."""

    def __init__(self, position: int) -> None:
        super().__init__(f"too slow: resume with after={position}")


class Feed:
    """Committed events. Subscribers keep a position, not a queue, so memory is bounded."""

    def __init__(self, store: Store) -> None:
        self.last = 0
        self._store = store
        self._recent: deque[Event] = deque(maxlen=MAX_LAG)
        self._moved = asyncio.Event()

    def publish(self, events: Sequence[Event], last: int) -> None:
        """Make a commit's events visible. `last` is the highest id that the store now has."""
        if last == self.last:
            return
        # A commit can succeed unheard, as when the connection breaks: its events are only stored.
        if last - len(events) != self.last:
            self._recent.clear()
        self._recent.extend(events)
        self.last = last
        self._moved.set()
        self._moved = asyncio.Event()

    async def check(self, after: int) -> None:
        """Raise unless every event that followed `after` can still be had."""
        if after != self.last and not await asyncio.to_thread(self._is_known, after):
            raise PositionLostError(
                f"event {after} is not in the feed, which ends at {self.last}: "
                "read the current state and subscribe anew"
            )

    async def follow(self, after: int) -> AsyncGenerator[Sequence[Event], None]:
        """Every event after a checked position, in order, without end."""
        has_been_level = False
        while True:
            behind = self.last - after
            if behind <= 0:
                has_been_level = True
                await self._moved.wait()
                continue
            if behind <= len(self._recent):
                events = list(islice(reversed(self._recent), behind))[: -_PAGE - 1 : -1]
            elif has_been_level and behind > MAX_LAG:
                raise TooSlowError(after)
            else:
                events = await asyncio.to_thread(self.stored, after, _PAGE)
            yield events
            after = events[-1].id
            if after < self.last:
                await asyncio.sleep(0)

    def stored(self, after: int, limit: int) -> list[Event]:
        with self._store.read() as store:
            _refuse_pruned(store, after)
            return store.events(after, limit)

    def _is_known(self, after: int) -> bool:
        with self._store.read() as store:
            if _refuse_pruned(store, after) == after > 0:
                return True
            following = store.events(after - 1, 1)
        return bool(following) and following[0].id in (after, after + 1)


def _refuse_pruned(store: Snapshot, after: int) -> int:
    """Returns the lowest id that may be followed on from."""
    pruned = store.last_pruned()
    if after < pruned:
        raise PositionLostError(
            f"retention has deleted the events up to {pruned}: read the current state and "
            "subscribe anew"
        )
    return pruned
