"""Keeping a control system written to, and telling operators when it is not."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from brothwatch.engine.alarms import write_back as alarms
from brothwatch.engine.clock import to_text
from brothwatch.engine.engine import Engine
from brothwatch.engine.errors import OverloadedError
from brothwatch.scada.table import HEARTBEAT_WRAPS_AT, Changes, TagTable
from brothwatch.scada.tags import Reading, bad
from brothwatch.scada.write_back.nodes import Nodes
from brothwatch.scada.write_back.settings import WriteBackSettings
from brothwatch.scada.write_back.writing import GOOD, Rounds
from brothwatch.store import StoreUnavailableError
from brothwatch_drivers.driver import DriverError
from brothwatch_drivers.opcua import Session
from brothwatch_drivers.waiting import pause, stop

log = logging.getLogger(__name__)

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.5, 5.0
# Between rounds, however fast results come.
_BREATH_S = 0.02
_LOOK_S, _REPORT_S = 0.1, 0.5
_GOODBYE_S = 3.0
_ABSENT = bad("there is no such tag")


class WriteBack:
    """One control system. `problems` is empty while all is being written."""

    def __init__(
        self, engine: Engine, table: TagTable, settings: WriteBackSettings, folder: Path
    ) -> None:
        self.settings = settings
        self.problems = [f"connecting to {settings.endpoint}"]
        self._engine, self._table, self._folder = engine, table, folder
        self._names = {route.tag for route in settings.tags}
        self._wake, self._stopping = asyncio.Event(), asyncio.Event()
        self._count, self._beat, self._counted_at = 0, table.heartbeat, 0.0
        self._written_at: int | None = None
        self._pause, self._term = _FIRST_PAUSE_S, engine.duty.term

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.settings.id,
            "endpoint": self.settings.endpoint,
            "working": not self.problems,
            "problems": self.problems,
            "written_at": to_text(self._written_at),
        }

    def note(self, changes: Changes) -> None:
        if any(tag.name in self._names for tag, _ in changes):
            self._wake.set()

    def stop(self) -> None:
        self._stopping.set()
        self._wake.set()

    async def run(self) -> None:
        while not self._stopping.is_set():
            if not self._table.live:
                await pause(_LOOK_S, unless=self._stopping)
                continue
            try:
                async with Session.open(self.settings, self._folder, self._wake.set) as session:
                    await self._keep_writing(Nodes(session, self._may_write))
            except DriverError as error:
                self._set_problems([str(error)])
            except Exception as error:
                log.exception("Write-back %s failed", self.settings.id)
                self._set_problems([f"it failed unexpectedly with {error!r}"])
            await pause(self._pause, unless=self._stopping)
            self._pause = min(2 * self._pause, _LONGEST_PAUSE_S)

    def _may_write(self) -> bool:
        """A last word of bad is allowed, unless it could overwrite a successor's values."""
        lease = self._engine.store.lease
        return lease.unrivalled and lease.epoch == self._term

    async def _keep_writing(self, nodes: Nodes) -> None:
        rounds = Rounds(nodes, self.settings.tags)
        while not self._stopping.is_set() and self._table.live:
            self._wake.clear()
            self._table.age()
            beat = self._table.heartbeat
            if await rounds.write(self._read):
                await self._count_on(nodes, beat)
            if not nodes.problems:
                self._written_at, self._pause = self._engine.clock(), _FIRST_PAUSE_S
            absent = [
                f"there is no tag {name}: deploy its model, or mend the name in the plant file"
                for name in sorted(self._names - self._table.tags.keys())
            ]
            self._set_problems([*dict.fromkeys(nodes.problems.values()), *absent])
            await asyncio.sleep(_BREATH_S)
            await pause(self.settings.interval - _BREATH_S, unless=self._wake)
        # Nobody will keep these values current any more.
        await rounds.write(lambda _: bad("the service has stopped"))

    def _read(self, name: str) -> Reading:
        return self._table.reading(name) if name in self._table.tags else _ABSENT

    async def _count_on(self, nodes: Nodes, beat: int) -> None:
        """The watchdog moves at most once an interval, and only if the engine has moved."""
        due = time.monotonic() - self._counted_at >= self.settings.interval - _BREATH_S
        count = (self._count + (due and beat != self._beat)) % HEARTBEAT_WRAPS_AT
        node = await nodes.find(self.settings.watchdog)
        try:
            written = node and await nodes.write({node: node.counter(count)})
        except DriverError as error:
            nodes.blame(self.settings.watchdog, error)
        else:
            if written and count != self._count:
                self._count, self._beat, self._counted_at = count, beat, time.monotonic()

    def _set_problems(self, problems: list[str]) -> None:
        if problems and problems != self.problems:
            log.warning("Write-back %s: %s", self.settings.id, "; ".join(problems[:5]))
        elif self.problems and not problems:
            log.info("Write-back %s is writing to %s", self.settings.id, self.settings.endpoint)
        self.problems = problems

    async def report(self) -> None:
        """Keep the alarm in step on each reactor that has a tag here."""
        engine, settled = self._engine, False
        while True:
            await asyncio.sleep(_REPORT_S)
            cause = self.problems[0] if self.problems else None
            if cause is None and settled:
                continue
            reactors = self.settings.reactors(engine.plant)
            judge = partial(alarms.judge, link=self.settings.id, reactors=reactors, cause=cause)
            with suppress(OverloadedError, StoreUnavailableError):
                await engine.writer.run(judge)
                settled = cause is None


@asynccontextmanager
async def writing_back(
    engine: Engine, table: TagTable, settings: WriteBackSettings, folder: Path
) -> AsyncIterator[WriteBack]:
    """Write until the block ends, and then call every value bad."""
    link = WriteBack(engine, table, settings, folder)
    with table.listening(link.note):
        tasks = [asyncio.create_task(link.run()), asyncio.create_task(link.report())]
        try:
            yield link
        finally:
            link.stop()
            await asyncio.wait(tasks[:1], timeout=_GOODBYE_S)
            await stop(*tasks)


async def try_out(settings: WriteBackSettings, folder: Path) -> tuple[list[str], list[str]]:
    """Connect and look at every node, writing nothing. Gives the problems, and what was found."""
    found = []
    try:
        async with Session.open(settings, folder, lambda: None) as session:
            nodes, qualities = Nodes(session), {route.quality for route in settings.tags}
            for address in settings.nodes:
                if (node := await nodes.find(address)) is None:
                    continue
                found.append(f"{address}: {node.type.name}, writable")
                try:
                    if address in qualities:
                        node.quality(GOOD, True)
                    elif address == settings.watchdog:
                        node.counter(1)
                except DriverError as error:
                    nodes.blame(address, error)
            return list(nodes.problems.values()), found
    except DriverError as error:
        return [str(error)], found
