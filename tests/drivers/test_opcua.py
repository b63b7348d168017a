"""The driver against servers, over real sockets."""

import asyncio
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from asyncua import Client, Server, ua

from brothwatch_drivers.opcua import _subscription
from brothwatch_drivers.simulators.opcua_server import SimAnalyser
from brothwatch_drivers.simulators.ports import Relay
from brothwatch_models.axis import Axis
from tests.drivers.support import running, until

pytestmark = pytest.mark.usefixtures("no_leaked_tasks")

AXIS = Axis.line([400, 401, 403], "cm-1")
QUICK = {"interval": 0.02, "settle": 0.1}
START = datetime(2025, 3, 1, tzinfo=UTC)
STREAM = "/DeviceSet/SimulatedAnalyser/Channel1/Stream1/ParameterSet"


@pytest.mark.parametrize("layout", ["adi", "ic"])
async def test_spectra_arrive_as_published_with_the_analysers_verdict(layout):
    async with SimAnalyser(AXIS, layout=layout) as analyser:
        await analyser.publish([1, np.nan, 3], START, counter=41)
        async with running("opcua", analyser.options() | QUICK) as sink:
            [first] = await sink.received(1)
            await analyser.publish([2, 2, 3], START, status="partial")
            await analyser.publish([3, 2, 3], START - timedelta(hours=1), counter=50, status="bad")
            await analyser.publish([4, 2, 3], status_code=ua.StatusCodes.UncertainSensorNotAccurate)
            await analyser.publish([5, 2, 3], status_code=ua.StatusCodes.BadSensorFailure)
            assert "BadSensorFailure" in await until_failure(sink, "BadSensorFailure")
            await analyser.publish([6, 2, 3])
            got = await sink.received(6)
            await sink.becomes("normal")
    np.testing.assert_array_equal(first.values, [1, np.nan, 3])
    assert (first.time, first.axis, first.reasons) == (START, AXIS, ())
    assert [m.counter for m in got] == [41, 42, 50, 51, 52, 53]
    assert [m.quality for m in got] == ["good", "uncertain", "bad", "uncertain", "bad", "good"]
    assert [m.time for m in got[1:3]] == [START, START - timedelta(hours=1)]
    assert "UncertainSensorNotAccurate" in got[3].reasons[0]
    assert np.isnan(got[4].values).all()


async def until_failure(sink, word):
    await until(lambda: any(word in message for _, message in sink.healths))
    return next(text for health, text in sink.healths if health == "failure" and word in text)


async def test_the_axis_follows_the_server_and_a_disagreement_is_bad():
    moved = Axis.line([500, 501, 503], "cm-1")
    rounded = Axis.line([400.001, 401, 403])
    async with (
        SimAnalyser(AXIS) as analyser,
        running("opcua", analyser.options() | QUICK) as free,
        running("opcua", analyser.options() | QUICK, axis=rounded) as pinned,
    ):
        await free.becomes("normal")
        await pinned.becomes("normal")
        await analyser.publish([1, 2, 3])
        await analyser.publish([2, 2, 3], axis=moved)
        await analyser.publish([3, 2, 3, 4])
        await free.received(3)
        await pinned.received(3)
        assert "has 4 values" in await free.becomes("failure")
    pixels = Axis.line(range(4), "pixel")
    assert [(m.axis, m.quality) for m in free.measurements] == [
        (AXIS, "good"),
        (moved, "good"),
        (pixels, "bad"),
    ]
    assert [(m.axis, m.quality) for m in pinned.measurements[:2]] == [
        (Axis.line(rounded.points, "cm-1"), "good"),
        (moved, "bad"),
    ]
    assert "differs from the plant file's" in pinned.measurements[1].reasons[0]


