"""What the tag table costs and how quickly it tells, and Modbus beside pymodbus's own server.

python -m benchmarks.scada
"""

import socket
import struct
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import psutil

from benchmarks.load import cpu_seconds, free_port
from benchmarks.scoring import history
from benchmarks.service import _REACTOR, CLIENTS, brothwatch
from brothwatch_drivers.simulators.cho import AXIS, simulate_batch
from brothwatch_models.calibration import calibrate
from brothwatch_models.model_file import dump_model
from brothwatch_models.recipe import DEFAULT_RECIPE

ROUNDS = 5
_PEER = """
import asyncio, sys, uvloop
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

async def main():
    device = SimDevice(0, [SimData(0, count=30000, values=0, datatype=DataType.REGISTERS)])
    server = ModbusTcpServer(device, address=("127.0.0.1", int(sys.argv[1])))
    await server.serve_forever(background=True)
    print(flush=True)
    await asyncio.Event().wait()

uvloop.run(main())
"""


def connect(port):
    client = socket.create_connection(("127.0.0.1", port))
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return client


def read(client, address, count):
    client.sendall(struct.pack(">HHHBBHH", 1, 0, 6, 1, 3, address, count))
    return client.recv(9 + 2 * count, socket.MSG_WAITALL)[9:]


def cpu_of(process, work):
    before = cpu_seconds(process)
    work()
    return cpu_seconds(process) - before


def ingest_cost(plain, served):
    costs = [
        [cpu_of(s.process, lambda s=s: s.ingest("binary", 1600)) / 1600 for s in (plain, served)]
        for _ in range(ROUNDS)
    ]
    without, with_tags = 1e6 * np.median(costs, axis=0)
    print(f"CPU a spectrum at full load: {without:.0f} us, and {with_tags:.0f} us with tags")
    without, with_tags = (cpu_of(s.process, lambda: time.sleep(3)) / 3 for s in (plain, served))
    print(f"idle: {without:.1%} of a core, and {with_tags:.1%} with tags")


def delay(service, port, address):
    delays = []
    with connect(port) as client:
        for _ in range(150):
            time.sleep(0.02)
            before, start = read(client, address, 2), time.perf_counter()
            service.ingest("binary", 1, clients=1)
            answered = time.perf_counter()
            while read(client, address, 2) == before:
                pass
            delays.append(1000 * (time.perf_counter() - np.array([start, answered])))
    for name, own in zip(("push", "its answer"), np.transpose(delays), strict=True):
        print(
            "from {} to a register: median {:.1f} ms, 99 % {:.1f} ms".format(
                name, *np.percentile(own, [50, 99])
            )
        )


def reading_speed(ports, address):
    for count in (6, 120):
        rates = np.zeros((ROUNDS, 2))
        for turn, which in np.ndindex(rates.shape):
            with connect(ports[which]) as client:
                start = time.perf_counter()
                for _ in range(1000):
                    read(client, address, count)
                rates[turn, which] = 1000 / (time.perf_counter() - start)
        ours, peer = np.median(rates, axis=0)
        print(f"{count} registers: {ours:.0f} reads/s; pymodbus {peer:.0f}; x {ours / peer:.1f}")


def churn(service, port):
    sizes = []
    for _ in range(4):
        for _ in range(1000):
            with connect(port) as client:
                read(client, 0, 1)
        sizes.append(f"{psutil.Process(service.process.pid).memory_info().rss / 1e6:.1f}")
    print(f"memory after each 1000 connections: {', '.join(sizes)} MB")


def main():
    spectra, references, groups = history()
    model = dump_model(calibrate(AXIS, spectra, references, groups=groups, recipe=DEFAULT_RECIPE))
    port, peer_port, pushed = free_port(), free_port(), simulate_batch(100, interval_h=2).spectra
    # The load's times are old, and its values must stay good.
    plant = "".join(map(_REACTOR.format, range(CLIENTS)))
    plant = plant.replace('"push"', '"push"\nmax_age = 1e8')
    with ExitStack() as stack:
        plain = stack.enter_context(brothwatch(pushed, plant))
        served = stack.enter_context(brothwatch(pushed, f"{plant}[modbus]\nport = {port}"))
        command = [sys.executable, "-c", _PEER, str(peer_port)]
        peer = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        stack.callback(peer.terminate)
        peer.stdout.readline()
        for service in (plain, served):
            service.deploy(model)
            service.ingest("binary", CLIENTS)
        tags = {e["name"]: e for e in served.http.get("/tags?limit=5000").json()["items"]}
        address = tags["R0.predictions.glucose"]["address"]
        print(f"{CLIENTS} reactors with {len(tags)} tags")
        delay(served, port, address)
        reading_speed((port, peer_port), address)
        churn(served, port)
        ingest_cost(plain, served)


if __name__ == "__main__":
    main()
