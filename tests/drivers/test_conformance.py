"""What every driver must survive. A driver joins by adding its rig to `RIGS`."""

import numpy as np
import pytest

from tests.drivers.rigs import RIGS
from tests.drivers.support import running, until

pytestmark = pytest.mark.usefixtures("no_leaked_tasks")


@pytest.fixture(params=RIGS)
async def rig(request, no_leaked_tasks):
    async with RIGS[request.param]() as rig:
        yield rig


async def assert_delivers(rig, sink):
    await sink.becomes("normal")
    values = await rig.acquire()
    await until(lambda: sink.measurements and np.array_equal(sink.measurements[-1].values, values))
    assert sink.measurements[-1].quality == "good"
    assert sink.measurements[-1].axis == rig.axis


async def assert_fails_with_a_cause(sink):
    message = await sink.becomes("failure")
    assert "check" in message
    assert "unexpectedly" not in message


async def test_an_instrument_absent_at_start_is_reported_and_then_read(rig):
    async with running(rig.driver, rig.options) as sink:
        await assert_fails_with_a_cause(sink)
        await rig.cable.plug_in()
        await assert_delivers(rig, sink)


@pytest.mark.parametrize("fault", ["unplugged", "frozen", "garbled"])
async def test_a_failed_line_is_reported_and_recovers(rig, fault):
    await rig.cable.plug_in()
    async with running(rig.driver, rig.options) as sink:
        await assert_delivers(rig, sink)
        if fault == "unplugged":
            rig.cable.unplug()
        rig.cable.state = fault
        await assert_fails_with_a_cause(sink)
        await rig.cable.plug_in()
        await assert_delivers(rig, sink)
        assert len(sink.measurements) == 2
    await until(lambda: not rig.cable.connections)


async def test_a_restarted_instrument_is_read_again(rig):
    await rig.cable.plug_in()
    async with running(rig.driver, rig.options) as sink:
        await assert_delivers(rig, sink)
        rig.cable.unplug()
        await assert_fails_with_a_cause(sink)
        await rig.restart()
        await rig.cable.plug_in()
        await assert_delivers(rig, sink)


@pytest.mark.parametrize("moment", ["connecting", "reading", "frozen"])
async def test_cancelling_leaves_nothing_open(rig, moment):
    await rig.cable.plug_in()
    if moment == "connecting":
        rig.cable.state = "frozen"
    async with running(rig.driver, rig.options) as sink:
        await until(lambda: rig.cable.connections)
        if moment != "connecting":
            await assert_delivers(rig, sink)
        if moment == "frozen":
            rig.cable.state = "frozen"
    await until(lambda: not rig.cable.connections)
    assert len(sink.measurements) == (moment != "connecting")


async def test_a_slow_sink_loses_nothing(rig):
    await rig.cable.plug_in()
    async with running(rig.driver, rig.options) as sink:
        await assert_delivers(rig, sink)
        sink.open.clear()
        sent = [await rig.acquire() for _ in range(200)]
        sink.open.set()
        received = await sink.received(201)
    np.testing.assert_array_equal([m.values for m in received[1:]], sent)
