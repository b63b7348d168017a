"""A simulated analyser behind a real OPC UA server."""

import asyncio
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, Literal, Self

import numpy as np
from asyncua import ua
from asyncua.common.callback import CallbackType, ServerItemCallback
from numpy.typing import ArrayLike

from brothwatch_drivers.driver import Health
from brothwatch_drivers.opcua import HEALTH_BY_CODE
from brothwatch_drivers.simulators._opcua_host import APPLICATION_URI, Host, SimSecurity
from brothwatch_drivers.simulators._opcua_layouts import ChannelNodes, build_adi, build_ic
from brothwatch_drivers.sockets import listen, url
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError

__all__ = ["APPLICATION_URI", "Layout", "SimAnalyser", "SimSecurity", "Status"]

Layout = Literal["adi", "ic"]
Status = Literal["good", "bad", "unknown", "partial"]

_RESULT_STATUSES: dict[Status, int] = {"good": 1, "bad": 2, "unknown": 3, "partial": 4}
_FIRST_CHANNELS: dict[Layout, str] = {"adi": "Channel1", "ic": "Probe1"}


class SimAnalyser:
    """Serves what `publish` is given, read-only. Use it as an async context manager.

    Parameters
    ----------
    axes : Axis, or a mapping from channel name to Axis
        One axis alone makes one channel, `Channel1` or, in the `ic` layout, `Probe1`.
    port : int
        0 takes a free one; `port` and `endpoint` tell which, once started.
    """

    def __init__(
        self,
        axes: Axis | Mapping[str, Axis],
        *,
        host: str = "127.0.0.1",
        port: int = 0,
        layout: Layout = "adi",
        security: SimSecurity | None = None,
    ) -> None:
        if layout not in _FIRST_CHANNELS:
            raise InputError(f"the layout {layout!r} is unknown: use adi or ic")
        self._axes = {_FIRST_CHANNELS[layout]: axes} if isinstance(axes, Axis) else dict(axes)
        if not self._axes:
            raise InputError("the simulated analyser has no channel: give at least one axis")
        for axis in self._axes.values():
            _require_line(axis)
        self.host, self.port, self.layout = host, port, layout
        self._host = Host("analyser", security)
        self._nodes: dict[str, ChannelNodes] = {}
        self._counters = dict.fromkeys(self._axes, 0)
        self._read = {channel: asyncio.Event() for channel in self._axes}

    @property
    def endpoint(self) -> str:
        """The URL to connect to."""
        return url("opc.tcp", self.host, self.port)

    def options(self, channel: str | None = None) -> dict[str, str]:
        """The `opcua` driver's keys for one channel, apart from those for security."""
        return {"endpoint": self.endpoint, "preset": self.layout, "channel": self._channel(channel)}

    async def __aenter__(self) -> Self:
        # Tried first, because asyncua answers a taken address with a logged traceback.
        listen(self.host, self.port).close()
        server = (await self._host.__aenter__()).server
        self._nodes = await (build_adi if self.layout == "adi" else build_ic)(server, self._axes)
        for channel, axis in self._axes.items():
            await self._write_axis(channel, axis, datetime.now(UTC))
        server.subscribe_server_callback(CallbackType.ItemSubscriptionCreated, self._note_reader)
        server.subscribe_server_callback(CallbackType.PostRead, self._note_reader)
        self.port = await self._host.start(self.host, self.port)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._host.__aexit__()

    async def wait_for_reader(self, channel: str | None = None) -> None:
        """Return once a client has read the channel's spectrum or subscribed to it."""
        await self._read[self._channel(channel)].wait()

    async def publish(
        self,
        values: ArrayLike,
        time: datetime | None = None,
        *,
        channel: str | None = None,
        counter: int | None = None,
        status: Status = "good",
        status_code: int = ua.StatusCodes.Good,
        axis: Axis | None = None,
    ) -> int:
        """Publish one spectrum, and return its counter.

        Parameters
        ----------
        values : array of shape (n,)
            Sent as they are, also when they do not fit the axis.
        time : datetime with a zone
            By default, now. It is also the source timestamp of every node written.
        counter : int
            By default, one more than the last, starting at 1.
        status
            ADI's AcquisitionResultStatus. The `ic` layout has none, and marks the spectrum
            Uncertain or Bad instead.
        status_code : int
            The OPC UA status of the spectrum. A Bad one is sent without values.
        axis : Axis
            The channel's axis from this spectrum on.
        """
        channel = self._channel(channel)
        nodes = self._nodes[channel]
        time = time or datetime.now(UTC)
        if time.tzinfo is None:
            raise InputError(f"the time {time.isoformat()} has no zone: give it one")
        time = time.astimezone(UTC)
        spectrum = np.asarray(values, dtype=np.float64)
        if spectrum.ndim != 1:
            raise InputError(f"the values have shape {spectrum.shape}: give one spectrum")
        counter = (self._counters[channel] + 1 if counter is None else int(counter)) % 2**32
        self._counters[channel] = counter
        if nodes.status is None and status != "good":
            status_code = ua.StatusCodes.Bad if status == "bad" else ua.StatusCodes.Uncertain

        if axis is not None:
            await self._write_axis(channel, axis, time)
        kind = ua.VariantType
        await self._host.write(nodes.spectrum, spectrum.tolist(), kind.Double, time, status_code)
        if nodes.status is not None:
            await self._host.write(nodes.status, _RESULT_STATUSES[status], kind.Int32, time)
        await self._host.write(nodes.time, time, kind.DateTime, time)
        await self._host.write(nodes.counter, counter, kind.UInt32, time)
        return counter

    async def set_health(self, health: Health) -> None:
        """Set the whole device's DiagnosticStatus."""
        node = next(iter(self._nodes.values())).health
        if node is None:
            raise InputError("the ic layout has no health node: use the adi layout")
        code = HEALTH_BY_CODE.index(health)
        await self._host.write(node, code, ua.VariantType.Int32, datetime.now(UTC))

    def _channel(self, channel: str | None) -> str:
        if channel is None and len(self._axes) == 1:
            return next(iter(self._axes))
        if channel is None or channel not in self._axes:
            raise InputError(f"the channel is {channel!r}: use one of {', '.join(self._axes)}")
        return channel

    def _note_reader(self, event: ServerItemCallback, _: object) -> None:
        if not event.is_external:
            return
        request: Any = event.request_params
        if isinstance(request, ua.ReadParameters):
            wanted = request.NodesToRead
        else:
            wanted = [item.ItemToMonitor for item in request.ItemsToCreate]
        read = {item.NodeId for item in wanted if item.AttributeId == ua.AttributeIds.Value}
        for channel, nodes in self._nodes.items():
            if nodes.spectrum in read:
                self._read[channel].set()

    async def _write_axis(self, channel: str, axis: Axis, time: datetime) -> None:
        _require_line(axis)
        points = axis.points.tolist()
        definition = ua.AxisInformation(
            EngineeringUnits=ua.EUInformation(DisplayName=ua.LocalizedText(axis.unit)),
            EURange=ua.Range(min(points), max(points)),
            AxisSteps=points,
        )
        await self._host.write(
            self._nodes[channel].axis, definition, ua.VariantType.ExtensionObject, time
        )


def _require_line(axis: Axis) -> None:
    if axis.kind != "line":
        raise InputError(f"the simulated analyser cannot serve {axis}: give it spectra on a line")
