"""What is done to the service. Each scenario leaves it running, to be judged."""

import asyncio
import time

from benchmarks.faults import plant, senders
from benchmarks.faults.link import Link
from benchmarks.faults.rig import COLLECTOR, PATIENCE_S, StuckError
from brothwatch.engine.clock import HOUR, SECOND, system_clock

TAKEOVER_S = 15


async def _one_service(rig):
    await rig.start_analysers()
    service = rig.add_service("service")
    await rig.revive(service)
    return service


async def _kill_with_its_spool(rig, program, collector=None, since=None):
    rig.kill(program)
    rig.goes_blind(collector, since)
    await rig.note_spooled(program.spool)


async def _kill_while_starting(rig, service, start_s):
    service.start()
    await asyncio.sleep(rig.chance.uniform(0.1, 1.1) * start_s)
    rig.kill(service)
    rig.goes_blind()
    rig.figures["kills during start-up, besides"] += 1


async def _begin_a_fit(rig):
    """Returns while a second kind of worker is fitting a model, if there are batches for it."""
    ended = [each.batch_id(0) for each in rig.reactors if each.past and len(each.times) > each.rows]
    if len(ended) >= 3:
        caller = rig.caller(timeout=PATIENCE_S)
        job = await caller.post("/jobs/trajectory", json={"batches": ended, "spectra": True})
        while job["state"] in ("waiting", "running") and not job["progress"]:
            await asyncio.sleep(0.05)
            job = await caller.get(f"/jobs/{job['id']}")
        rig.figures["kills under load with a fit under way"] += job["state"] == "running"


