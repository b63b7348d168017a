"""Each driver's simulated instrument, as the conformance suite needs it."""

import math
import os
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import numpy as np

from brothwatch_drivers.simulators.fluorometer import SimFluorometer
from brothwatch_drivers.simulators.opcua_server import SimAnalyser
from brothwatch_drivers.simulators.ports import Relay
from brothwatch_drivers.simulators.raman import SimRaman
from brothwatch_drivers.simulators.tags import SimTags
from brothwatch_models.axis import Axis
from tests.drivers.conformance import Rig


class AnalyserRig(Rig):
    driver = "opcua"
    axis = Axis.line(np.arange(400, 450), "cm-1")

    async def __aenter__(self):
        self._rng, self._power = np.random.default_rng(0), AsyncExitStack()
        self._cable = await Relay().__aenter__()
        await self._cable.set_fault("unplugged")
        await self.restart()
        quick = {"timeout": 1, "interval": 0.05, "settle": 0.1}
        self.options = self._analyser.options() | quick | {"endpoint": self._cable.address}
        return self

    async def __aexit__(self, *_):
        await self._cable.__aexit__()
        await self._power.aclose()

    async def plug_in(self):
        await self._cable.set_fault(None)

    async def acquire(self, time=None):
        await self._analyser.wait_for_reader()
        self._values = self._rng.random(len(self.axis))
        await self._analyser.publish(self._values, time)
        return self._values

    async def fail(self, fault):
        if fault == "frozen":
            await self._analyser.publish(self._values)
        else:
            await self._cable.set_fault(fault)

    async def restart(self):
        await self._power.aclose()
        self._analyser = await self._power.enter_async_context(SimAnalyser(self.axis))
        self._cable.target = self._analyser.port

    def in_use(self):
        return bool(self._cable.connections)


class PolledRig(Rig):
    """Each `acquire` is a quarter brighter than the last, which no noise can hide."""

    polled = True
    via = "tcp"
    keys = ()

    async def __aenter__(self):
        self._level = 2000.0
        self.simulator = await self.build().__aenter__()
        await self.simulator.set_fault("unplugged")
        self.driver = self.simulator.driver
        self.options = self.simulator.options() | {
            "timeout": 0.5,
            "interval": 0.05,
            **dict(self.keys),
        }
        return self

    async def __aexit__(self, *_):
        await self.simulator.__aexit__()

    async def plug_in(self):
        await self.simulator.set_fault(None)

    async def acquire(self, time=None):
        self._level *= 1.25
        return await self.show(self._level)

    async def fail(self, fault):
        await self.simulator.set_fault(fault)

    async def restart(self):
        await self.simulator.restart()

    def shows(self, measured, values):
        return np.allclose(measured, values, rtol=0.07)

    def in_use(self):
        if self.via != "pty":
            return bool(self.simulator.port.connections)
        device, holders = Path(self.options["port"]).stat().st_rdev, 0
        for descriptor in Path("/dev/fd").iterdir():
            with suppress(OSError):
                holders += os.fstat(int(descriptor.name)).st_rdev == device
        return holders > 1  # one is the simulator


class FluorometerRig(PolledRig):
    axis = Axis.pairs([(ex, em) for ex in (340, 280, 300) for em in range(360, 501, 20)])
    keys = (("gain", 2),)

    def build(self):
        self.setup["axis"] = self.axis
        return SimFluorometer(self._light(self._level), via=self.via, speed=math.inf)

    async def show(self, level):
        self.simulator.look_at(self._light(level))
        return 2 * self._light(level)(*self.axis.points.T)

    def _light(self, level):
        return lambda excitation, emission: level * (emission - excitation + 100) / 200


class RamanRig(PolledRig):
    keys = (("exposure_s", 0.01), ("baudrate", 921600))
    _scene = Axis.line([400, 1800], "cm-1")

    def build(self):
        spectrum = self._spectrum(self._level)
        simulator = SimRaman(self._scene, spectrum, pixels=64, via=self.via, speed=math.inf)
        self.axis = Axis.line(simulator.shifts.round(4), "cm-1")
        return simulator

    async def show(self, level):
        self.simulator.look_at(self._spectrum(level))
        return 0.01 * np.interp(self.axis.points, self._scene.points, self._spectrum(level))

    def _spectrum(self, level):
        return level * np.array([100, 200])


class TagsRig(PolledRig):
    axis = Axis.variables(["stirrer", "air"])
    keys = (("frozen_after", 0.3),)

    def build(self):
        return SimTags({"stirrer": self._level, "air": 2.0})

    async def show(self, level):
        await self.simulator.publish({"stirrer": level})
        return np.array([level, 2.0])
