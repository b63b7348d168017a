import asyncio
import itertools
import math
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from asyncua import ua

from brothwatch_drivers.driver import InstrumentSetup, create_driver
from brothwatch_drivers.opcua._batch_tag import BatchTag
from brothwatch_drivers.simulators.tags import SimTags
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError
from tests.drivers.conformance import Rig, Served
from tests.drivers.support import RecordingSink, running, until


@pytest.fixture
async def plant(no_leaked_tasks):
    async with SimTags({"pH": 7.0, "DO": 40.0}) as simulator:
        yield simulator


def reading(simulator, axis=None, **keys):
    return running("opcua", simulator.options() | {"interval": 0.03} | keys, axis=axis)


async def later(sink, count=3):
    """A measurement that was read after this call."""
    return (await sink.received(len(sink.measurements) + count))[-1]


@pytest.mark.parametrize("keys", [{}, {"heartbeat": None}])
async def test_tags_that_stand_still_on_a_living_server_stay_good(plant, keys):
    axis = Axis.variables(["DO", "pH"], {"DO": "%"})
    async with reading(plant, axis, frozen_after=0.2, **keys) as sink:
        got = await sink.received(20)
    assert {(m.axis, m.quality, *m.values) for m in got} == {(axis, "good", 40, 7)}
    assert sink.healths == [("normal", "")]


@pytest.mark.parametrize(
    ("fault", "keys", "words"),
    [("frozen", {"heartbeat": None}, "server's clock"), ("lost_controller", {}, "heartbeat")],
)
async def test_a_server_frozen_from_the_start_gives_nothing_good(plant, fault, keys, words):
    await plant.set_batch("B1")
    await plant.set_fault(fault)
    async with reading(plant, frozen_after=0.2, **keys) as sink:
        assert words in await sink.becomes("failure")
        assert {m.quality for m in await sink.received(3)} == {"bad"}
        assert sink.batches == []
        await plant.set_fault(None)
        await sink.becomes("normal")


async def test_a_heartbeat_that_looks_the_same_at_each_interval_is_not_frozen(plant):
    toggle = itertools.cycle([True, True, False, True])
    plant._host.server.set_attribute_value_callback(
        ua.NodeId.from_string(plant.options()["heartbeat"]), lambda *_: held(next(toggle))
    )
    async with reading(plant) as sink:
        assert {m.quality for m in await sink.received(5)} == {"good"}


async def test_a_heartbeat_that_is_not_there_is_named(plant):
    async with reading(plant, frozen_after=0.1, heartbeat="ns=2;s=Pulse") as sink:
        assert "ns=2;s=Pulse (BadNodeIdUnknown)" in await sink.becomes("failure")
    assert "good" not in {m.quality for m in sink.measurements}


@pytest.mark.parametrize(
    ("fault", "quality", "value"), [("bad_tag", "bad", math.nan), ("uncertain_tag", "uncertain", 7)]
)
async def test_each_tag_has_its_own_quality(plant, fault, quality, value):
    async with reading(plant) as sink:
        await plant.set_fault(fault)
        struck = await later(sink)
        await plant.set_fault(None)
        mended = await later(sink)
    assert (struck.quality, struck.variable_quality) == ("good", {"pH": quality})
    np.testing.assert_array_equal(struck.values, [value, 40])
    assert (mended.variable_quality, mended.reasons) == ({}, ())


async def test_a_tag_that_is_missing_or_no_number_costs_no_other(plant):
    await plant.publish({"DO": math.inf})
    tags = {"pH": "/Reactor/pH", "DO": "/Reactor/DO", "text": "/Reactor/Batch.Id"}
    tags |= {"air": "/Reactor/Air", "base": "nsu=urn:none;i=1", "folder": "/Reactor"}
    async with reading(plant, tags=tags) as sink:
        first = await later(sink)
        assert (first.quality, first.values[0]) == ("good", 7)
        assert first.variable_quality == dict.fromkeys(list(tags)[1:], "bad")
        assert "air: 'Air' of the path" in first.reasons[2]
        reactor = await plant._host.server.nodes.objects.get_child("2:Reactor")
        await reactor.add_variable(2, "Air", True)
        assert (await later(sink)).values[3] == 1


async def test_with_no_value_at_all_the_instrument_has_failed(plant):
    async with reading(plant, tags={"pH": "ns=2;s=ph"}) as sink:
        assert "no node ns=2;s=ph" in await sink.becomes("failure")


