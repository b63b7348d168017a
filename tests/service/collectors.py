"""A collector in a thread, with clocks to set, and a way to the service that can be cut."""

import asyncio
import socket
from dataclasses import replace

from brothwatch.collector.running import collecting
from brothwatch.collector.settings import load_collector
from brothwatch.engine.clock import SECOND, parse_time
from brothwatch_drivers.measurement import Measurement
from brothwatch_models.axis import Axis
from tests.service.harness import AXIS, PLANT, TOKEN, LoopThread, at, eventually, spectrum
from tests.service.relay import Relay

TAGS = Axis.variables(["pH", "temperature"], {"temperature": "degC"})
# Only a collector makes these drivers, and the tests' collectors run none unless asked.
COLLECTED = PLANT.replace('driver = "push"', 'driver = "idle"\ncollector = "lab"', 3)


class Idle:
    async def run(self, sink):
        await asyncio.Event().wait()


def reading(seconds=None, seed=0, **more):
    time = None if seconds is None else parse_time(at(seconds))
    return Measurement(time, AXIS, spectrum(seed=seed), **more)


class ThreadCollector(LoopThread):
    """Its clock is the service's plus `skew` seconds. While `cut_off`, connections are refused."""

    def __init__(self, service, folder, token=TOKEN, **settings):
        self.service, self.skew, self.cut_off, self._token = service, 0, False, token
        self.relay = Relay(lambda: self._dead_end.url if self.cut_off else service.url)
        self._dead_end = DeadEnd()
        loaded = load_collector(service.plant_file, "lab", [self.relay.url], folder / "lab.spool")
        self.settings = replace(loaded, **settings)
        super().__init__()
        self._running = None

    def start(self):
        def clock():
            return self.service.now + round(self.skew * SECOND)

        context = collecting(self.settings, self._token, clock, lambda: self.service.now)
        self.collector = self.run(context.__aenter__())
        self._running, self.forwarder = context, self.collector.forwarder
        return self

    def stop(self):
        context, self._running = self._running, None
        if context:
            self.run(context.__aexit__(None, None, None))

    def restart(self):
        self.stop()
        self.start()

    def close(self):
        try:
            self.stop()
        finally:
            self.relay.close()
            self._dead_end.close()
            self.end_loop()
        # A connection that was cut in its handshake is a task of the service for a moment.
        eventually(lambda: "_accept_connection" not in str(asyncio.all_tasks(self.service._loop)))

    def sink(self, instrument):
        return self.collector.sink(instrument)

    def cut(self):
        self.cut_off = True
        self.relay.cut()

    def drain(self):
        self.cut_off = False
        eventually(lambda: not self.collector.spool.depths)


class DeadEnd:
    """A port of the test's own on which nothing listens."""

    def __init__(self):
        self._socket = socket.socket()
        self._socket.bind(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"

    def close(self):
        self._socket.close()
