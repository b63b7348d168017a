"""What brings a reactor's spectra: a client that retries, or a simulated analyser."""

import asyncio
import random
from datetime import UTC, datetime, timedelta

import orjson

from brothwatch.engine.clock import SECOND, system_clock, to_text
from brothwatch_drivers.simulators.cho import AXIS
from brothwatch_drivers.simulators.folder_writer import SimFolderAnalyser
from brothwatch_drivers.simulators.opcua_server import SimAnalyser

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LONGEST_LIST = 8


async def turn_around(caller, reactor, number, time):
    """End the batch before, and start the one that begins with this spectrum."""
    if number:
        end = {"ended_at": to_text(reactor.times[number - 1] + reactor.step // 2)}
        await caller.post(f"/batches/{reactor.batch_id(number - 1)}/end", json=end)
    batch = {"id": reactor.batch_id(number), "reactor": reactor.id, "started_at": to_text(time)}
    await caller.post("/batches", json=batch, done_already=409)


async def push(caller, reactor, numbers):
    """Send spectra until they are answered. Returns their results."""
    path = f"/instruments/{reactor.id}/measurements"
    if reactor.via == "binary":
        (number,) = numbers
        query = {"time": to_text(reactor.times[number]), "dtype": "float32"}
        content, kind = reactor.spectrum(number).tobytes(), "application/octet-stream"
        return [
            await caller.post(path, params=query, content=content, headers={"Content-Type": kind})
        ]
    listed = [
        {"time": to_text(reactor.times[n]), "values": reactor.spectrum(n).astype(float)}
        for n in numbers
    ]
    return await caller.post(path, content=orjson.dumps(listed, option=orjson.OPT_SERIALIZE_NUMPY))


async def keep_pushing(rig, reactor):
    """In order, and each until it is answered. What falls due meanwhile is a backlog."""
    chance = random.Random(reactor.seed)
    caller = rig.caller(timeout=chance.uniform(2, 4))  # so that they do not all retry at once
    start = reactor.past or system_clock()
    while not rig.finishing:
        number = len(reactor.times)
        due = (system_clock() - start) // reactor.step + 1 - number
        if reactor.past and not rig.flood.is_set():
            await rig.flood.wait()
            continue
        if due < 1:
            await asyncio.sleep((start + number * reactor.step - system_clock()) / SECOND)
            continue
        if number % reactor.rows == 0:
            await turn_around(caller, reactor, number, start + number * reactor.step)
        most = chance.randint(1, _LONGEST_LIST) if reactor.via == "json" else 1
        numbers = range(number, number + min(due, most, reactor.rows - number % reactor.rows))
        reactor.times += [start + n * reactor.step for n in numbers]
        results = await push(caller, reactor, numbers)
        reactor.answers.update(zip(numbers, map(orjson.dumps, results), strict=True))
        if caller.was_stored_unanswered(results[0]):
            rig.figures["pushes stored, but answered only when repeated"] += 1


class _Analyser(SimAnalyser):
    def forget_reader(self):
        for each in self._read.values():
            each.clear()


async def analyser_for(reactor, folder, stack):
    """Start the reactor's simulated analyser, and note its driver's keys."""
    if reactor.via == "opcua":
        analyser = await stack.enter_async_context(_Analyser(AXIS))
        reactor.keys = analyser.options() | {"interval": 0.05, "settle": 0.3}
    else:
        (folder / reactor.id).mkdir()
        analyser = SimFolderAnalyser(folder / reactor.id, AXIS)
        reactor.keys = analyser.options() | {"interval": 0.25, "settle": 0.1}
    return analyser


async def publish(analyser, reactor, time):
    values = reactor.spectrum(len(reactor.times))
    reactor.times.append(time)
    reactor.published_at.append(system_clock())
    await analyser.publish(values.astype(float), _EPOCH + timedelta(microseconds=time))


async def keep_publishing(rig, reactor, analyser):
    """An analyser waits for nobody. Only a new batch waits, until the last one has arrived."""
    caller = rig.caller()
    if reactor.via == "opcua":
        await analyser.wait_for_reader()
    while not rig.finishing:
        number = len(reactor.times)
        if number % reactor.rows == 0:
            await rig.until(lambda: rig.subscriber.has_last_of(reactor), "a batch's end", None)
            await asyncio.sleep(reactor.step / SECOND)
            time = system_clock()
            await turn_around(caller, reactor, number, time)
        else:
            time = max(system_clock(), reactor.times[-1] + 1)
        await publish(analyser, reactor, time)
        await asyncio.sleep(reactor.step / SECOND)


async def hurry(rig, reactors, count):
    """Publish the next spectra of some reactors' past, about as fast as a driver takes them."""
    for each in (each for each in reactors if each.via == "opcua"):
        await rig.analysers[each.id].wait_for_reader()
    await asyncio.sleep(0.5)
    for _ in range(count):
        for each in reactors:
            await publish(rig.analysers[each.id], each, each.past + len(each.times) * each.step)
        await asyncio.sleep(0.02 * rig.options.slower)


async def replay(caller, reactor, kept):
    """Push, undisturbed, those of a reactor's spectra whose times are in `kept`."""
    most = 1 if reactor.via == "binary" else 32
    for first in range(0, len(reactor.times), reactor.rows):
        await turn_around(caller, reactor, first, reactor.times[first])
        own = enumerate(reactor.times[first : first + reactor.rows], first)
        numbers = [
            number for number, time in own if time in kept and number not in reactor.overtaken
        ]
        for at in range(0, len(numbers), most):
            await push(caller, reactor, numbers[at : at + most])
    for number in reactor.overtaken:
        await push(caller, reactor, [number])
