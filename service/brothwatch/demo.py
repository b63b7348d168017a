"""The whole service on simulated batches, on a clock that runs with them."""

import asyncio
import sys
from collections.abc import Mapping
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import orjson

from brothwatch.config import Config
from brothwatch.engine import batches, deployments
from brothwatch.engine.access import new_token
from brothwatch.engine.binding import Wish
from brothwatch.engine.clock import HOUR, parse_time, system_clock, to_datetime, to_micros
from brothwatch.engine.engine import Engine
from brothwatch.engine.plant import Instrument, Plant, Reactor
from brothwatch.server import serving
from brothwatch.store.records import Batch
from brothwatch_drivers.driver import InstrumentSetup, create_driver
from brothwatch_drivers.simulators import cho
from brothwatch_drivers.simulators.opcua_server import SimAnalyser
from brothwatch_models.calibration import Calibration, calibrate
from brothwatch_models.model_file import dump_model
from brothwatch_models.recipe import parse_recipe

_WHO = "demo"
_TARGETS = ("glucose", "lactate", "vcd", "ammonium")
_HISTORY_SEEDS = range(12)
_LIVE_SEEDS = range(100, 110)
_TURNAROUND_H = 12
_HOURS_BETWEEN_LINES = 4


class _BatchClock:
    """Runs like any clock, and is put forward to each simulated spectrum's time."""

    def __init__(self, start: int) -> None:
        self._offset = start - system_clock()

    def __call__(self) -> int:
        return system_clock() + self._offset

    def advance_to(self, time: int) -> None:
        self._offset = max(self._offset, time - system_clock())


async def run_demo(port: int, interval: float, token: str | None) -> None:
    print(f"Calibrating on {len(_HISTORY_SEEDS)} simulated CHO batches ...", file=sys.stderr)
    model = await asyncio.to_thread(_calibrate)
    # The last batch ends at about the present.
    cycle = round((cho.DURATION_H + _TURNAROUND_H) * HOUR)
    first_start = (system_clock() // HOUR) * HOUR - len(_LIVE_SEEDS) * cycle
    clock = _BatchClock(first_start)
    shown_token, token = ("$BROTHWATCH_ADMIN_TOKEN", token) if token else (new_token(),) * 2

    async with AsyncExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory(prefix="brothwatch-demo-"))
        analyser = await stack.enter_async_context(SimAnalyser(cho.AXIS))
        config = Config(_plant(analyser), "127.0.0.1", port, str(Path(folder, "demo.db")))
        service = await stack.enter_async_context(serving(config, token, clock))
        engine = service.engine
        await _deploy(engine, model)
        _introduce(model, service.url, shown_token)
        await analyser.wait_for_reader()

        truth: dict[str, tuple[int, cho.SimulatedBatch]] = {}
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(_narrate(engine, truth))
            for number, seed in enumerate(_LIVE_SEEDS):
                run = await asyncio.to_thread(cho.simulate_batch, seed)
                batch = Batch(0, f"simulated-{seed}", "R1", first_start + number * cycle)
                truth[batch.id] = (batch.started_at, run)
                await _play(engine, analyser, clock, batch, run, interval)
            print("All batches have run. Their results stay readable until Ctrl-C.", flush=True)


def _calibrate() -> Calibration:
    spectra, groups = [], []
    references: dict[str, list[float]] = {name: [] for name in _TARGETS}
    for seed in _HISTORY_SEEDS:
        run = cho.simulate_batch(seed)
        spectra.append(run.spectra[run.sample_rows])
        groups += [f"simulated-{seed:03}"] * len(run.sample_rows)
        for name, values in references.items():
            values.extend(run.samples[name])
    units = "".join(f'[targets.{name}]\nunit = "{cho.UNITS[name]}"\n' for name in _TARGETS)
    return calibrate(
        cho.AXIS,
        np.concatenate(spectra),
        {name: np.array(values) for name, values in references.items()},
        recipe=parse_recipe(units),
        groups=groups,
    )


def _plant(analyser: SimAnalyser) -> Plant:
    poller = create_driver("opcua", InstrumentSetup("raman-1", analyser.options(), cho.AXIS))
    raman = Instrument("raman-1", "R1", cho.AXIS, "opcua", poller, max_age=24 * HOUR)
    return Plant((Reactor("R1", (raman,)),))


async def _deploy(engine: Engine, model: Calibration) -> None:
    content = dump_model(model)
    stored, _ = await engine.writer.run(lambda t: deployments.add_model(t, _WHO, content, model))
    wish = Wish(stored.id, "raman-1")
    await engine.writer.run(lambda turn: deployments.deploy(turn, _WHO, wish))


async def _play(
    engine: Engine,
    analyser: SimAnalyser,
    clock: _BatchClock,
    batch: Batch,
    run: cho.SimulatedBatch,
    interval: float,
) -> None:
    clock.advance_to(batch.started_at)
    await engine.writer.run(partial(batches.start, who=_WHO, wished=batch))
    for hour, spectrum in zip(run.hours, run.spectra, strict=True):
        time = batch.started_at + round(hour * HOUR)
        clock.advance_to(time)
        await analyser.publish(spectrum, to_datetime(time))
        await asyncio.sleep(interval)
    await engine.writer.run(partial(batches.end, who=_WHO, batch_id=batch.id, ended_at=None))


def _introduce(model: Calibration, url: str, token: str) -> None:
    for name, figures in model.summary()["targets"].items():
        print(f"  {name}: RMSECV {figures['rmsecv']:.2g} {figures['unit']}", file=sys.stderr)
    print(
        f"\nServing simulated data on {url}; the API is described at {url}/docs\n"
        f'Try: curl -H "Authorization: Bearer {token}" {url}/api/v1/reactors/R1/latest\n'
        "\nPredictions, each with the simulator's true value in brackets. Ctrl-C stops.",
        flush=True,
    )


async def _narrate(engine: Engine, truth: Mapping[str, tuple[int, cho.SimulatedBatch]]) -> None:
    async for events in engine.feed.follow(engine.feed.last):
        for event in (orjson.loads(each.message) for each in events):
            if event["type"] == "result" and event["data"]["batch"]:
                _print_result(event["data"], *truth[event["data"]["batch"]])


def _print_result(result: Mapping[str, Any], started_at: int, run: cho.SimulatedBatch) -> None:
    hour = (to_micros(parse_time(result["time"])) - started_at) / HOUR
    if hour % _HOURS_BETWEEN_LINES:
        return
    cells = []
    for name, prediction in result["predictions"].items():
        value = "    -" if prediction["value"] is None else f"{prediction['value']:5.2f}"
        doubt = "" if prediction["quality"] == "good" else f" {prediction['quality']}"
        cells.append(f"{name} {value} ({np.interp(hour, run.hours, run.truth[name]):.2f}){doubt}")
    print(f"{result['batch']} {hour:3.0f} h  " + "  ".join(cells), flush=True)
