"""From a pushed spectrum to 100 WebSocket subscribers, and how quickly one catches up.

python -m benchmarks.stream
"""

import asyncio
import os
import re
import socket
import time

import numpy as np
import uvloop
from websockets.sync.client import connect

from benchmarks.load import cpu_seconds
from benchmarks.scoring import history
from benchmarks.service import _REACTOR, CLIENTS, brothwatch
from brothwatch_drivers.simulators.cho import AXIS, simulate_batch
from brothwatch_models.calibration import calibrate
from brothwatch_models.model_file import dump_model
from brothwatch_models.recipe import DEFAULT_RECIPE

SUBSCRIBERS, RATE, SPECTRA = 100, 50, 1000
_RESULT = b'"type":"result"'
_HANDSHAKE = (
    "GET /api/v1/stream?{} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer benchmark\r\n"
    "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
    "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
)
_WEBHOOK = '[[webhooks]]\nid = "dead"\nurl = "http://127.0.0.1:{}"\nsecret_env = "DEAD_SECRET"\n'


class Subscriber(asyncio.Protocol):
    """Notes when each result arrives. A full client would take more time than the service."""

    def __init__(self):
        self.arrivals = []

    def connection_made(self, transport):
        self.transport = transport
        transport.write(_HANDSHAKE.format("").encode())

    def data_received(self, data):
        self.arrivals += [time.perf_counter()] * data.count(_RESULT)
        if data[:2] == b"\x89\x04":  # a ping, answered with a mask of zeros
            self.transport.write(b"\x8a\x84\0\0\0\0" + data[2:6])


async def delays_ms(service):
    """Of every delivery, from the moment at which the push was sent."""
    loop, address = asyncio.get_running_loop(), ("127.0.0.1", service.port)
    subscribers = [
        (await loop.create_connection(Subscriber, *address))[1] for _ in range(SUBSCRIBERS)
    ]
    reader, writer = await asyncio.open_connection(*address)
    await asyncio.sleep(1)
    sent, start = [], time.perf_counter()
    for number in range(SPECTRA):
        request = service._binary(number % CLIENTS)
        await asyncio.sleep(start + number / RATE - time.perf_counter())
        sent.append(time.perf_counter())
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
    await asyncio.sleep(1)
    for each in (writer, *(each.transport for each in subscribers)):
        each.close()
    return 1000 * (np.array([each.arrivals for each in subscribers]) - sent)


def report(service, case):
    before = cpu_seconds(service.process)
    delays = uvloop.run(delays_ms(service))
    busy = 1000 * (cpu_seconds(service.process) - before) / SPECTRA
    median, slow = np.percentile(delays, [50, 99])
    print(f"{case}: median {median:.1f} ms, 99 % {slow:.1f} ms; {busy:.1f} ms of CPU a spectrum")


def catch_up(service):
    count, start = service.http.get("/service").json()["event_id"], time.perf_counter()
    url = f"ws://127.0.0.1:{service.port}/api/v1/stream?after=0"
    token = {"Authorization": "Bearer benchmark"}
    with connect(url, additional_headers=token, max_queue=None) as subscriber:
        for _ in range(count):
            subscriber.recv()
    print(f"catching up on {count} events: {count / (time.perf_counter() - start):.0f}/s")


def main():
    spectra, references, groups = history()
    model = calibrate(AXIS, spectra, references, groups=groups, recipe=DEFAULT_RECIPE)
    os.environ["DEAD_SECRET"] = "only for a benchmark"
    with socket.create_server(("127.0.0.1", 0)) as dead, socket.socket() as stalled:
        plant = "".join(map(_REACTOR.format, range(CLIENTS)))
        plant += _WEBHOOK.format(dead.getsockname()[1])
        with brothwatch(simulate_batch(100, interval_h=2).spectra, plant) as service:
            service.deploy(dump_model(model))
            service.ingest("binary", 4_000)
            report(service, f"{SUBSCRIBERS} subscribers, {RATE} spectra a second")
            catch_up(service)

            stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            stalled.connect(("127.0.0.1", service.port))
            stalled.sendall(_HANDSHAKE.format("after=0").encode())
            limit = {"reactor": "R0", "name": "glucose", "high": -99, "between_batches": True}
            service.post("/limits", json=limit)
            service.ingest("binary", 15_000)
            report(service, "with a stalled subscriber and a webhook that never answers")
            assert service.http.get("/webhooks").json()["items"][0]["failing"]
            catch_up(service)


if __name__ == "__main__":
    main()
