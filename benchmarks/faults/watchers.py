"""What users see while things go wrong: the event stream, and live values on REST and Modbus."""

import asyncio
import struct
from collections import Counter, defaultdict
from contextlib import suppress
from hashlib import blake2b
from itertools import cycle
from typing import NamedTuple

import httpx
import orjson
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, WebSocketException

from benchmarks.faults.calling import AUTHORIZATION, micros
from brothwatch.engine.clock import system_clock

_QUALITIES = {192: "good", 64: "uncertain", 0: "bad"}
_POSITION_LOST = 4410
_SILENCE_S = 3


def fingerprint(event):
    return event["id"], blake2b(orjson.dumps(event), digest_size=8).digest()


class Subscriber:
    """Follows the stream from its beginning, and resumes after the last id that it has had."""

    def __init__(self):
        self.events, self.types, self.results = [], Counter(), defaultdict(Counter)

    @property
    def position(self):
        return self.events[-1][0] if self.events else 0

    def has_last_of(self, reactor):
        return not reactor.times or reactor.times[-1] in self.results[reactor.id]

    async def follow(self, rig):
        for service in cycle(rig.services):
            url = f"ws://127.0.0.1:{service.port}/api/v1/stream?pulse=1&after={self.position}"
            try:
                await self._listen(url, rig)
            except ConnectionClosed as closed:
                if closed.rcvd and closed.rcvd.code == _POSITION_LOST:
                    rig.breach("events", f"an event that was sent is gone: {closed.rcvd.reason}")
                    self.events.pop()
            except (OSError, WebSocketException):
                pass
            await asyncio.sleep(0.1)

    async def _listen(self, url, rig):
        patience = {"open_timeout": _SILENCE_S, "close_timeout": 0.1}
        async with connect(url, additional_headers=AUTHORIZATION, proxy=None, **patience) as socket:
            rig.figures["subscriptions resumed by id"] += bool(self.events)
            while True:
                async with asyncio.timeout(_SILENCE_S):
                    event = orjson.loads(await socket.recv())
                if event["type"] != "pulse":
                    self.events.append(fingerprint(event))
                    self.types[event["type"]] += 1
                if event["type"] == "result":
                    self.results[event["data"]["reactor"]][micros(event["data"]["time"])] += 1


class Reading(NamedTuple):
    """A live value. It was served at `asked_at` or later."""

    service: str
    face: str
    reactor: str
    name: str
    asked_at: int
    value: float | None
    quality: str


def values_in(result):
    """The values that are watched, by name, of a result or of `latest`."""
    values = result["predictions"] | result["outcome"]
    if trajectory := result["trajectory"]:
        values["trajectory"] = {"value": trajectory["t2"], "quality": trajectory["quality"]}
    return values


async def watch_rest(rig, service, http):
    for reactor in cycle(rig.watched):
        await asyncio.sleep(0.06 * rig.options.slower)
        asked_at = system_clock()
        with suppress(httpx.TransportError):
            answer = await http.get(f"{service.url}/api/v1/reactors/{reactor.id}/latest")
            if answer.is_success:
                rig.readings += [
                    Reading(
                        service.name, "REST", reactor.id, name, asked_at, v["value"], v["quality"]
                    )
                    for name, v in values_in(answer.json()).items()
                ]
            elif answer.status_code != 503:
                rig.breach("refusal", f"latest: {answer.status_code} {answer.text:.200}")


async def watch_modbus(rig, service, addresses):
    """`addresses` are by reactor and prediction."""
    while True:
        with suppress(OSError, asyncio.IncompleteReadError):
            reader, writer = await asyncio.open_connection("127.0.0.1", service.modbus_port)
            try:
                while True:
                    for tag, address in addresses.items():
                        asked_at = system_clock()
                        writer.write(struct.pack(">HHHBBHH", 1, 0, 6, 1, 3, address, 6))
                        *_, length = struct.unpack(">HHH", await reader.readexactly(6))
                        answer = await reader.readexactly(length)
                        if answer[1] == 3:
                            value, code = struct.unpack_from(">fH", answer, 3)
                            seen = (asked_at, None if value != value else value, _QUALITIES[code])
                            rig.readings.append(Reading(service.name, "Modbus", *tag, *seen))
                    await asyncio.sleep(0.1 * rig.options.slower)
            finally:
                writer.close()
        await asyncio.sleep(0.05)
