"""A simulated filter-wheel fluorometer, on a serial port or behind an OPC UA server."""

import asyncio
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from asyncua import ua

from brothwatch_drivers.fluorometer import COMMANDS, Value
from brothwatch_drivers.opcua import VARIANT_TYPES
from brothwatch_drivers.serial.text_frames import Frame, encode, take
from brothwatch_drivers.simulators._opcua_host import Host
from brothwatch_drivers.simulators.instrument import SERIAL_FAULTS, SimOptical, serial_port
from brothwatch_drivers.simulators.ports import LINE_FAULTS, Relay
from brothwatch_drivers.simulators.yeast import EMISSION, EXCITATION, YeastBatch

# Counts at unit gain in `EXPOSURE_S`, through an excitation and an emission filter. None is open.
Light = Callable[[float, float | None], float]

EXPOSURE_S = 0.1
FULL_SCALE = 65535
OWN_FAULTS = ("frozen", "stuck_wheel", "light_leak", "dead_lamp")

_EMISSION_WHEEL = (*EMISSION, None)
_MOVE_S = 0.25
_OFFSET, _DARK_CURRENT = 200, 300  # counts; and counts a second at unit gain
_READ_NOISE, _ELECTRONS_PER_COUNT, _FLICKER = 1.5, 12, 0.003


def watching(batch: YeastBatch) -> list[Light]:
    """The light of each row of a batch."""
    return [partial(batch.light, row) for row in range(len(batch.hours))]


class SimFluorometer(SimOptical[Light]):
    """Two wheels of 16 slots, with the filters of the simulated yeast batch.

    Parameters
    ----------
    light : callable
        What it looks at, until `look_at` or `play`. By default, darkness.
    via : str
        `tcp`, `pty` or `opcua`.
    speed : float
        At 1 a whole scan takes about a minute, and at `math.inf` no time.
    """

    def __init__(
        self,
        light: Light = lambda excitation, emission: 0.0,
        *,
        via: str = "tcp",
        host: str = "127.0.0.1",
        port: int = 0,
        speed: float = 1.0,
        seed: int = 0,
    ) -> None:
        if via == "opcua":
            faults = (*LINE_FAULTS, *OWN_FAULTS)
            super().__init__("opcua", Relay(0, host, port), faults, light, speed)
        else:
            line = serial_port(via, host, port, take, self._answer_frame)
            super().__init__("serial", line, (*SERIAL_FAULTS, *OWN_FAULTS), light, speed)
        self._rng, self._serial = np.random.default_rng(seed), "SIMULATED-FLUOROMETER"
        self._counts = _OFFSET

    def options(self) -> dict[str, Any]:
        return {
            "kind": "fluorometer",
            "endpoint" if self.driver == "opcua" else "port": self.port.address,
            "excitation_filters": list(EXCITATION),
            "emission_filters": [each or "open" for each in _EMISSION_WHEEL],
        }

    async def _switch_on(self) -> None:
        self._gain, self._exposure_s = 1.0, 1.0
        self._slots, self._arrives_at = (1, 1), 0.0
        if isinstance(self.port, Relay):
            host = await self._power.enter_async_context(Host("fluorometer", methods=True))
            device = await host.server.nodes.objects.add_object(host.namespace, "Fluorometer")
            for name, command in COMMANDS.items():
                takes, gives = ([_argument(*each) for each in part.items()] for part in command)
                answer = partial(self._answer_call, name)
                await device.add_method(host.namespace, name, answer, takes, gives)
            self.port.target = await host.start()

    async def _answer_frame(self, frame: Frame) -> bytes:
        try:
            words = ("OK", *map(str, await self._obey(frame.words[0], frame.words[1:])))
        except ValueError:
            words = ("ERR", "unknown command or value out of range")
        return encode(Frame(frame.tag, words))

    async def _answer_call(self, name: str, _: ua.NodeId, *arguments: ua.Variant) -> object:
        try:
            results = await self._obey(name, [each.Value for each in arguments])
        except ValueError:
            return ua.StatusCode(ua.UInt32(ua.StatusCodes.BadOutOfRange))
        return [ua.Variant(each, VARIANT_TYPES[type(each)]) for each in results]

    async def _obey(self, name: str, arguments: Sequence[Any]) -> Sequence[Value]:
        match name, arguments:
            case "Identify", []:
                return self._serial, len(EXCITATION), FULL_SCALE
            case "Configure", [gain, exposure_s] if (
                0.01 <= float(gain) <= 1000 and 0 < float(exposure_s) <= 60
            ):
                self._gain, self._exposure_s = float(gain), float(exposure_s)
                self._begin()
                return ()
            case "Move", [*slots] if len(slots) == 2:
                self._move(int(slots[0]), int(slots[1]))
                return self._wheels()
            case "Wheels", []:
                return self._wheels()
            case "Read", [shutter]:
                await self._spend(self._exposure_s)
                if self.fault != "frozen":
                    self._counts = self._detect(bool(int(shutter)))
                return self._counts, *self._wheels(), self._gain, self._exposure_s
        raise ValueError(name)

    def _move(self, *slots: int) -> None:
        if not all(1 <= each <= len(EXCITATION) for each in slots):
            raise ValueError(slots)
        if slots != self._slots:
            self._arrives_at = asyncio.get_running_loop().time() + _MOVE_S / self._speed
        self._slots = slots[0], slots[1]

    def _wheels(self) -> tuple[int, int]:
        if asyncio.get_running_loop().time() < self._arrives_at:
            return 0, 0
        return (self._slots[0], 0) if self.fault == "stuck_wheel" else self._slots

    def _detect(self, shutter_open: bool) -> int:
        excitation, emission = self._wheels()
        light = 0.0
        if excitation and emission and (shutter_open or self.fault == "light_leak"):
            light = self._scene(EXCITATION[excitation - 1], _EMISSION_WHEEL[emission - 1])
        light *= 0 if self.fault == "dead_lamp" else self._exposure_s / EXPOSURE_S
        signal = light + _DARK_CURRENT * self._exposure_s
        spread = self._gain * math.sqrt(signal / _ELECTRONS_PER_COUNT + (_FLICKER * light) ** 2)
        counts = self._rng.normal(_OFFSET + self._gain * signal, math.hypot(spread, _READ_NOISE))
        return min(max(round(counts), 0), FULL_SCALE)


def _argument(name: str, kind: type[Value]) -> ua.Argument:
    return ua.Argument(name, ua.NodeId(ua.Int32(VARIANT_TYPES[kind].value)), ValueRank=-1)
