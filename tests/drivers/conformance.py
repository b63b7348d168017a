"""What every driver must survive.

A driver joins from a file of its own, with a `Rig` for its simulated instrument:

    class TestMine(Conformance):
        rig_class = MyRig
"""

import asyncio
import threading
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import httpx
import numpy as np
import pytest

from brothwatch.config import load_config
from brothwatch.engine.clock import to_micros
from brothwatch.engine.plant import Instrument, Plant, Reactor
from brothwatch.server import serving
from brothwatch_drivers.driver import InstrumentSetup, create_driver
from tests.drivers.support import running, until

ZONE = ZoneInfo("Europe/Berlin")
TOKEN = "token-of-the-tests"

# When the first of four measurements is made, 20 minutes apart, and the clock's error in minutes.
CLOCKS = {
    "ten_minutes_ahead": ("2026-03-02T12:00Z", (10, 10, 10, 10)),
    "ten_minutes_behind": ("2026-03-02T12:00Z", (-10, -10, -10, -10)),
    "a_step_back": ("2026-03-02T12:00Z", (0, 0, -30, 0)),
    "summer_time_begins": ("2026-03-29T00:30Z", (0, 0, 0, 0)),
    "summer_time_ends": ("2026-10-25T00:30Z", (0, 0, 0, 0)),
}


class Rig:
    """A simulated instrument, as an async context manager. It starts absent.

    Attributes
    ----------
    driver, options, setup
        The plant file's driver, its own keys, and the rest of its `InstrumentSetup`.
    axis
        What measurements must come on.
    polled : bool
        The driver asks for measurements, which carry no time, and so gets any number of them for
        one `acquire`. Otherwise it gets exactly one.
    """

    polled = False

    def __init__(self, folder):
        self.folder, self.setup = folder, {"timezone": ZONE}

    async def plug_in(self):
        """Make the instrument present, and end any fault."""
        raise NotImplementedError

    async def acquire(self, time=None):
        """Give it new values to measure, and return them. `time` is its clock, in `ZONE`."""
        raise NotImplementedError

    async def fail(self, fault):
        """Become unplugged, silent, garbled or partial; or frozen: repeat the last values."""
        raise NotImplementedError

    async def restart(self):
        """Switch the instrument off and on, so that it forgets its counter and its settings."""
        raise NotImplementedError

    def in_use(self):
        """Whether the driver holds anything open."""
        raise NotImplementedError

    def shows(self, measured, values):
        """Whether an array that the driver gave is a measurement of `values`."""
        return np.array_equal(measured, values)

    async def noticed(self, sink, fault):
        """Return once the driver has told of a fault."""
        if fault == "frozen":
            await until(
                lambda: sink.healths[-1][0] != "normal" or sink.measurements[-1].quality != "good"
            )
        else:
            message = await sink.becomes("failure")
            assert "check" in message
            assert "unexpectedly" not in message


class Served:
    """A real service that polls rigs, as instruments i0, i1, ..., on a clock that is set."""

    def __init__(self):
        self.now, self._seen = datetime.now(ZONE), set()

    @asynccontextmanager
    async def polling(self, folder, *rigs):
        instruments = []
        for number, rig in enumerate(rigs):
            setup = InstrumentSetup(f"i{number}", rig.options, **rig.setup)
            poller = create_driver(rig.driver, setup)
            instruments.append(Instrument(setup.id, "R1", setup.axis, rig.driver, poller))
        plant = Plant((Reactor("R1", tuple(instruments)),))
        config = replace(load_config(None), plant=plant, port=0, database=str(folder / "test.db"))
        async with (
            serving(config, TOKEN, lambda: to_micros(self.now)) as service,
            httpx.AsyncClient(
                base_url=f"{service.url}/api/v1",
                headers={"Authorization": f"Bearer {TOKEN}"},
                timeout=60,
                verify=False,  # plain HTTP, and loading certificates is slow
            ) as self._http,
        ):
            yield self

    async def get(self, path, **params):
        return (await self._http.get(path, params=params)).raise_for_status().json()

    async def stored(self, rig, values, instrument="i0"):
        """Wait for the result of a measurement of `values`."""
        async with asyncio.timeout(60):
            while True:
                page = await self.get(f"/instruments/{instrument}/results", limit=1000)
                for result in reversed(page["items"]):
                    if result["id"] in self._seen:
                        break
                    self._seen.add(result["id"])
                    kept = (await self.get(f"/measurements/{result['id']}"))["values"]
                    kept = list(kept.values()) if isinstance(kept, dict) else kept
                    if rig.shows(np.array(kept, dtype=float), values):
                        return result
                await asyncio.sleep(0.02)


async def assert_delivers(rig, sink):
    """Have the instrument measure, wait for that, and return the values."""
    values = await rig.acquire()

    def arrived():
        return [each for each in sink.measurements if rig.shows(each.values, values)]

    await until(arrived)
    assert (arrived()[0].quality, arrived()[0].axis) == ("good", rig.axis)
    await sink.becomes("normal")
    return values


