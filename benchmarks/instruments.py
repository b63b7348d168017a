"""Fifty simulated instruments, each at one spectrum a second: what is lost, and what it costs.

    python -m benchmarks.instruments [SECONDS]

The simulators run in this process and the service in another. Every spectrum is scored.
"""

import asyncio
import itertools
import json
import math
import sys
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

import psutil

from benchmarks.service import brothwatch
from brothwatch.demo.history import fit_models
from brothwatch_drivers.simulators import cho, yeast
from brothwatch_drivers.simulators.fluorometer import SimFluorometer, watching
from brothwatch_drivers.simulators.folder_writer import SimFolderAnalyser
from brothwatch_drivers.simulators.opcua_server import SimAnalyser
from brothwatch_drivers.simulators.raman import SimRaman
from brothwatch_models.model_file import dump_model

ANALYSERS, CHANNELS, SERIAL_RAMAN, FLUOROMETERS, FOLDERS = 6, 4, 15, 5, 6


class Plant:
    """`publishers` are told when to measure, and `polled` simulators are asked by their drivers."""

    def __init__(self):
        self.text, self.publishers, self.polled = "", {}, {}

    def add(self, kind, driver, options):
        name = f"{kind}-{self.text.count('[[reactors]]')}"
        keys = {"id": name, "driver": driver, **options}
        self.text += f'[[reactors]]\nid = "{name}"\n[[reactors.instruments]]\n'
        self.text += "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
        return name


async def simulate(stack, spectra):
    plant, each_second = Plant(), {"interval": 1.0}
    for _ in range(ANALYSERS):
        channels = {f"Channel{n + 1}": cho.AXIS for n in range(CHANNELS)}
        analyser = await stack.enter_async_context(SimAnalyser(channels))
        for channel in channels:
            name = plant.add("opcua", "opcua", analyser.options(channel))
            plant.publishers[name] = lambda values, a=analyser, c=channel: a.publish(
                values, channel=c
            )
    for _ in range(FOLDERS):
        writer = SimFolderAnalyser(
            Path(stack.enter_context(tempfile.TemporaryDirectory())), cho.AXIS
        )
        plant.publishers[plant.add("folder", "folder", writer.options())] = writer.publish
    for seed in range(SERIAL_RAMAN):
        raman = SimRaman(
            cho.AXIS, spectra[0] / spectra[0].max() * 30_000, speed=math.inf, seed=seed
        )
        await stack.enter_async_context(raman)
        plant.polled[plant.add("serial", "serial", raman.options() | each_second)] = raman
    light = watching(yeast.simulate_batch(100))[50]
    for seed in range(FLUOROMETERS):
        wheel = await stack.enter_async_context(SimFluorometer(light, speed=math.inf, seed=seed))
        plant.polled[plant.add("fluorometer", "serial", wheel.options() | each_second)] = wheel
    return plant


async def publish(publisher, spectra, offset):
    clock = asyncio.get_running_loop().time
    start = clock() + offset
    for second, values in enumerate(spectra):
        await asyncio.sleep(start + second - clock())
        await publisher(values)


def deploy(service, names, models):
    ids = {name: service.post("/models", content=dump_model(m))["id"] for name, m in models.items()}
    for name in names:
        model = ids["fluorometer-2" if name.startswith("fluorometer") else "raman-1"]
        service.post("/deployments", json={"model": model, "instrument": name})


def stored(service, name):
    return service.http.get(f"/instruments/{name}/results?limit=5000").json()["items"]


async def main(seconds):
    models = {name: model for name, model in fit_models() if model.kind == "calibration"}
    spectra = list(itertools.islice(itertools.cycle(cho.simulate_batch(100).spectra), seconds))
    async with AsyncExitStack() as stack:
        plant = await simulate(stack, spectra)
        names = [*plant.publishers, *plant.polled]
        service = await asyncio.to_thread(stack.enter_context, brothwatch([], plant.text))
        await asyncio.to_thread(deploy, service, names, models)
        await asyncio.sleep(5)
        process = psutil.Process(service.process.pid)
        process.cpu_percent()
        memory = [process.memory_info().rss / 1e6]
        before = {name: simulator.begun for name, simulator in plant.polled.items()}
        count = len(plant.publishers)
        await asyncio.gather(
            *(publish(each, spectra, n / count) for n, each in enumerate(plant.publishers.values()))
        )
        cpu = process.cpu_percent()
        memory.append(process.memory_info().rss / 1e6)
        begun = {name: simulator.begun for name, simulator in plant.polled.items()}
        await asyncio.sleep(8)
        results = {name: await asyncio.to_thread(stored, service, name) for name in names}
        instruments = (await asyncio.to_thread(service.http.get, "/instruments")).json()["items"]

    made = dict.fromkeys(plant.publishers, seconds) | begun
    lost = sum(max(made[name] - len(results[name]), 0) for name in names)
    rates = [(begun[name] - before[name]) / seconds for name in begun]
    gaps = sum(each["errors"]["gaps"] for each in instruments)
    total = sum(made.values())
    print(f"{len(names)} instruments for {seconds} s: {total} spectra, {lost} lost, {gaps} gaps")
    print(f"polled instruments were read {min(rates):.2f} to {max(rates):.2f} times a second")
    print(f"service: {cpu:.0f} % of one core; {memory[0]:.0f} MB, and {memory[1]:.0f} at the end")


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if len(sys.argv) > 1 else 300))