async def test_channels_share_a_session_and_do_not_hold_each_other_up():
    async with SimAnalyser({"A": AXIS, "B": AXIS}) as analyser, Relay(analyser.port) as cable:
        options = analyser.options("A") | QUICK | {"endpoint": cable.address}
        async with running("opcua", options) as a:
            async with (
                running("opcua", options | {"channel": "B"}) as b,
                running("opcua", options | {"channel": "C"}) as absent,
            ):
                assert "SimulatedAnalyser/B/Stream1" in await absent.becomes("failure")
                await a.becomes("normal")
                await b.becomes("normal")
                await until(lambda: cable.connections == 1)
                b.open.clear()
                await analyser.publish([9, 9, 1], channel="B")
                for number in (1, 2):
                    await analyser.publish([number, 0, 0], channel="A")
                    await a.received(number)
                b.open.set()
                assert [m.values[0] for m in await b.received(1)] == [9]
            await analyser.set_health("out_of_specification")
            await a.becomes("out_of_specification")
            await analyser.publish([3, 0, 0], channel="A")
            got = await a.received(3)
    assert [(m.values[0], m.quality) for m in got] == [(1, "good"), (2, "good"), (3, "uncertain")]
    assert "failure" not in dict(a.healths)


async def test_without_a_counter_losses_are_recorded_as_gaps(monkeypatch):
    monkeypatch.setattr(_subscription, "BACKLOG", 5)
    async with SimAnalyser(AXIS) as analyser, Relay(analyser.port) as cable:
        options = QUICK | {
            "endpoint": cable.address,
            "nodes": {"spectrum": f"{STREAM}/ScaledData"},
        }
        async with running("opcua", options) as sink:
            await sink.becomes("normal")
            for number in range(20):
                await analyser.publish([number, 0, 0], START + timedelta(seconds=number))
            await until(lambda: sink.measurements and sink.measurements[-1].values[0] == 19)
            assert sink.gaps == ["spectra came faster than they could be stored"]
            assert sink.measurements[-1].time == START + timedelta(seconds=19)
            await cable.set_fault("unplugged")
            await sink.becomes("failure")
            await cable.set_fault(None)
            await sink.becomes("normal")
    assert "connection was lost" in sink.gaps[-1]


async def test_a_missing_node_is_named():
    mistakes = {
        "ns=2;s=Nothing": "no variable ns=2;s=Nothing",
        "nsu=urn:elsewhere;i=1": "no namespace urn:elsewhere",
        "/DeviceSet/Other": "it has SimulatedAnalyser",
        "/DeviceSet": "no variable",
        f"{STREAM}/AcquisitionCounter": "not one list",
    }
    async with SimAnalyser(AXIS) as analyser:
        await analyser.publish([1, 2, 3])
        for address, words in mistakes.items():
            options = {"endpoint": analyser.endpoint, "nodes": {"spectrum": address}}
            async with running("opcua", options | QUICK) as sink:
                assert words in await sink.becomes("failure")
            assert sink.measurements == []


async def test_the_simulator_says_what_it_is_and_refuses_writes():
    async with SimAnalyser(AXIS, layout="ic") as analyser:
        await analyser.publish([1, 2, 3])
        async with Client(analyser.endpoint, timeout=30) as client:
            [endpoint] = await client.get_endpoints()
            counter = client.get_node("ns=2;s=Local.iCIR.Probe1.SampleCount")
            with pytest.raises(ua.uaerrors.BadUserAccessDenied):
                await counter.write_value(9, ua.VariantType.UInt32)
            assert await counter.read_value() == 1
            await client.get_node("ns=2;s=Local.iCIR.Probe1.SpectraTreated").read_value()
            await analyser.wait_for_reader()
    assert "simulated" in endpoint.Server.ApplicationName.Text
    assert analyser.endpoint.startswith("opc.tcp://127.0.0.1:")


async def plain_server():
    server = Server()
    server.disable_clock()
    await server.init()
    server.set_endpoint("opc.tcp://127.0.0.1:0")
    server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    return server