@pytest.mark.usefixtures("no_leaked_tasks")
class Conformance:
    rig_class = Rig

    @pytest.fixture
    async def rig(self, tmp_path_factory, no_leaked_tasks):
        async with self.rig_class(tmp_path_factory.mktemp("rig")) as rig:
            yield rig

    @pytest.fixture
    async def sink(self, rig):
        """The sink of a running driver, which has had a first measurement."""
        await rig.plug_in()
        async with running(rig.driver, rig.options, **rig.setup) as sink:
            sink.first = await assert_delivers(rig, sink)
            yield sink
        await until(lambda: not rig.in_use())

    async def test_absent_at_start(self, rig):
        async with running(rig.driver, rig.options, **rig.setup) as sink:
            await rig.noticed(sink, "unplugged")
            assert sink.measurements == []
            await rig.plug_in()
            await assert_delivers(rig, sink)

    @pytest.mark.parametrize("fault", ["unplugged", "silent", "garbled", "partial", "frozen"])
    async def test_a_fault_is_told_serves_nothing_wrong_and_passes(self, rig, sink, fault):
        await rig.fail(fault)
        await rig.noticed(sink, fault)
        await rig.plug_in()
        last = await assert_delivers(rig, sink)
        good = [each.values for each in sink.measurements if each.quality == "good"]
        assert all(rig.shows(each, sink.first) or rig.shows(each, last) for each in good)
        assert rig.polled or len(good) == 2

    async def test_restarted(self, rig, sink):
        await rig.restart()
        last = await assert_delivers(rig, sink)
        await assert_delivers(rig, sink)
        assert any(rig.shows(each.values, last) for each in sink.measurements)

    @pytest.mark.parametrize("moment", ["connecting", "reading", "silent", "delivering"])
    async def test_cancelling_leaves_nothing_open(self, rig, moment):
        threads = set(threading.enumerate())
        await rig.plug_in()
        if moment == "connecting":
            await rig.fail("silent")
        async with running(rig.driver, rig.options, **rig.setup) as sink:
            if moment == "connecting":
                await until(lambda: rig.in_use() or sink.healths)
            else:
                await assert_delivers(rig, sink)
            if moment == "silent":
                await rig.fail("silent")
            if moment == "delivering":
                sink.open.clear()
                await rig.acquire()
                await until(lambda: sink.offered > len(sink.measurements))
        await rig.plug_in()
        await until(lambda: not rig.in_use())
        # The event loop's own pool stays.
        await until(lambda: all(t in threads or "asyncio" in t.name for t in threading.enumerate()))
        assert bool(sink.measurements) == (moment != "connecting")

    async def test_a_slow_sink_loses_nothing_untold(self, rig, sink):
        sink.open.clear()
        sent = [await rig.acquire() for _ in range(1 if rig.polled else 100)]
        await until(lambda: sink.offered > len(sink.measurements))
        sink.open.set()
        await until(lambda: rig.shows(sink.measurements[-1].values, sent[-1]))
        if rig.polled:
            # A turn lasts as long as a measurement does, which is long on a busy machine.
            for doubling in range(7):
                sink.open.clear()
                await until(lambda: sink.offered > len(sink.measurements))
                await asyncio.sleep(3 * 2**doubling * rig.options["interval"])
                sink.gaps.clear()
                sink.open.set()
                await until(lambda held=sink.offered: sink.offered > held)
                if any("stored" in reason for reason in sink.gaps):
                    return
            pytest.fail("the turns that were missed are no gap")
        else:
            assert len(sink.measurements) == 101
            assert all(map(rig.shows, [each.values for each in sink.measurements[1:]], sent))

    @pytest.mark.parametrize("case", CLOCKS)
    async def test_no_clock_costs_a_measurement(self, rig, tmp_path, case):
        """A polled instrument has no clock, so there it is the service's that is wrong."""
        start, errors = CLOCKS[case]
        true = [datetime.fromisoformat(start) + timedelta(minutes=20 * n) for n in range(4)]
        shown = [time + timedelta(minutes=error) for time, error in zip(true, errors, strict=True)]
        service, results = Served(), []
        clock = shown if rig.polled else true
        service.now = clock[0]
        await rig.plug_in()
        async with service.polling(tmp_path, rig):
            for service.now, time in zip(clock, shown, strict=True):
                results.append(await service.stored(rig, await rig.acquire(time.astimezone(ZONE))))
        times = [datetime.fromisoformat(each["time"]) for each in results]
        assert times == sorted(set(times))
        assert not any(each["late"] for each in results)
        for n, (result, error) in enumerate(zip(results, errors, strict=True)):
            doubted = not rig.polled and error in (10, -30)
            assert result["measurement"]["quality"] == ("uncertain" if doubted else "good")
            expected = true[n] if doubted else max(shown[: n + 1])
            assert abs(times[n] - expected) < timedelta(seconds=1)

    async def test_one_stuck_instrument_delays_no_other(self, rig, tmp_path, tmp_path_factory):
        async with self.rig_class(tmp_path_factory.mktemp("stuck")) as stuck:
            if "timeout" in stuck.options:
                stuck.options["timeout"] = 600  # it stays in one wait for the whole test
            await rig.plug_in()
            await stuck.plug_in()
            service = Served()
            async with service.polling(tmp_path, stuck, rig):
                await service.stored(stuck, await stuck.acquire(), "i0")
                await stuck.fail("silent")
                for _ in range(3):
                    service.now = datetime.now(ZONE)
                    result = await service.stored(rig, await rig.acquire(), "i1")
                    assert result["measurement"]["quality"] == "good"
                await stuck.plug_in()
