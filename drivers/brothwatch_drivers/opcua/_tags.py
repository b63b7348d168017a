"""Process tags as named variables, read together at an interval."""

import asyncio
import math
import reprlib
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
from asyncua import ua
from pydantic import Field, model_validator

from brothwatch_drivers.driver import Driver, DriverError, InstrumentSetup, Sink
from brothwatch_drivers.measurement import Measurement
from brothwatch_drivers.opcua._batch_tag import BatchTag
from brothwatch_drivers.opcua._credentials import parse_connection
from brothwatch_drivers.opcua._nodes import find_node
from brothwatch_drivers.opcua._options import Address, ConnectionOptions
from brothwatch_drivers.opcua._session import Session
from brothwatch_drivers.polling import Poller
from brothwatch_drivers.waiting import pause
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError
from brothwatch_models.quality import Quality

_CLOCK = f"i={ua.ObjectIds.Server_ServerStatus_CurrentTime}"
_PULSE_POLL_S = 0.25
_UNKNOWN = ua.DataValue(StatusCode=ua.StatusCode(ua.UInt32(ua.StatusCodes.BadNodeIdUnknown)))

Held = Mapping[str, ua.DataValue]  # by address


class _Options(ConnectionOptions):
    tags: dict[str, Address] = Field(min_length=1, max_length=1000)
    batch: Address | None = None
    no_batch: list[str | int] = Field(default_factory=list)
    heartbeat: Address | None = None
    frozen_after: float = Field(30.0, gt=0, le=86400)
    interval: float = Field(10.0, ge=0.01, le=86400)

    @model_validator(mode="after")
    def _check_batch(self) -> Self:
        if self.no_batch and self.batch is None:
            raise ValueError("no_batch needs batch: add the node that holds the batch id")
        return self


def create_tags(setup: InstrumentSetup) -> Driver:
    options = parse_connection(_Options, setup)
    axis = setup.axis or Axis.variables(options.tags)
    if set(axis.names) != set(options.tags):
        raise InputError(
            f"the instrument has {axis}, but tags gives nodes for {', '.join(options.tags)}: "
            "make variables list the same names, or remove it"
        )
    return TagsDriver(options, axis, setup.folder)


class TagsDriver:
    """Reads the tags, and believes them only while the server shows signs of life.

    Tags may stand still by right, and their timestamps with them. So the pulse is the heartbeat
    tag if there is one, and otherwise the server's clock or any of the tags.
    """

    def __init__(self, options: _Options, axis: Axis, folder: Path) -> None:
        self._options, self._axis, self._folder = options, axis, folder
        self._poller, self._batch = Poller(options.interval), BatchTag(options.no_batch)
        self._pulse: str | None = None

    async def run(self, sink: Sink) -> None:
        """Deliver until cancelled. Raise `DriverError` when the connection fails."""
        options, lost = self._options, asyncio.Event()
        addresses = [*options.tags.values(), options.batch, options.heartbeat, _CLOCK]
        self._pulse = None
        self._batch.interrupt()
        async with Session.open(options, self._folder, lost.set) as session:
            nodes = _Nodes(session, filter(None, addresses))
            await self._poller.run(sink, partial(self._measure, nodes, sink, lost), lost)

    async def _measure(self, nodes: "_Nodes", sink: Sink, lost: asyncio.Event) -> Measurement:
        options, clock = self._options, asyncio.get_running_loop().time
        held = await nodes.read()
        deadline = clock() + options.frozen_after
        # Watched closely, since a heartbeat that toggles can look the same at every interval.
        while not self._beats(held):
            if clock() > deadline:
                self._batch.interrupt()
                return self._measurement(held, nodes, self._frozen(held))
            await pause(min(options.interval, _PULSE_POLL_S), unless=lost)
            held = await nodes.read()
        if options.batch:
            now = _good_value(held[_CLOCK])
            server_time = now if isinstance(now, datetime) else None
            await self._batch.follow(sink, held[options.batch], server_time)
        return self._measurement(held, nodes, None)

    def _beats(self, held: Held) -> bool:
        """Whether the pulse has moved since it was last seen on this connection."""
        options = self._options
        watched = [options.heartbeat] if options.heartbeat else [_CLOCK, *options.tags.values()]
        values = [_good_value(held[address]) for address in watched]
        if all(value is None for value in values):
            return False
        before, self._pulse = self._pulse, repr(values)
        return before not in (None, self._pulse)

    def _frozen(self, held: Held) -> str:
        options = self._options
        if options.heartbeat is None:
            what, remedy = "the server's clock and all tags", "check the server"
        else:
            what = f"the heartbeat {options.heartbeat} ({_status(held[options.heartbeat]).name})"
            remedy = "check that node, and the server's link to the controller"
        return f"the values are frozen: {what} stood still for {options.frozen_after:g} s; {remedy}"

    def _measurement(self, held: Held, nodes: "_Nodes", fault: str | None) -> Measurement:
        values, qualities, reasons = [], {}, []
        for name in self._axis.names:
            address = self._options.tags[name]
            value, quality, reason = _judge(held[address])
            values.append(value)
            if quality != "good":
                qualities[name] = quality
                reasons.append(f"{name}: {nodes.unfound.get(address, reason)}")
        if fault is None and np.isnan(values).all():
            fault = f"no tag has a value ({reasons[0]}): check the nodes and the controller"
        return Measurement(
            None,
            self._axis,
            np.array(values),
            quality="bad" if fault else "good",
            reasons=(fault, *reasons) if fault else tuple(reasons),
            variable_quality=qualities,
        )


class _Nodes:
    """Reads nodes by address. One that is missing costs no other, and is looked for each time."""

    def __init__(self, session: Session, addresses: Iterable[str]) -> None:
        self.unfound = dict.fromkeys(addresses, "")
        self._session = session
        self._found: dict[str, ua.NodeId] = {}

    async def read(self) -> Held:
        with self._session.asking() as client:
            for address in list(self.unfound):
                try:
                    self._found[address] = await find_node(client, address)
                    del self.unfound[address]
                except DriverError as error:
                    self.unfound[address] = str(error)
            wanted = [ua.ReadValueId(node, ua.AttributeIds.Value) for node in self._found.values()]
            request = ua.ReadParameters(0, ua.TimestampsToReturn.Source, wanted)
            held = dict(zip(self._found, await client.uaclient.read(request), strict=True))
        for address, each in held.items():
            if _status(each).value == ua.StatusCodes.BadNodeIdUnknown:
                del self._found[address]
                self.unfound[address] = f"the server has no node {address}"
        return held | dict.fromkeys(self.unfound, _UNKNOWN)


def _status(held: ua.DataValue) -> ua.StatusCode:
    return held.StatusCode or ua.StatusCode()


def _good_value(held: ua.DataValue) -> object:
    return held.Value.Value if held.Value and not _status(held).is_bad() else None


def _judge(held: ua.DataValue) -> tuple[float, Quality, str]:
    status, value = _status(held), _good_value(held)
    if status.is_bad():
        return math.nan, "bad", f"it has status {status.name}"
    if not (isinstance(value, int | float) and math.isfinite(value)):
        return math.nan, "bad", f"it holds {reprlib.repr(value)}, which is not a number"
    return float(value), "good" if status.is_good() else "uncertain", f"it has status {status.name}"
