"""What the tests of every driver share."""

import asyncio
from contextlib import asynccontextmanager, suppress

from brothwatch_drivers.driver import InstrumentSetup, create_driver
from brothwatch_drivers.supervision import keep_running


async def until(condition, seconds=60):
    async with asyncio.timeout(seconds):
        while not condition():
            await asyncio.sleep(0.01)


class RecordingSink:
    """Keeps what it is given. Clear `open` to make it as slow as a full queue."""

    def __init__(self):
        self.measurements, self.gaps, self.healths, self.batches = [], [], [], []
        self.unreadables, self.notes = {}, {}
        self.offered = 0
        self.open = asyncio.Event()
        self.open.set()

    async def measurement(self, measurement):
        self.offered += 1
        await self.open.wait()
        self.measurements.append(measurement)

    async def gap(self, reason, missed=None):
        self.gaps.append(reason)

    async def health(self, health, message=""):
        self.healths.append((health, message))

    async def unreadable(self, name, cause):
        _keep(self.unreadables, name, cause)

    async def batch(self, batch_id, time=None):
        self.batches.append((batch_id, time))

    async def remember(self, key, note):
        _keep(self.notes, key, note)

    async def recall(self):
        return dict(self.notes)

    async def received(self, count):
        await until(lambda: len(self.measurements) >= count)
        return self.measurements

    async def becomes(self, health):
        """Wait for this health, and return its message."""
        await until(lambda: self.healths and self.healths[-1][0] == health)
        return self.healths[-1][1]


def _keep(entries, key, entry):
    if entry is None:
        entries.pop(key, None)
    else:
        entries[key] = entry


@asynccontextmanager
async def running(name, options, sink=None, **setup):
    """Run a driver as the service does, and yield its sink. An earlier sink keeps its notes."""
    driver = create_driver(name, InstrumentSetup("probe", options, **setup))
    sink = sink or RecordingSink()
    task = asyncio.create_task(keep_running(driver, sink, first_pause=0.05, longest_pause=0.2))
    try:
        yield sink
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
