"""The nodes of a simulated analyser.

The `adi` layout has the browse names and namespaces of OPC 10020, without its type definitions.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from asyncua import Node, Server, ua

NAMESPACE = "urn:brothwatch:simulated-analyser"
DEVICE = "SimulatedAnalyser"

_WAITING = ua.DataValue(
    StatusCode=ua.StatusCode(ua.UInt32(ua.StatusCodes.BadWaitingForInitialData))
)


@dataclass(frozen=True)
class ChannelNodes:
    """Where one channel publishes."""

    spectrum: ua.NodeId
    axis: ua.NodeId
    counter: ua.NodeId
    time: ua.NodeId
    status: ua.NodeId | None = None
    health: ua.NodeId | None = None


async def build_adi(server: Server, channels: Iterable[str]) -> dict[str, ChannelNodes]:
    """Objects/DeviceSet/SimulatedAnalyser/<channel>/Stream1."""
    own = await server.register_namespace(NAMESPACE)
    di = await server.register_namespace("http://opcfoundation.org/UA/DI/")
    adi = await server.register_namespace("http://opcfoundation.org/UA/ADI/")

    async def add(parent: Node, namespace: int, name: str) -> Node:
        return await parent.add_object(_any_id(own), _name(namespace, name))

    async def parameter(parent: Node, name: str, kind: ua.VariantType) -> Node:
        return await _variable(parent, _any_id(own), _name(adi, name), kind)

    device = await add(await add(server.nodes.objects, di, "DeviceSet"), own, DEVICE)
    device_parameters = await add(device, di, "ParameterSet")
    health = await parameter(device_parameters, "DiagnosticStatus", ua.VariantType.Int32)
    await health.write_value(0, ua.VariantType.Int32)
    built = {}
    for channel in channels:
        stream = await add(await add(device, own, channel), own, "Stream1")
        parameters = await add(stream, di, "ParameterSet")
        spectrum = await parameter(parameters, "ScaledData", ua.VariantType.Double)
        counter = await parameter(parameters, "AcquisitionCounter", ua.VariantType.UInt32)
        time = await parameter(parameters, "AcquisitionEndTime", ua.VariantType.DateTime)
        status = await parameter(parameters, "AcquisitionResultStatus", ua.VariantType.Int32)
        acquisition = await add(stream, adi, "AcquisitionData")
        for node in (spectrum, counter, time, status):
            await acquisition.add_reference(node, ua.ObjectIds.Organizes)
        axis = await _add_axis(spectrum, own)
        built[channel] = ChannelNodes(
            spectrum.nodeid, axis, counter.nodeid, time.nodeid, status.nodeid, health.nodeid
        )
    return built


async def build_ic(server: Server, channels: Iterable[str]) -> dict[str, ChannelNodes]:
    """ns=2;s=Local.iCIR.<channel>.SpectraTreated, SampleCount and LastSampleTime."""
    own = await server.register_namespace(NAMESPACE)
    device = await server.nodes.objects.add_object(own, DEVICE)

    async def tag(probe: Node, name: str, kind: ua.VariantType) -> Node:
        node_id = ua.NodeId.from_string(f"{probe.nodeid.to_string()}.{name}")
        return await _variable(probe, node_id, _name(own, name), kind)

    built = {}
    for channel in channels:
        probe = await device.add_object(f"ns={own};s=Local.iCIR.{channel}", _name(own, channel))
        spectrum = await tag(probe, "SpectraTreated", ua.VariantType.Double)
        counter = await tag(probe, "SampleCount", ua.VariantType.UInt32)
        time = await tag(probe, "LastSampleTime", ua.VariantType.DateTime)
        axis = await _add_axis(spectrum, own)
        built[channel] = ChannelNodes(spectrum.nodeid, axis, counter.nodeid, time.nodeid)
    return built


def _any_id(namespace: int) -> ua.NodeId:
    """The server replaces the identifier 0 with a free one."""
    return ua.NodeId(ua.Int32(0), ua.Int16(namespace))


def _name(namespace: int, name: str) -> ua.QualifiedName:
    return ua.QualifiedName(name, namespace)


async def _variable(
    parent: Node, node_id: ua.NodeId, name: ua.QualifiedName, kind: ua.VariantType
) -> Node:
    node = await parent.add_variable(node_id, name, None, datatype=ua.NodeId(ua.Int32(kind.value)))
    await node.write_value(_WAITING)
    return node


async def _add_axis(spectrum: Node, namespace: int) -> ua.NodeId:
    await spectrum.write_value_rank(ua.ValueRank.OneDimension)
    axis = await spectrum.add_property(
        _any_id(namespace),
        _name(0, "XAxisDefinition"),
        ua.AxisInformation(),
        datatype=ua.NodeId(ua.Int32(ua.ObjectIds.AxisInformation)),
    )
    return axis.nodeid
