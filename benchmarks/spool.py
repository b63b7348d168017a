"""The spool: what it costs a driver, and how fast a collector's backlog drains.

    python -m benchmarks.spool

A day is a spectrum and a row of process tags each minute, from one reactor. While it drains,
another reactor's probe pushes one spectrum after another.
"""

import asyncio
import random
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.load import cpu_seconds
from benchmarks.scoring import history
from benchmarks.service import brothwatch
from brothwatch.collector.running import collecting
from brothwatch.collector.settings import CollectorSettings
from brothwatch.engine.clock import SECOND, system_clock, to_datetime
from brothwatch.engine.engine import running
from brothwatch.engine.ingest import Delivery
from brothwatch.engine.plant import Instrument, Plant, Reactor
from brothwatch.engine.polling import SpoolSettings
from brothwatch.spool.disk import DEFAULT_LIMIT_MB, Spool
from brothwatch.spool.forwarding import new_run
from brothwatch.spool.items import Stamp, pack
from brothwatch.spool.pieces import Timing
from brothwatch.store import Store
from brothwatch_drivers.measurement import Measurement
from brothwatch_drivers.simulators.cho import AXIS, simulate_batch
from brothwatch_models.axis import Axis
from brothwatch_models.calibration import calibrate
from brothwatch_models.model_file import dump_model
from brothwatch_models.recipe import DEFAULT_RECIPE

TAGS = Axis.variables(["pH", "temperature", "oxygen", "stirring"])
MINUTE, DAY = 60 * SECOND, 1440
PUSHING = """
[[reactors]]
id = "R0"
[[reactors.instruments]]
id = "raman-0"
driver = "push"
axis = { start = 100, stop = 3425, step = 1, unit = "cm-1" }
"""
COLLECTED = """
[[reactors]]
id = "R{0}"
[[reactors.instruments]]
id = "raman-{0}"
driver = "opcua"
collector = "lab"
axis = {{ start = 100, stop = 3425, step = 1, unit = "cm-1" }}
[[reactors.instruments]]
id = "tags-{0}"
driver = "opcua"
collector = "lab"
"""


async def polling(folder, spectra):
    """Milliseconds for a polled spectrum: straight to the writer, by the sink, and into a spool."""
    instrument, counter = Instrument("raman", "R", AXIS, collector="none"), iter(range(10**9))
    plant, began = Plant((Reactor("R", (instrument,)),)), system_clock() - DAY * MINUTE
    spool, run = Spool(folder / "alone.spool"), new_run()
    await spool.open()
    with closing(Store(str(folder / "polled.db"))) as store:
        async with running(plant, store, SpoolSettings(folder / "polled.spool")) as engine:
            ways = (
                lambda m: engine.writer.deliver(Delivery(instrument, [m], system_clock(), True)),
                engine.pollers.sink(instrument).measurement,
                lambda m: spool.append([pack("raman", Stamp(run, m.counter, began), m)]),
            )
            spent, dice = [[] for _ in ways], random.Random(0)
            for _ in range(300):
                for way, own in dice.sample(list(zip(ways, spent, strict=True)), len(ways)):
                    n = next(counter)
                    told = Measurement(to_datetime(began + n), AXIS, spectra[n % len(spectra)], n)
                    start = time.perf_counter()
                    await way(told)
                    own.append(time.perf_counter() - start)
    await spool.close()
    return [1000 * median(each) for each in spent]


async def fill(path, days, spectra):
    spool, run, first = Spool(path), new_run(), system_clock() - days * DAY * MINUTE
    await spool.open()
    for hour in range(24 * days):
        items = []
        for n in range(60 * hour, 60 * hour + 60):
            at = first + n * MINUTE
            spectrum = Measurement(to_datetime(at), AXIS, spectra[n % len(spectra)], n)
            items.append(pack(f"raman-{days}", Stamp(run, 2 * n, at), spectrum))
            row = Measurement(None, TAGS, np.array([7.0, 37.0, 40.0, n]), n)
            items.append(pack(f"tags-{days}", Stamp(run, 2 * n + 1, at), row))
        await spool.append(items)
    await spool.keep_timings({run: Timing()})
    await spool.close()


async def drain(service, settings):
    """Seconds until the spool is empty, and the delays of the pushes meanwhile in ms."""
    delays = []

    async def push():
        while True:
            rate, _ = await asyncio.to_thread(service.ingest, "binary", 1, 1)
            delays.append(1000 / rate)
            await asyncio.sleep(0.02)

    async with collecting(settings, "benchmark") as collector:
        start, pushing = time.perf_counter(), asyncio.create_task(push())
        while collector.spool.depths:
            await asyncio.sleep(0.005)
        seconds = time.perf_counter() - start
        pushing.cancel()
    return seconds, delays


def cpu_of_both(service):
    """Of this process and the service's."""
    return time.process_time() + cpu_seconds(service.process)


def main():
    spectra, references, groups = history()
    model = dump_model(calibrate(AXIS, spectra, references, groups=groups, recipe=DEFAULT_RECIPE))
    new = simulate_batch(100, interval_h=2).spectra
    plant = PUSHING + COLLECTED.format(1) + COLLECTED.format(10)
    with tempfile.TemporaryDirectory(dir=Path(__file__).parents[1], prefix=".bench-") as name:
        folder = Path(name)
        bare, sink, spooled = asyncio.run(polling(folder, new))
        print(f"A polled spectrum: {sink:.2f} ms, and {bare:.2f} ms straight to the writer")
        print(f"Into a spool: {spooled:.2f} ms")
        with brothwatch(new, plant) as service:
            deployed = service.post("/models", content=model)["id"]
            for each in (0, 1, 10):
                service.post(
                    "/deployments", json={"model": deployed, "instrument": f"raman-{each}"}
                )
            urls = [f"http://127.0.0.1:{service.port}"]
            empty = CollectorSettings("lab", urls, folder, DEFAULT_LIMIT_MB, None, {}, {}, {})
            for days in (1, 10):
                path, names = folder / f"{days}.spool", (f"raman-{days}", f"tags-{days}")
                asyncio.run(fill(path, days, new))
                size = path.stat().st_size / 1e6
                settings = replace(empty, spool=path, reactors=dict.fromkeys(names, "R"))
                before = cpu_of_both(service)
                seconds, delays = asyncio.run(drain(service, settings))
                cpu = cpu_of_both(service) - before
                stored = service.http.get("/metrics").text
                for each in names:
                    assert f'measurements_total{{instrument="{each}"}} {days * DAY}.0' in stored
                print(
                    f"{days} d, {2 * days * DAY} measurements, {size:.0f} MB: drained in "
                    f"{seconds:.1f} s with {cpu:.1f} s of CPU, {path.stat().st_size / 1e6:.0f} MB "
                    f"left; pushes took {median(delays):.0f} ms, at most {max(delays):.0f} ms"
                )


if __name__ == "__main__":
    main()