async def test_a_vendors_own_nodes_written_slowly_with_the_counter_first():
    server = await plain_server()
    await server.register_namespace("urn:other")
    index = await server.register_namespace("urn:vendor")
    probe = await server.nodes.objects.add_object(index, "Probe")
    start = {"Shifts": [400.0, 401.0, 403.0], "Count": 0, "State": "Idle"}
    tags = {n: await probe.add_variable(f"ns={index};s={n}", n, v) for n, v in start.items()}
    tags["Y"] = await probe.add_variable(index, "Y", None, datatype=ua.NodeId(ua.ObjectIds.Float))
    nodes = {
        "spectrum": "/Probe/Y",
        "axis": f"ns={index};s=Shifts",
        "counter": "nsu=urn:vendor;s=Count",
        "status": "/Probe/State",
    }
    async with server:
        options = {"endpoint": f"opc.tcp://127.0.0.1:{server.bserver.port}", "interval": 0.02}
        options |= {"nodes": nodes, "good_status": ["Done"], "bad_status": ["Saturated"]}
        async with running("opcua", options) as sink:
            await sink.becomes("normal")
            await asyncio.sleep(0.5)  # the analyser is idle
            for number, state in [(1, "Done"), (2, "Saturated")]:
                await tags["Count"].write_value(number)
                await asyncio.sleep(0.05)  # longer than the driver's interval
                await tags["Y"].write_value([float(number)] * 3, ua.VariantType.Float)
                await tags["State"].write_value(state)
                got = await sink.received(number)
    assert [(m.counter, m.values[0], m.quality) for m in got] == [(1, 1, "good"), (2, 2, "bad")]
    assert got[0].values.dtype == np.float32
    assert got[0].axis == Axis.line(AXIS.points)


async def test_the_adi_preset_on_a_server_built_from_the_real_nodesets(data):
    server = await plain_server()
    own = await server.register_namespace("urn:vendor")
    for name in ("Di", "Adi"):
        await server.import_xml(data / "opcua-nodesets" / f"Opc.Ua.{name}.NodeSet2.xml")
    di = await server.get_namespace_index("http://opcfoundation.org/UA/DI/")
    adi = await server.get_namespace_index("http://opcfoundation.org/UA/ADI/")
    stream = await server.nodes.objects.get_child(f"{di}:DeviceSet")
    for name, kind in [("Analyser", 1011), ("Left", 1003), ("Broth", 1010)]:
        stream = await stream.add_object(
            own, name, ua.NodeId(kind, adi), instantiate_optional=False
        )
    names = ("AcquisitionCounter", "AcquisitionResultStatus", "AcquisitionEndTime", "ScaledData")
    nodes = [await stream.get_child([f"{adi}:AcquisitionData", f"{adi}:{n}"]) for n in names]
    # The standard leaves ScaledData's type to the vendor.
    double = ua.DataValue(ua.Variant(ua.NodeId(ua.ObjectIds.Double)))
    await nodes[-1].write_attribute(ua.AttributeIds.DataType, double)
    nanometres = ua.EUInformation(DisplayName=ua.LocalizedText("nm"))
    definition = ua.AxisInformation(nanometres, ua.Range(800.0, 900.0))
    await nodes[-1].add_property(ua.NodeId(0, own), ua.QualifiedName("XAxisDefinition"), definition)

    async def acquire(number, status):
        kind, time = ua.VariantType, START + timedelta(minutes=number)
        values = [(number, kind.UInt32), (status, kind.Int32), (time, kind.DateTime)]
        for node, value in zip(nodes, [*values, ([number, 0.5, 1.0], kind.Double)], strict=True):
            await node.write_value(ua.DataValue(ua.Variant(*value), SourceTimestamp=time))

    async with server:
        await acquire(1, 1)
        options = {"endpoint": f"opc.tcp://127.0.0.1:{server.bserver.port}", "preset": "adi"}
        async with running("opcua", options | QUICK) as sink:
            await sink.received(1)
            for number, status in [(2, 2), (3, 3), (4, 4), (5, 1)]:
                await acquire(number, status)
            got = await sink.received(5)
    assert [m.quality for m in got] == ["good", "bad", "uncertain", "uncertain", "good"]
    for number, m in enumerate(got, 1):
        assert (m.counter, m.values[0]) == (number, number)
        assert m.time == START + timedelta(minutes=number)
        assert m.axis == Axis.line([800, 850, 900], "nm")
