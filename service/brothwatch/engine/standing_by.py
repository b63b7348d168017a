"""What a standby keeps up with, and the record of its takeover."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from brothwatch.engine.access import Access, accounts_in
from brothwatch.engine.accounts import SERVICE
from brothwatch.engine.feed import Feed
from brothwatch.engine.plant import Plant
from brothwatch.engine.state import Turn
from brothwatch.store import Snapshot
from brothwatch.store.lease import Takeover
from brothwatch.store.records import StoredInstrument
from brothwatch_models.errors import InputError

log = logging.getLogger(__name__)

_COMPARE_S = 5


class Follower:
    """Reads what the active service has stored, so that alarms and revocations show here too."""

    def __init__(
        self,
        read: Callable[[Callable[[Snapshot], Any]], Awaitable[Any]],
        feed: Feed,
        access: Access,
        plant: Callable[[], Plant],
        read_plant: Callable[[], Plant] | None,
    ) -> None:
        # The instruments that a takeover would add, change or remove.
        self.differing: list[str] = []
        self._read, self._feed, self._access = read, feed, access
        self._plant, self._read_plant = plant, read_plant
        self._compared_at: float | None = None
        self._mistake: str | None = None

    async def keep_up(self) -> None:
        last, accounts = await self._read(lambda s: (s.last_id("events"), accounts_in(s)))
        self._feed.publish([], last)
        self._access.take(accounts)
        if self._compared_at is None or time.monotonic() - self._compared_at >= _COMPARE_S:
            self._compared_at = time.monotonic()
            stored = await self._read(lambda store: store.records(StoredInstrument))
            differing = _differing(await self._plant_on_disk(), stored)
            if differing and differing != self.differing:
                log.warning(
                    "The active service has other instruments than this plant file, and a "
                    "takeover would change them: %s. Give both the same file",
                    ", ".join(differing),
                )
            self.differing = differing

    async def plant_to_serve(self) -> Plant:
        """Its file may have been edited since the start, along with the active service's."""
        self.differing = []
        return self._plant() if self._compared_at is None else await self._plant_on_disk()

    async def _plant_on_disk(self) -> Plant:
        if self._read_plant is not None:
            try:
                return await asyncio.to_thread(self._read_plant)
            except InputError as error:
                if str(error) != self._mistake:
                    log.warning("The plant file stays as it was loaded: %s", error)
                self._mistake = str(error)
        return self._plant()


def _differing(plant: Plant, stored: Iterable[StoredInstrument]) -> list[str]:
    theirs = {each.id: (each.reactor, each.definition) for each in stored if each.reactor}
    ours = {name: (each.reactor, dict(each.definition)) for name, each in plant.instruments.items()}
    return sorted(name for name in {*theirs, *ours} if theirs.get(name) != ours.get(name))


def record_takeover(turn: Turn, takeover: Takeover) -> None:
    """Once, however often the term's start is tried."""
    subject = f"lease/{takeover.new['epoch']}"
    if turn.scope("lease").get("recorded") != takeover.id:
        turn.remember("lease", "recorded", takeover.id)
        change = (subject, takeover.old, takeover.new, takeover.reason)
        turn.store.note(change, action="take over", who=SERVICE, at=turn.now)
