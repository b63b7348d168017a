import asyncio
import time

import numpy as np
import pytest

from brothwatch_drivers.driver import DriverError
from brothwatch_drivers.measurement import Measurement
from brothwatch_drivers.polling import Poller
from brothwatch_drivers.waiting import patiently
from brothwatch_models.axis import Axis
from tests.drivers.support import RecordingSink


@pytest.mark.parametrize(
    ("turns", "missed"),
    [
        ([(0, 2), (10.4, 12), (20.4, 22), (29.999, 32)], [0, 0, 0, 0]),
        ([(0, 2), (45, 47), (55, 57)], [0, 3, 0]),
        ([(0, 60), (61, 121), (250, 310)], [0, 0, 2]),
    ],
    ids=["on time", "after an outage", "slower than the interval"],
)
def test_missed_turns_are_counted(turns, missed):
    poller = Poller(10)
    assert [poller._schedule(*turn) for turn in turns] == missed


async def test_an_outage_is_a_gap_and_a_lost_line_ends_the_pause():
    poller, sink, lost = Poller(0.05), RecordingSink(), asyncio.Event()

    async def measure():
        if lost.is_set():
            raise DriverError("lost")
        lost.set()
        return Measurement(None, Axis.variables(["pH"]), np.array([7.0]))

    for _ in range(2):
        lost.clear()
        with pytest.raises(DriverError):
            await poller.run(sink, measure, lost)
        await asyncio.sleep(0.5)
    assert [each.counter for each in sink.measurements] == [1, 2]
    assert sink.gaps == ["the instrument could not be read"]
    lost.clear()
    with pytest.raises(DriverError):
        await Poller(86400).run(sink, measure, lost)


@pytest.mark.parametrize(("points", "believed"), [(100, 1), (4, 8)])
async def test_a_spectrum_that_repeats_is_bad_once_chance_cannot_explain_it(points, believed):
    axis, sink = Axis.line(np.arange(points)), RecordingSink()

    async def measure():
        if len(sink.measurements) == 10:
            raise DriverError("enough")
        return Measurement(None, axis, np.arange(points, dtype=float))

    with pytest.raises(DriverError):
        await Poller(0.01).run(sink, measure, asyncio.Event())
    assert [m.quality for m in sink.measurements] == ["good"] * believed + ["bad"] * (10 - believed)
    assert [health for health, _ in sink.healths] == ["normal", "failure"]


async def test_a_stall_of_this_process_is_not_a_time_out():
    answered, loop = asyncio.Event(), asyncio.get_running_loop()

    def stall():
        time.sleep(0.3)
        loop.call_later(0.001, answered.set)

    loop.call_soon(stall)
    assert await patiently(answered.wait, 0.2)