@pytest.mark.parametrize("fault", ["bad_batch_tag", "unplugged", "frozen"])
async def test_the_batch_tag_starts_and_ends_batches_and_its_faults_do_not(plant, fault, tmp_path):
    async def batches_become(expected):
        async with asyncio.timeout(60):
            while True:
                batches = (await service.get("/batches"))["items"]
                if {each["id"]: each["ended_at"] is None for each in batches} == expected:
                    return batches
                await asyncio.sleep(0.02)

    rig, service = Rig(tmp_path), Served()
    rig.driver, rig.options = "opcua", plant.options() | {"interval": 0.03, "frozen_after": 0.2}
    started_at = datetime.now(UTC) - timedelta(hours=5)
    await plant.set_batch("B1", started_at)
    async with service.polling(tmp_path, rig):
        (batch,) = await batches_become({"B1": True})
        assert abs(datetime.fromisoformat(batch["started_at"]) - started_at) < timedelta(minutes=1)
        await plant.set_fault(fault)
        async with asyncio.timeout(60):
            while not (await service.get("/alarms"))["items"]:
                service.now += timedelta(seconds=5)  # a failure must last before it is an alarm
                await asyncio.sleep(0.02)
        assert (await service.get("/batches/B1"))["ended_at"] is None
        await plant.set_fault(None)
        await plant.set_batch("B2")
        await batches_become({"B1": False, "B2": True})
        await plant.set_batch(None)
        await batches_become({"B1": False, "B2": False})


async def test_a_batch_node_that_is_not_there_is_reported(plant):
    async with reading(plant, batch="ns=2;s=Lot") as sink:
        await until(lambda: sink.unreadables)
        assert (await later(sink)).quality == "good"
    assert "the batch tag has status BadNodeIdUnknown" in sink.unreadables["the batch tag"]
    assert sink.batches == []


def held(value, status=0, **stamps):
    variant = value if isinstance(value, ua.Variant) else ua.Variant(value)
    return ua.DataValue(variant, ua.StatusCode(status), **stamps)


BAD, UNSURE = held("", ua.StatusCodes.Bad), held("", ua.StatusCodes.Uncertain)
NULL_TEXT = ua.Variant(None, ua.VariantType.String)


@pytest.mark.parametrize(
    ("readings", "told"),
    [
        (["", "B1", "", "B1"], []),
        (["", BAD, ""], []),
        ([BAD, BAD, UNSURE, UNSURE, None, None, 1.5, 1.5, True, True, ["x"], ["x"]], []),
        (["", ""], [None]),
        ([NULL_TEXT, NULL_TEXT], [None]),
        ([0, 0, 17, 17, "idle", "idle"], [None, "17", None]),
        ([" B2 \0old", "B2"], ["B2"]),
    ],
)
async def test_only_two_good_readings_alike_change_the_batch(readings, told):
    tag, sink = BatchTag([0, "idle"]), RecordingSink()
    for each in ["B1", "B1", *readings]:
        await tag.follow(sink, each if isinstance(each, ua.DataValue) else held(each), None)
    assert [name for name, _ in sink.batches] == ["B1", *told]


@pytest.mark.parametrize(("age_h", "believed"), [(5, True), (-1, False), (24 * 365, False)])
async def test_a_batch_is_dated_by_its_tags_age_whatever_the_servers_clock(age_h, believed):
    tag, sink = BatchTag([]), RecordingSink()
    server_time, age = datetime(2011, 1, 1, tzinfo=UTC), timedelta(hours=age_h)
    before = datetime.now(UTC)
    for name in ("B1", "B1", "B2", "B2"):
        await tag.follow(sink, held(name, SourceTimestamp=server_time - age), server_time)
    (_, first), (_, second) = sink.batches
    assert before - age <= first <= datetime.now(UTC) - age if believed else first is None
    assert second is None  # it cannot have begun while the tag still said B1


@pytest.mark.parametrize(
    ("keys", "axis", "words"),
    [
        ({"tags": {}}, None, "tags"),
        ({"tags": {"pH": "Reactor.pH"}}, None, "tags.pH: the node 'Reactor.pH' is not understood"),
        ({"tags": {" ": "i=1"}}, None, "no name"),
        ({"batch": "lot"}, None, "batch: the node"),
        ({"no_batch": [0]}, None, "no_batch needs batch"),
        ({"password": "secret"}, None, "does not belong"),
        ({"kind": "tag"}, None, "analyser, fluorometer, tags"),
        ({}, Axis.variables(["pH", "DO"]), "list the same names"),
    ],
)
def test_a_mistake_in_the_plant_file_is_named(keys, axis, words):
    options = {"kind": "tags", "endpoint": "opc.tcp://127.0.0.1:1", "tags": {"pH": "i=1"}, **keys}
    with pytest.raises(InputError, match=words):
        create_driver("opcua", InstrumentSetup("probe", options, axis))
