"""The OPC UA server: delay to subscribers, memory over connections, and its cost to the rest.

python -m benchmarks.opcua [delay] [memory] [cost]

Each of the three parts takes up to a minute.
"""

import asyncio
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import psutil
import uvloop

from benchmarks.load import cpu_seconds, free_port, request
from benchmarks.opcua_clients import Clients, Recorder
from benchmarks.scoring import history
from benchmarks.service import _REACTOR, brothwatch
from brothwatch_drivers.simulators.cho import AXIS
from brothwatch_models.calibration import calibrate
from brothwatch_models.model_file import dump_model
from brothwatch_models.recipe import DEFAULT_RECIPE

NODE = "ns=2;s=R0.predictions.glucose"
REACTORS = 50
RATE, PUSHES = 50, 400


@contextmanager
def served(spectra, model, face="opcua"):
    with tempfile.TemporaryDirectory() as folder:
        port, clients = free_port(), Clients(Path(folder))
        plant = "".join(map(_REACTOR.format, range(REACTORS)))
        plant += f"[{face}]\nport = {port}\n" if face else ""
        plant += f"certificates = '{folder}'" * (face == "opcua")
        began = time.perf_counter()
        with brothwatch(spectra, plant) as service:
            service.started_in = time.perf_counter() - began
            service.usage = psutil.Process(service.process.pid)
            service.start_cpu = cpu(service)
            service.subscribe = lambda: clients.subscribe(f"opc.tcp://127.0.0.1:{port}", NODE)
            service.deploy(model)
            service.http.get("/tags")  # answers once the new tags exist
            yield service


def cpu(service):
    return cpu_seconds(service.process)


async def accepted(reader):
    for _ in range(PUSHES):
        await reader.readuntil(b"HTTP/1.1 200")


async def delay(service, spectra, subscribers, stalled):
    """Spectra leave on schedule, whether or not the last has been answered."""
    clients = [await service.subscribe() for _ in range(subscribers + stalled)]
    recorders = [Recorder(each, PUSHES) for each in clients]
    for each in recorders[subscribers:]:
        each.transport.pause_reading()
    reader, writer = await asyncio.open_connection("127.0.0.1", service.port)
    answers = asyncio.create_task(accepted(reader))
    await asyncio.sleep(0.5)
    sent, began, used = {}, time.perf_counter(), cpu(service)
    for number in range(PUSHES):
        await asyncio.sleep(began + number / RATE - time.perf_counter())
        now, body = datetime.now(UTC), spectra[number % len(spectra)].astype("<f4").tobytes()
        path = f"/api/v1/instruments/raman-0/measurements?time={now:%Y-%m-%dT%H:%M:%S.%fZ}"
        sent[now] = time.perf_counter()
        writer.write(request(f"{path}&dtype=float32", body, "application/octet-stream"))
    await asyncio.wait_for(answers, 60)
    busy = 1000 * (cpu(service) - used) / PUSHES
    await asyncio.sleep(1)
    for each in (writer.transport, *(each.transport for each in recorders)):
        each.abort()
    delays, served_values = [], 0
    for each in recorders[:subscribers]:
        arrivals = each.arrivals()
        times = sorted(arrivals)
        served_values += len(arrivals.keys() & sent.keys())
        # A value that a newer one overtook counts as arriving with that.
        delays += [arrivals[times[np.searchsorted(times, t)]] - at for t, at in sent.items()]
    median, slow = 1000 * np.percentile(delays, [50, 99])
    print(
        f"{subscribers:3} subscribers, {stalled:2} stalled: median {median:5.1f} ms, "
        f"99 % {slow:5.1f} ms, {served_values / len(delays):.1%} of values sent, "
        f"{busy:.1f} ms of CPU a spectrum"
    )


async def memory(service):
    for number in range(1201):
        client = await service.subscribe()
        if number % 2:
            await client.disconnect()
        else:
            client.uaclient.protocol.transport.abort()
        if number % 200 == 0 and number:
            megabytes = service.usage.memory_info().rss / 1e6
            print(f"{number:5} connections, every other one cut off: {megabytes:.1f} MB")


def cost(spectra, model):
    """Modbus stands for the tag table alone, since it does nothing until it is polled."""
    with ExitStack() as stack:
        faces = (None, "modbus", "opcua")
        services = {face: stack.enter_context(served(spectra, model, face)) for face in faces}
        runs = {face: [] for face in faces}
        for _ in range(4):
            for face, service in services.items():
                used, (rate, _) = cpu(service), service.ingest("binary", 1600)
                runs[face].append((rate, (cpu(service) - used) / 1.6))
        for face, service in services.items():
            rate, spent = np.median(runs[face], axis=0)
            print(
                f"{REACTORS} reactors, {face or 'no face':7}: started in "
                f"{service.started_in:.1f} s ({service.start_cpu:.1f} s of CPU), "
                f"{service.usage.memory_info().rss / 1e6:.0f} MB, "
                f"ingest {rate:.0f}/s, {spent:.2f} ms of CPU a spectrum"
            )


def main(parts):
    spectra, references, groups = history()
    model = dump_model(calibrate(AXIS, spectra, references, groups=groups, recipe=DEFAULT_RECIPE))
    if "delay" in parts:
        with served(spectra, model) as service:
            for subscribers, stalled in ((1, 0), (1, 20), (10, 0), (100, 0)):
                uvloop.run(delay(service, spectra, subscribers, stalled))
    if "memory" in parts:
        with served(spectra, model) as service:
            uvloop.run(memory(service))
    if "cost" in parts:
        cost(spectra, model)


if __name__ == "__main__":
    main(sys.argv[1:] or ("delay", "memory", "cost"))
