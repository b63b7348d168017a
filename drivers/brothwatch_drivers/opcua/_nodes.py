"""Finds a channel's nodes. Done at each connection, since namespace indexes can change."""

from asyncua import Client, ua

from brothwatch_drivers.driver import DriverError
from brothwatch_drivers.opcua._options import Options, Role

_ADI_NAMES: dict[Role, str] = {
    "spectrum": "ScaledData",
    "counter": "AcquisitionCounter",
    "time": "AcquisitionEndTime",
    "status": "AcquisitionResultStatus",
}
_IC_NAMES: dict[Role, str] = {
    "spectrum": "SpectraTreated",
    "counter": "SampleCount",
    "time": "LastSampleTime",
}
_ADI_GROUPS = ("ParameterSet", "MethodSet", "Identification", "Configuration", "Status")


async def find_nodes(client: Client, options: Options) -> dict[Role, ua.NodeId]:
    """The preset's nodes, overridden by `options.nodes`."""
    nodes: dict[Role, ua.NodeId] = {}
    if options.preset == "adi":
        nodes = await _find_adi(client, options)
    elif options.preset == "ic":
        probe = f"ns=2;s=Local.iCIR.{options.channel or 'Probe1'}"
        nodes = {role: ua.NodeId.from_string(f"{probe}.{name}") for role, name in _IC_NAMES.items()}
    for role, address in options.nodes.items():
        nodes[role] = await find_node(client, address)
    for role, node in nodes.items():
        kind = await client.get_node(node).read_attribute(
            ua.AttributeIds.NodeClass, raise_on_bad_status=False
        )
        if kind.Value is None or kind.Value.Value != ua.NodeClass.Variable:
            raise DriverError(
                f"the server has no variable {node.to_string()} for the {role}: "
                f"check the preset and channel, or set nodes.{role}"
            )
    if "axis" not in nodes and (axis := await _find_axis(client, nodes["spectrum"])):
        nodes["axis"] = axis
    return nodes


async def find_node(client: Client, address: str) -> ua.NodeId:
    """Resolve `ns=2;s=Name`, `nsu=URI;i=7`, or a path of browse names from Objects."""
    if address.startswith("/"):
        node = client.nodes.objects.nodeid
        for name in filter(None, address.split("/")):
            found = await children(client, node)
            if name not in found:
                raise DriverError(
                    f"{name!r} of the path {address} is not on the server: "
                    f"at that place it has {_listed(found)}"
                )
            node = found[name]
        return node
    node = ua.NodeId.from_string(address)
    if not isinstance(node, ua.ExpandedNodeId) or not node.NamespaceUri:
        return node
    namespaces = await client.get_namespace_array()
    if node.NamespaceUri not in namespaces:
        raise DriverError(
            f"the server has no namespace {node.NamespaceUri}: use one of {', '.join(namespaces)}"
        )
    return ua.NodeId(node.Identifier, ua.Int16(namespaces.index(node.NamespaceUri)))


async def children(
    client: Client, node: ua.NodeId | None, kind: ua.NodeClass = ua.NodeClass.Unspecified
) -> dict[str, ua.NodeId]:
    """By browse name. Those that share a name are told apart as `INDEX:Name`."""
    if node is None:
        return {}
    namesakes: dict[str, dict[int, ua.NodeId]] = {}
    for child in await client.get_node(node).get_children_descriptions(nodeclassmask=kind):
        name, target = child.BrowseName, child.NodeId
        found = ua.NodeId(target.Identifier, target.NamespaceIndex)
        namesakes.setdefault(name.Name or "", {})[name.NamespaceIndex] = found
    return {
        name if len(nodes) == 1 else f"{index}:{name}": found
        for name, nodes in namesakes.items()
        for index, found in nodes.items()
    }


def _listed(names: dict[str, ua.NodeId]) -> str:
    return ", ".join(list(names)[:20]) or "nothing"


async def _find_adi(client: Client, options: Options) -> dict[Role, ua.NodeId]:
    async def parts(parent: ua.NodeId) -> dict[str, ua.NodeId]:
        objects = await children(client, parent, ua.NodeClass.Object)
        return {name: node for name, node in objects.items() if name not in _ADI_GROUPS}

    async def variables(parent: ua.NodeId, group: str) -> dict[str, ua.NodeId]:
        return await children(client, (await children(client, parent)).get(group))

    streams = {}
    for device_name, device in (await parts(await find_node(client, "/DeviceSet"))).items():
        for channel_name, channel in (await parts(device)).items():
            for stream_name, stream in (await parts(channel)).items():
                found = await variables(stream, "ParameterSet")
                found |= await variables(stream, "AcquisitionData")
                if "ScaledData" in found:
                    streams[device_name, channel_name, stream_name] = device, found
    wanted = (options.device, options.channel, options.stream)
    matches = [
        path
        for path in streams
        if all(want in (None, name) for want, name in zip(wanted, path, strict=True))
    ]
    if len(matches) != 1:
        raise DriverError(
            f"{len(matches)} ADI streams match {'/'.join(name or '*' for name in wanted)}: "
            "set device, channel and stream to pick one; the server has "
            f"{', '.join(map('/'.join, streams)) or 'none with ScaledData'}"
        )
    device, found = streams[matches[0]]
    for role, name in _ADI_NAMES.items():
        if name not in found and role not in options.nodes:
            raise DriverError(
                f"the ADI stream {'/'.join(matches[0])} has no {name}, only {_listed(found)}: "
                f"set nodes.{role}, or map the nodes without a preset"
            )
    nodes = {role: found[name] for role, name in _ADI_NAMES.items() if name in found}
    if health := (await variables(device, "ParameterSet")).get("DiagnosticStatus"):
        nodes["health"] = health
    return nodes


async def _find_axis(client: Client, spectrum: ua.NodeId) -> ua.NodeId | None:
    properties = await children(client, spectrum, ua.NodeClass.Variable)
    if "XAxisDefinition" in properties:
        return properties["XAxisDefinition"]
    for node in properties.values():
        held = await client.get_node(node).read_data_value(raise_on_bad_status=False)
        if held.Value and isinstance(held.Value.Value, ua.AxisInformation):
            return node
    return None
