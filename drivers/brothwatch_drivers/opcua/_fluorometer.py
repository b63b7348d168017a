"""A filter-wheel fluorometer whose commands are the methods of one OPC UA object."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from asyncua import ua

from brothwatch_drivers.driver import Driver, DriverError, InstrumentSetup
from brothwatch_drivers.fluorometer import (
    COMMANDS,
    Commanded,
    Fluorometer,
    FluorometerDriver,
    ScanOptions,
    Value,
)
from brothwatch_drivers.opcua._credentials import parse_connection
from brothwatch_drivers.opcua._nodes import children, find_node
from brothwatch_drivers.opcua._options import Address, ConnectionOptions
from brothwatch_drivers.opcua._session import Session

VARIANT_TYPES = {
    int: ua.VariantType.UInt32,
    float: ua.VariantType.Double,
    str: ua.VariantType.String,
}


class _Options(ConnectionOptions, ScanOptions):
    device: Address = "/Fluorometer"


def create_fluorometer(setup: InstrumentSetup) -> Driver:
    options = parse_connection(_Options, setup)
    return FluorometerDriver(options, setup.axis, partial(_connect, options, setup.folder))


@asynccontextmanager
async def _connect(options: _Options, folder: Path) -> AsyncIterator[Fluorometer]:
    # A session has one time limit for all its requests, so it must allow for the longest.
    patient = options.model_copy(update={"timeout": options.timeout + options.exposure_s})
    lost = asyncio.Event()
    async with Session.open(patient, folder, lost.set) as session:
        with session.asking() as client:
            device = await find_node(client, options.device)
            methods = await children(client, device, ua.NodeClass.Method)
        if missing := [name for name in COMMANDS if name not in methods]:
            raise DriverError(
                f"{options.device} has no method {', '.join(missing)}: "
                "check device, and that the server speaks this protocol"
            )

        async def call(name: str, arguments: Sequence[Value], busy_s: float) -> list[object]:
            inputs = [ua.Variant(each, VARIANT_TYPES[type(each)]) for each in arguments]
            with session.asking() as client:
                request = ua.CallMethodRequest(device, methods[name], inputs)
                (result,) = await client.uaclient.call([request])
            if not result.StatusCode.is_good():
                raise DriverError(
                    f"the fluorometer refused {name} ({result.StatusCode.name}): "
                    "check the instrument, its keys in the plant file, and this user's rights"
                )
            return [each.Value for each in result.OutputArguments or ()]

        yield Commanded(call, lost)
