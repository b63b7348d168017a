"""The folder driver's loop: scan, take what is due, tell of what cannot be read."""

import asyncio
import time
from collections.abc import Callable

from brothwatch_drivers.driver import InstrumentSetup, Sink
from brothwatch_drivers.folder._disk import Disk
from brothwatch_drivers.folder._ledger import Alarms, Ledger
from brothwatch_drivers.folder._options import Options
from brothwatch_drivers.folder._taking import LONGEST_REST_S, Taker
from brothwatch_drivers.folder._watch import Watch
from brothwatch_drivers.options import parse_keys

_REST_PER_LISTING = 20  # A large folder is scanned less often, so that it costs no more.


def create_driver(setup: InstrumentSetup) -> "FolderDriver":
    """Check the keys, without touching the folder."""
    return FolderDriver(setup, parse_keys(Options, setup.options))


class FolderDriver:
    """Watches one folder. `clock` is monotonic, in seconds."""

    def __init__(
        self, setup: InstrumentSetup, options: Options, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._setup, self._options, self._clock = setup, options, clock
        self._disk = Disk(setup.folder / options.path, options)

    async def run(self, sink: Sink) -> None:
        names = await self._disk.names()
        notes = dict(await sink.recall())
        ledger = await self._disk.call(lambda: Ledger.recalled(sink, notes))
        alarms = Alarms(sink, notes)
        watch = Watch(self._disk, ledger, self._options, self._clock)
        await watch.scan(names)
        for name, cause in alarms.causes.items():  # They hold until the file has been tried again.
            if name in watch.waiting:
                watch.waiting[name].cause = cause
        await sink.health("normal")
        taker = Taker(self._setup, self._options, self._disk, ledger, watch, sink, self._clock)
        rest = 0.0
        while True:
            await taker.take_what_is_due()
            await alarms.show({n: each.cause for n, each in watch.waiting.items() if each.cause})
            await asyncio.sleep(max(self._options.interval, min(rest, LONGEST_REST_S)))
            names = await self._disk.names()
            rest = _REST_PER_LISTING * self._disk.listing_s
            await watch.scan(names)
