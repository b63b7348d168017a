"""One scenario's services, database, load and watchers, with the means to harm them."""

import asyncio
import math
import os
import random
import shutil
import signal
import time
from collections import Counter, defaultdict
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from benchmarks.faults import plant, senders, watchers
from benchmarks.faults.calling import Caller, Service, new_client
from benchmarks.faults.databases import PostgreSQL, SQLite, small_disk
from benchmarks.faults.programs import Program, session_of
from brothwatch.engine.clock import SECOND, system_clock, to_micros
from brothwatch.spool.disk import Spool
from brothwatch.spool.items import unpack

COLLECTOR = "lab"
# Generous, since a busy machine is no breach. What must be quick is timed on its own.
PATIENCE_S = 120
WORKER_GRACE_S = 20
_AIMS = 400
# The longest that a spectrum may be on its way from an OPC UA server to the spool.
_HANDING_OVER = 3 * SECOND


class StuckError(Exception):
    """What a scenario waits for does not happen."""


class Rig:
    """`figures` are counts and `timings` lists of seconds, by what they are of.

    While `flood` is set, the reactors with a past send it as fast as it is taken.
    """

    def __init__(self, options, kind, folder, stack):
        self.options, self.kind, self.folder, self.stack = options, kind, folder, stack
        self.chance = random.Random(options.seed)
        self.reactors = plant.reactors(options.seed, options.slower)
        self.services, self.readings, self.analysers = [], [], {}
        self.figures, self.timings, self.breaches = Counter(), defaultdict(list), defaultdict(list)
        self.subscriber = watchers.Subscriber()
        self.flood, self.finishing = asyncio.Event(), False
        self._senders, self._watchers, self._wakes = [], [], []
        self._tasks = set()

    @property
    def watched(self):
        return [each for each in self.reactors if each.id == "history0" or "history" not in each.id]

    def breach(self, check, what):
        self.breaches[check].append(what)

    def spawn(self, work):
        task = asyncio.create_task(work)
        self._tasks.add(task)
        return task

    async def stop(self):
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def until(self, holds, what, patience_s=PATIENCE_S):
        began = time.monotonic()
        while not holds():
            for task in self._tasks:
                if task.done() and not task.cancelled():
                    task.result()
            if patience_s and time.monotonic() - began > patience_s:
                raise StuckError(f"waited {patience_s} s for {what}")
            await asyncio.sleep(0.01)

    def client(self, timeout=3):
        http = new_client(timeout)
        self.stack.push_async_callback(http.aclose)
        return http

    def caller(self, services=None, timeout=3):
        return Caller(services or self.services, self, self.client(timeout))

    def place(self, name, on_a_small_disk=False):
        """A new folder, and its disk if it has one of its own."""
        (folder := self.folder / name).mkdir()
        return folder, self.stack.enter_context(small_disk(folder)) if on_a_small_disk else None

    def open_database(self, on_a_small_disk=False):
        folder, disk = self.place("database", on_a_small_disk)
        database = SQLite(folder) if self.kind == "sqlite" else PostgreSQL(folder, self.folder)
        self.database = self.stack.enter_context(closing(database))
        return disk

    async def start_analysers(self):
        for reactor in self.reactors:
            if reactor.via in plant.POLLED:
                self.analysers[reactor.id] = await senders.analyser_for(
                    reactor, self.folder, self.stack
                )

    def add_service(self, name, *options):
        """Its spool is on the database's disk, as it is by default with SQLite."""
        service = Service(name, self.database, self.folder, self.options.cold, self.stack, *options)
        service.spool = self.folder / "database" / f"{name}.spool"
        service.configure((each.table() for each in self.reactors), spool=service.spool)
        self.services.append(service)
        return service

    def add_collector(self, urls):
        """It reads the plant file of the first service."""
        spool = self.folder / "collector.spool"
        arguments = ["collect", COLLECTOR, "--config", f"{self.services[0].name}.toml"]
        arguments += ["--spool", str(spool), *(f"--url={each}" for each in urls)]
        collector = Program("collector", arguments, self.folder, self.options.cold)
        collector.spool = spool
        self.stack.callback(collector.kill)
        return collector

    async def is_ready(self, service, http, path="/healthz"):
        with suppress(httpx.TransportError):
            return (await http.get(service.url + path)).is_success
        return False

    async def revive(self, service):
        """Start a service, again if it gives up, as a supervisor would. Returns the seconds."""
        began = time.monotonic()
        async with new_client(1) as http:
            while not (service.runs and await self.is_ready(service, http)):
                if time.monotonic() - began > PATIENCE_S:
                    raise StuckError(f"waited {PATIENCE_S} s for a start: see {service.log.name}")
                if not service.runs:
                    service.start()
                await asyncio.sleep(0.05)
        return time.monotonic() - began

    async def equip(self, caller, slow_lane=True):
        """Deploy every reactor's models, and set its limits."""
        ids = {
            content: (await caller.post("/models", content=content))["id"]
            for content in plant.models().values()
        }
        for reactor in self.reactors:
            for content, wish in reactor.deployments(slow_lane):
                await caller.post("/deployments", json={"model": ids[content], **wish})
            for limit in reactor.limits():
                await caller.post("/limits", json=limit)

    async def begin_load(self):
        caller = self.caller(timeout=PATIENCE_S)
        await self.equip(caller)
        names = {
            f"{each.id}.predictions.{name}": (each.id, name)
            for each in self.watched
            for name in ("glucose", plant.SLOW_TARGET)
        }
        addresses = {
            names[tag["name"]]: tag["address"]
            async for tag in caller.items("/tags")
            if tag["name"] in names
        }
        self.spawn(self.subscriber.follow(self))
        for service in self.services:
            self._watchers.append(self.spawn(watchers.watch_rest(self, service, self.client(20))))
            self._watchers.append(self.spawn(watchers.watch_modbus(self, service, addresses)))
        for each in self.reactors:
            if each.via in plant.PUSHED:
                self._senders.append(self.spawn(senders.keep_pushing(self, each)))
            elif not each.past:
                analyser = self.analysers[each.id]
                self._senders.append(self.spawn(senders.keep_publishing(self, each, analyser)))
        await self.caught_up()

    async def caught_up(self):
        """Wait until each reactor in real time has had a result of a spectrum from after now."""
        now, results = system_clock(), self.subscriber.results

        def has_news(reactor):
            return any(time > now and time in results[reactor.id] for time in reactor.times[-200:])

        for reactor in self.reactors:
            if not reactor.past:
                await self.until(lambda own=reactor: has_news(own), f"results of {reactor.id}")

    async def under_load(self, service):
        """Flood the service, and return at a random moment after it has begun to answer."""
        answered = service.answered
        self.flood.set()
        await self.until(lambda: service.answered > answered + 2, "answers")
        await asyncio.sleep(self.chance.uniform(0, 0.2))

    async def freeze(self, service, aim):
        """Stop a service under load: in a `write`, on an `answer`, or at `random`.

        Returns whether it stands in a write.
        """
        await self.under_load(service)
        if aim == "answer":
            service.stops_on_answer = True
            await self.until(lambda: not service.stops_on_answer, "an answer")
        service.freeze()
        for _ in range(_AIMS if aim == "write" else 0):
            if self.database.is_written_by(service.pid):
                break
            service.thaw()
            await asyncio.sleep(self.chance.uniform(0.001, 0.01))
            service.freeze()
        self.flood.clear()
        return self.database.is_written_by(service.pid)

    def kill(self, program):
        """`kill -9`, and see to it that its workers follow."""
        program.kill()
        if session_of(program.pid):
            self._wakes.append(self.spawn(self._wake(program.pid)))

    async def _wake(self, session):
        began = time.monotonic()
        while left := session_of(session):
            if time.monotonic() - began > WORKER_GRACE_S:
                self.breach("workers", f"{left} outlived their service by {WORKER_GRACE_S} s")
                os.killpg(session, signal.SIGKILL)
                break
            await asyncio.sleep(0.1)
        self.timings["workers of a killed service were gone within"].append(
            time.monotonic() - began
        )

    def goes_blind(self, collector=None, since=None):
        """The service, or a collector, has stopped reading. It answers for what it had spooled."""
        for reactor in self.reactors:
            if reactor.via == "opcua" and reactor.collector == collector:
                reactor.blind.append([(since or system_clock()) - _HANDING_OVER, math.inf])
                self.analysers[reactor.id].forget_reader()
                self.spawn(self._sees_again(reactor, reactor.blind[-1]))

    async def _sees_again(self, reactor, span):
        await self.analysers[reactor.id].wait_for_reader()
        span[1] = system_clock() + _HANDING_OVER

    async def note_spooled(self, path):
        """Read a copy of a dead process's spool, so that its recovery is left to the next start."""
        reactors = {each.id: each for each in self.reactors}
        with TemporaryDirectory(dir=self.folder) as folder:
            for each in path.parent.glob(f"{path.name}*"):
                shutil.copy(each, folder)
            spool, row = Spool(Path(folder, path.name)), 0
            await spool.open()
            while items := await spool.after(row):
                row = max(items)
                for item in (each for each in items.values() if each.axis):
                    reactors[item.instrument].spooled.add(to_micros(unpack(item).time))
            await spool.close()

    async def end_load(self):
        """Let every sender finish, and wait for what is under way."""
        await self.caught_up()
        await asyncio.sleep(0.5)
        self.finishing = True
        self.flood.set()
        await self.until(lambda: all(each.done() for each in self._senders), "the senders")
        for reactor in self.reactors:
            await self.until(
                lambda own=reactor: self.subscriber.has_last_of(own), f"the last of {reactor.id}"
            )
        await self.until(lambda: all(each.done() for each in self._wakes), "workers to end")
        for each in self._watchers:
            each.cancel()