async def kills(rig):
    """`kill -9` under load, in writes, during start-up and while backlogs drain."""
    rig.open_database()
    service = await _one_service(rig)
    await rig.begin_load()
    for number in range(rig.options.kills):
        # The others fall while the senders' backlogs drain, and the drivers and the worker start.
        if number % 8 == 0:
            outputs = rig.subscriber.types["output"]
            await rig.caught_up()
            await rig.until(lambda n=outputs: rig.subscriber.types["output"] > n, "the slow lane")
        if number % 20 == 19:
            await _begin_a_fit(rig)
        writing = await rig.freeze(service, ("write", "answer", "random")[number % 3])
        await _kill_with_its_spool(rig, service)
        rig.figures["kills under load"] += 1
        rig.figures["kills under load inside a write transaction"] += writing
        if number % 5 == 1:
            await _kill_while_starting(rig, service, rig.timings["a restart took"][-1])
        rig.timings["a restart took"].append(await rig.revive(service))
    # However few and quick the kills were, some batches get far enough to go wrong.
    rig.flood.set()
    histories = [each for each in rig.reactors if each.past]
    await rig.until(lambda: all(len(e.times) > e.rows // 3 for e in histories), "the histories")


async def restarts(rig):
    """PostgreSQL stopped at once, stopped cleanly, and crashed; the service killed meanwhile."""
    rig.open_database()
    service = await _one_service(rig)
    await rig.begin_load()
    for number in range(rig.options.restarts):
        await rig.under_load(service)
        how = ("immediate", "fast", "crash")[number % 3]
        if how == "crash":
            rig.database.crash_a_backend()
        else:
            await asyncio.to_thread(rig.database.stop, how)
        rig.flood.clear()
        rig.figures[f"restarts of PostgreSQL: {how}"] += 1
        # Every fourth outlasts the lease.
        await asyncio.sleep(12 if number % 4 == 3 else rig.chance.uniform(1, 5))
        if number % 2:
            await _kill_with_its_spool(rig, service)
            rig.figures["kills while the database was away"] += 1
        await asyncio.to_thread(rig.database.start)
        if number % 2:
            await rig.revive(service)
        await rig.caught_up()


async def disk(rig):
    """The disk of the database and the spool filled to its last byte; the service killed on it."""
    small, long_ago = rig.open_database(on_a_small_disk=True), system_clock() - 1000 * 24 * HOUR
    burst = plant.by_the_minute("opcua", rig.options.seed, 2880, long_ago)
    rig.reactors.append(burst)
    service = await _one_service(rig)
    await rig.begin_load()
    await senders.turn_around(rig.caller(), burst, 0, long_ago)
    for number in range(rig.options.rounds):
        refused, filled_at = rig.figures["calls refused with 503"], system_clock()
        rig.flood.set()
        small.fill(but=rig.chance.randrange(2**20))
        await rig.until(lambda n=refused: rig.figures["calls refused with 503"] > n + 50, "a 503")
        rig.figures["full disks"] += 1
        if overfull := number < 2:
            await _overfill_spool(rig, service, burst)
        await asyncio.sleep(4)
        if number % 2:
            # Once the spool is full, spectra wait in memory.
            await _kill_with_its_spool(rig, service, since=filled_at if overfull else None)
            service.start()
            await asyncio.sleep(3)
            rig.figures["kills and starts on a full disk"] += 1
        rig.flood.clear()
        small.free()
        await asyncio.to_thread(rig.database.start)
        if number % 2:
            await rig.revive(service)
        await rig.caught_up()
        await rig.until(lambda: rig.subscriber.has_last_of(burst), "the spool to drain")


async def _overfill_spool(rig, service, burst):
    """A spool keeps room for itself, which has to be used up first."""
    logged = len(service.log.read_text())
    while f"spool {service.spool} is full" not in service.log.read_text()[logged:]:
        if len(burst.times) + 50 > burst.rows:
            raise StuckError(f"the spool is not full after {len(burst.times)} spectra")
        await senders.hurry(rig, [burst], 50)
    rig.figures["full disks on which the spool ran out of room too"] += 1


async def collector(rig):
    """A collector cut off for a day's spectra, and killed; then both ends killed as it drains."""
    rig.open_database()
    minutes, began = 60 * rig.options.hours, system_clock() - rig.options.hours * HOUR
    days = [plant.by_the_minute(via, rig.options.seed, minutes, began) for via in plant.POLLED]
    rig.reactors += days
    for each in rig.reactors:
        each.collector = COLLECTOR if each.via in plant.POLLED else None
    service = await _one_service(rig)
    link = await rig.stack.enter_async_context(Link(service.port))
    program = rig.add_collector([link.url])
    program.start()
    await rig.begin_load()
    for each in days:
        await senders.turn_around(rig.caller(), each, 0, began)
    await senders.hurry(rig, days, 1)
    await rig.until(lambda: all(map(rig.subscriber.has_last_of, days)), "the first spectra")
    link.set("cut")
    for stop in sorted(rig.chance.sample(range(1, minutes), min(rig.options.rounds, minutes - 1))):
        await senders.hurry(rig, days, stop + 1 - len(days[0].times))
        await asyncio.sleep(rig.chance.uniform(0, 0.5))
        await _kill_collector(rig, program)
    await senders.hurry(rig, days, minutes + 1 - len(days[0].times))
    await asyncio.sleep(1)
    link.set("up")
    await _harm_the_drain(rig, days, service, program, link)
    await rig.under_load(service)
    rig.flood.clear()


async def _kill_collector(rig, program):
    await _kill_with_its_spool(rig, program, COLLECTOR)
    program.start()
    rig.figures["kills of the collector"] += 1


async def _harm_the_drain(rig, days, service, program, link):
    first, told = len(rig.readings), {each.id: rig.subscriber.results[each.id] for each in days}

    def arrived():
        return sum(map(len, told.values()))

    def is_drained():
        return all(map(rig.subscriber.has_last_of, days))

    for harm in ("answers", "collector", "service") * 2:
        count = arrived()
        await rig.until(lambda n=count: arrived() > n or is_drained(), "the backlog to drain")
        await asyncio.sleep(rig.chance.uniform(0, 0.1))
        if is_drained():
            break
        rig.figures[f"losses of the {harm} as the backlog drained"] += 1
        if harm == "answers":
            link.set("deaf")
            await asyncio.sleep(2)
            link.set("up")
        elif harm == "collector":
            await _kill_collector(rig, program)
        else:
            rig.kill(service)
            await rig.revive(service)
    await rig.until(is_drained, "the backlog's last spectra")
    for each in days:
        rig.figures[f"spectra of a backlog, one a minute: {each.via}"] += len(told[each.id]) - 1
    read = sum(each.reactor in told for each in rig.readings[first:])
    rig.figures["live values of those two reactors read as it drained"] += read


async def standby(rig):
    """The active one of two services killed, and frozen in a write and thawed when replaced."""
    rig.open_database()
    own = (100 * rig.options.seed + 50, rig.reactors[0].step)
    rig.reactors.append(plant.Reactor("collected", "opcua", *own, collector=COLLECTOR))
    await rig.start_analysers()
    active, spare = [rig.add_service(name, "--standby") for name in ("first", "second")]
    await rig.revive(active)
    spare.start()
    rig.add_collector([active.url, spare.url]).start()
    await rig.begin_load()
    for number in range(rig.options.rounds):
        await _answers(rig, spare, "/livez")
        how = ("frozen", "killed")[(number + number // 2) % 2]
        writing = await rig.freeze(active, ("write", "write", "random")[number % 3])
        stopped_at = system_clock()
        if how == "killed":
            await _kill_with_its_spool(rig, active)
        else:
            rig.goes_blind()
        rig.figures[f"takeovers from a service {how}"] += 1
        rig.figures["takeovers from one inside a write transaction"] += writing
        await _time_takeover(rig, spare, how, stopped_at)
        answered = active.answered
        (active.start if how == "killed" else active.thaw)()
        await rig.under_load(spare)
        rig.flood.clear()
        await asyncio.sleep(3)
        await rig.caught_up()
        if active.answered > answered:
            rig.breach("fencing", f"{active.name} has answered a push since it was replaced")
        for each in rig.readings:
            if each.service == active.name and each.asked_at > stopped_at and each.quality != "bad":
                rig.breach("fencing", f"{each} was served without the lease")
        active, spare = spare, active


async def _answers(rig, service, path):
    began, http = time.monotonic(), rig.client(1)
    while not await rig.is_ready(service, http, path):
        if time.monotonic() - began > PATIENCE_S:
            raise StuckError(f"waited {PATIENCE_S} s for {path} of {service.name}")
        await asyncio.sleep(0.05)


async def _time_takeover(rig, service, how, since):
    """It serves once it has answered a push, and has given a good value on both faces."""
    answered, first = service.answered, len(rig.readings)

    def serves():
        own = (each for each in rig.readings[first:] if each.service == service.name)
        return len({each.face for each in own if each.quality == "good"}) == 2

    await _answers(rig, service, "/healthz")
    rig.timings[f"after one was {how}, the standby was ready in"].append(_seconds(since))
    await rig.until(lambda: service.answered > answered, "the standby to answer")
    rig.timings[f"after one was {how}, a push was answered in"].append(_seconds(since))
    await rig.until(serves, "the standby to serve")
    took = _seconds(since)
    rig.timings[f"after one was {how}, good values were served in"].append(took)
    if took > TAKEOVER_S:
        rig.breach("takeover", f"the standby served {took:.1f} s after the other was {how}")


def _seconds(since):
    return (system_clock() - since) / SECOND


BOTH = ("sqlite", "postgresql")
SCENARIOS = {
    "kills": (kills, BOTH),
    "restarts": (restarts, ("postgresql",)),
    "disk": (disk, BOTH),
    "collector": (collector, BOTH),
    "standby": (standby, ("postgresql",)),
}
