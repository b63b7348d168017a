"""A light HTTP load: each client sends its next request when the last is answered."""

import asyncio
import re
import socket
import subprocess
import time
from contextlib import contextmanager

import httpx
import numpy as np
import psutil
import uvloop

TOKEN = "benchmark"
_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)


def request(path, body, content_type="application/json", token=TOKEN):
    head = (
        f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {token}\r\n"
        f"Content-Type: {content_type}\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    return head.encode() + body


def run_load(port, make_request, count, clients=32):
    """Answers a second and the 99th percentile of their delay in ms, over `count` requests.

    `make_request(client)` gives the bytes of that client's next request. Each must get a 200.
    """
    delays = []

    async def client(number):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for _ in range(count // clients):
            sent = time.perf_counter()
            writer.write(make_request(number))
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(_LENGTH.search(head)[1]))
            if not head.startswith(b"HTTP/1.1 200"):
                raise RuntimeError(head + body)
            delays.append(time.perf_counter() - sent)
        writer.close()

    async def all_clients():
        await asyncio.gather(*map(client, range(clients)))

    start = time.perf_counter()
    uvloop.run(all_clients())
    return len(delays) / (time.perf_counter() - start), 1000 * np.percentile(delays, 99)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def server(command, ready_url, **options):
    """A server process, from when it answers 200 on `ready_url`."""
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, **options) as process:
        try:
            deadline = time.monotonic() + 120
            while not _answers(ready_url):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command} did not start")
                time.sleep(0.2)
            yield process
        finally:
            process.terminate()


def _answers(url):
    try:
        return httpx.get(url).status_code == 200
    except httpx.TransportError:
        return False


def cpu_seconds(process):
    """The processor time that a process has used so far."""
    return sum(psutil.Process(process.pid).cpu_times()[:2])
