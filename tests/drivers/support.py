"""What the tests of every driver share."""

import asyncio
import socket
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


class Cable:
    """A TCP relay whose `state` is working, unplugged, silent, garbled or partial."""

    def __init__(self, target_port):
        self.target_port = target_port
        self.state = "working"
        self.connections = set()
        self._writers = set()

    async def __aenter__(self):
        # Bound from the start, so that the port stays ours while nothing listens on it.
        self._socket = socket.socket()
        self._socket.bind(("127.0.0.1", 0))
        self.port = self._socket.getsockname()[1]
        self._server = await asyncio.start_server(
            self._relay, sock=self._socket, start_serving=False
        )
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.unplug()
        await until(lambda: not self.connections)

    async def plug_in(self):
        self.state = "working"
        await self._server.start_serving()

    def unplug(self):
        self.state = "unplugged"
        for writer in self._writers:
            writer.transport.abort()

    async def _relay(self, reader, writer):
        self.connections.add(writer)
        writers = {writer}
        self._writers |= writers
        try:
            if self.state != "unplugged":
                far_reader, far_writer = await asyncio.open_connection(
                    "127.0.0.1", self.target_port
                )
                writers.add(far_writer)
                self._writers |= writers
                await asyncio.gather(
                    self._pump(reader, far_writer, garble=False),
                    self._pump(far_reader, writer, garble=True),
                )
        except OSError:
            pass
        finally:
            for each in writers:
                each.transport.abort()
            self._writers -= writers
            self.connections.discard(writer)

    async def _pump(self, reader, writer, garble):
        with suppress(OSError):
            while data := await reader.read(65536):
                if garble and self.state == "partial":
                    writer.write(data[: len(data) // 2])
                    self.state = "silent"
                elif self.state != "silent":
                    writer.write(data[::-1] if garble and self.state == "garbled" else data)
        writer.close()
