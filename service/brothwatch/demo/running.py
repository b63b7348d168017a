"""A Raman reactor over OPC UA and a fluorescence reactor over a serial line."""

import asyncio
import math
import sys
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from brothwatch.config import Config
from brothwatch.demo.history import CHO_BATCHES, YEAST_BATCHES, make_past
from brothwatch.demo.narration import narrate
from brothwatch.demo.records import (
    BREWS,
    CULTURES,
    STEP,
    WHO,
    Campaign,
    Line,
    set_up_alarms,
    store_history,
)
from brothwatch.engine import deployments
from brothwatch.engine.accounts import new_token
from brothwatch.engine.binding import Wish
from brothwatch.engine.clock import DAY, HOUR, system_clock, to_datetime
from brothwatch.engine.engine import Engine
from brothwatch.engine.plant import Instrument, Plant, Reactor
from brothwatch.engine.state import Turn
from brothwatch.server import serving
from brothwatch_drivers.driver import InstrumentSetup, create_driver
from brothwatch_drivers.simulators import cho, yeast
from brothwatch_drivers.simulators.fluorometer import Light, SimFluorometer
from brothwatch_drivers.simulators.opcua_server import SimAnalyser
from brothwatch_models.model_file import Model, dump_model
from brothwatch_models.trajectory import Trajectory

_FIRST_SEED, _ROUNDS = 100, 10
# The vessel has its new broth this long before the batch starts, so that no scan sees the old.
_REFILL = 4 * HOUR
_FIRST_FAULT = cho.Fault("missed_feed", 60)
# What befalls the CHO batches, in turn.
_FAULTS = (_FIRST_FAULT, cho.Fault("overfeed", 96), None, cho.Fault("slow_growth", 24), None)


class _BatchClock:
    """Runs like any clock, and is put forward half an hour for each simulated spectrum."""

    def __init__(self, start: int) -> None:
        self.start = start
        self._offset = start - system_clock()

    def __call__(self) -> int:
        return system_clock() + self._offset

    def advance_to(self, time: int) -> None:
        self._offset = max(self._offset, time - system_clock())


async def run_demo(port: int, interval: float, token: str | None) -> None:
    history = f"{CHO_BATCHES} simulated CHO batches and {YEAST_BATCHES} of yeast"
    print(f"Fitting models on {history} ...", file=sys.stderr)
    # The last batch ends at about the present.
    clock = _BatchClock(system_clock() // HOUR * HOUR - _ROUNDS * CULTURES.cycle)
    past, models = await asyncio.to_thread(make_past, clock.start)
    shown_token, token = ("$BROTHWATCH_ADMIN_TOKEN", token) if token else (new_token(),) * 2

    async with AsyncExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory(prefix="brothwatch-demo-"))
        analyser = await stack.enter_async_context(SimAnalyser(cho.AXIS))
        fluorometer = await stack.enter_async_context(SimFluorometer(speed=math.inf))
        brewery = _Brewery(clock)
        fluorometer.play(brewery.scenes())
        pace = {"interval": max(interval, 0.25)}
        plant = Plant(
            (
                _reactor(CULTURES, "opcua", analyser.options()),
                _reactor(BREWS, "serial", fluorometer.options() | pace),
            )
        )
        config = Config(plant, "127.0.0.1", port, str(Path(folder, "demo.db")))
        service = await stack.enter_async_context(serving(config, token, clock))
        for instrument, model in models:
            await service.engine.writer.run(partial(_deploy, instrument=instrument, model=model))
        await service.engine.writer.run(set_up_alarms)
        _introduce(service.url, shown_token, service.engine.access.sign_in_code("admin"))
        await analyser.wait_for_reader()

        running: dict[str, Campaign] = {}
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(narrate(service.engine.feed, running))
            tasks.create_task(store_history(service.engine, past))
            del past
            await _play(service.engine, analyser, brewery, clock, running, interval)
            print("All batches have run. Their results stay readable until Ctrl-C.", flush=True)


class _Brewery:
    """The yeast batch that the fluorometer looks at, whenever it looks."""

    def __init__(self, clock: _BatchClock) -> None:
        self._clock = clock
        self.started_at, self.run = clock.start, yeast.simulate_batch(_FIRST_SEED)

    def scenes(self) -> Iterator[Light]:
        while True:
            hour = (self._clock() - self.started_at) / HOUR
            row = min(int(self.run.hours.searchsorted(hour)), len(self.run.hours) - 1)
            yield partial(self.run.light, row)


async def _play(
    engine: Engine,
    analyser: SimAnalyser,
    brewery: _Brewery,
    clock: _BatchClock,
    running: dict[str, Campaign],
    interval: float,
) -> None:
    async def start(campaign: Campaign) -> None:
        running[campaign.name] = campaign
        await engine.writer.run(campaign.start)

    for elapsed in range(0, _ROUNDS * CULTURES.cycle, STEP):
        time = clock.start + elapsed
        clock.advance_to(time)
        for name in [name for name, each in running.items() if each.ended_at <= time]:
            await engine.writer.run(running.pop(name).end)
        if elapsed % CULTURES.cycle == 0:
            number = elapsed // CULTURES.cycle
            seed, fault = _FIRST_SEED + number, _FAULTS[number % len(_FAULTS)]
            culture = await asyncio.to_thread(cho.simulate_batch, seed, fault=fault)
            await start(Campaign(CULTURES, seed, time, culture, good=fault is None))
        brews, since = divmod(elapsed + _REFILL, BREWS.cycle)
        if since == 0:
            brewery.started_at = time + _REFILL
            brewery.run = yeast.simulate_batch(_FIRST_SEED + brews)
        if since == _REFILL:
            await start(Campaign(BREWS, _FIRST_SEED + brews, time, brewery.run))
        if (row := elapsed % CULTURES.cycle // STEP) < len(culture.hours):
            await analyser.publish(culture.spectra[row], to_datetime(time))
        entries = [partial(each.enter, after=time - STEP, until=time) for each in running.values()]
        await asyncio.gather(asyncio.sleep(interval), *map(engine.writer.run, entries))


def _reactor(line: Line, driver: str, options: Mapping[str, Any]) -> Reactor:
    poller = create_driver(driver, InstrumentSetup(line.instrument, options, line.axis))
    own = (line.instrument, line.reactor, line.axis, driver, poller)
    return Reactor(line.reactor, (Instrument(*own, max_age=DAY),))


def _deploy(turn: Turn, instrument: str, model: Model) -> None:
    stored, _ = deployments.add_model(turn, WHO, dump_model(model), model)
    # One cosmic ray is no excursion.
    delay = 3600 if isinstance(model, Trajectory) else None
    deployments.deploy(turn, WHO, Wish(stored.id, instrument, tunnel_delay_s=delay))


def _introduce(url: str, token: str, code: str) -> None:
    print(
        f"\nServing simulated data on {url}; the API is described at {url}/docs\n"
        f"\nOpen the dashboard, signed in: {url}/#/sign-in?code={code}\n"
        "The link works once. Other browsers sign in with the token in the next line.\n"
        f'Try: curl -H "Authorization: Bearer {token}" {url}/api/v1/reactors/R1/latest\n'
        "\nPredictions, each with the simulator's true value in brackets. Ctrl-C stops.\n"
        f"The first CHO batch will miss its first feed after {_FIRST_FAULT.onset_h:g} h.\n",
        flush=True,
    )
