"""A simulated control system: process tags and a batch id behind an OPC UA server."""

import asyncio
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import numpy as np
from asyncua import ua

from brothwatch_drivers.simulators._opcua_host import Host
from brothwatch_drivers.simulators.cho import SimulatedBatch
from brothwatch_drivers.simulators.instrument import SimInstrument
from brothwatch_drivers.simulators.ports import LINE_FAULTS, Relay
from brothwatch_models.errors import InputError

OWN_FAULTS = ("frozen", "lost_controller", "bad_tag", "uncertain_tag", "bad_batch_tag")
CHO_UNITS = {"pH": "pH", "DO": "%", "temperature": "degC", "feed": "L"}

_BATCH, _HEARTBEAT = "Batch.Id", "Controller.Heartbeat"
_BEATS_PER_S = 50
_SPOILED = {
    "bad_tag": ua.StatusCodes.BadSensorFailure,
    "uncertain_tag": ua.StatusCodes.UncertainSensorNotAccurate,
    "bad_batch_tag": ua.StatusCodes.BadCommunicationError,
}


def cho_tags(batch: SimulatedBatch, seed: int = 0) -> list[dict[str, float]]:
    """Plausible values of `CHO_UNITS` for each row of a batch, as under closed-loop control."""
    noise = np.random.default_rng(seed).standard_normal((3, len(batch.hours)))
    columns = (
        7.1 - 0.1 * batch.truth["lactate"] + 0.005 * noise[0],
        40 + 55 * np.exp(-batch.truth["vcd"]) + 0.8 * noise[1],
        np.interp(batch.hours, (120, 122), (37, 33)) + 0.02 * noise[2],
        batch.volume_l - batch.volume_l[0],
    )
    return [dict(zip(CHO_UNITS, row, strict=True)) for row in np.transpose(columns).tolist()]


class SimTags(SimInstrument):
    """Serves `values` and a batch id, read-only, with a heartbeat.

    Of its own faults, `frozen` stops the whole server and `lost_controller` all but its clock.
    `bad_tag` and `uncertain_tag` strike the first tag.
    """

    def __init__(
        self, values: Mapping[str, float], *, host: str = "127.0.0.1", port: int = 0
    ) -> None:
        if not values or {_BATCH, _HEARTBEAT} & set(values):
            raise InputError(f"give at least one tag, and call none {_BATCH} or {_HEARTBEAT}")
        self._relay = Relay(0, host, port)
        super().__init__("opcua", self._relay, (*LINE_FAULTS, *OWN_FAULTS))
        self._names, self._beats = tuple(values), 0
        now = datetime.now(UTC)
        self._held: dict[str, tuple[float | str, datetime]] = {_BATCH: ("", now)}
        self._held |= {name: (float(value), now) for name, value in values.items()}

    def options(self) -> dict[str, Any]:
        return {
            "kind": "tags",
            "endpoint": self.port.address,
            "tags": {name: _address(name) for name in self._names},
            "batch": _address(_BATCH),
            "heartbeat": _address(_HEARTBEAT),
        }

    async def publish(self, values: Mapping[str, float]) -> None:
        """Change some or all of the tags, at one moment."""
        if unknown := sorted(set(values) - set(self._names)):
            raise InputError(f"there is no tag {unknown[0]!r}: use {', '.join(self._names)}")
        now = datetime.now(UTC)
        self._held |= {name: (float(value), now) for name, value in values.items()}
        await self._show()

    async def set_batch(self, batch_id: str | None, since: datetime | None = None) -> None:
        """Name the running batch, or none. `since` is the tag's source timestamp."""
        self._held[_BATCH] = (batch_id or "", since or datetime.now(UTC))
        await self._show()

    async def set_fault(self, fault: str | None) -> None:
        await super().set_fault(fault)
        self._host.stopped_at = datetime.now(UTC) if fault == "frozen" else None
        await self._show()

    async def _switch_on(self) -> None:
        host = self._host = await self._power.enter_async_context(Host("control system"))
        folder = await host.server.nodes.objects.add_folder(host.namespace, "Reactor")
        starts: dict[str, float | str] = {name: value for name, (value, _) in self._held.items()}
        for name, value in (starts | {_HEARTBEAT: 0}).items():
            await folder.add_variable(_node(name), ua.QualifiedName(name, host.namespace), value)
        host.server.set_attribute_value_callback(_node(_HEARTBEAT), self._beat)
        await self._show()
        self._relay.target = await host.start()

    @property
    def _stands_still(self) -> bool:
        return self.fault in ("frozen", "lost_controller")

    def _beat(self, *_: object) -> ua.DataValue:
        if not self._stands_still:
            self._beats = int(_BEATS_PER_S * asyncio.get_running_loop().time())
        return ua.DataValue(ua.Variant(self._beats))

    async def _show(self) -> None:
        if self._stands_still:
            return
        struck = _BATCH if self.fault == "bad_batch_tag" else self._names[0]
        for name, (value, time) in self._held.items():
            kind = ua.VariantType.String if name == _BATCH else ua.VariantType.Double
            status = _SPOILED.get(self.fault or "", 0) if name == struck else 0
            await self._host.write(_node(name), value, kind, time, status)


def _address(name: str) -> str:
    return _node(name).to_string()


def _node(name: str) -> ua.NodeId:
    return ua.NodeId(ua.String(name), ua.Int16(2))
