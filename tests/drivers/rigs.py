"""Each driver's simulated instrument, as the conformance suite needs it."""

from contextlib import AsyncExitStack

import numpy as np

from brothwatch_drivers.simulators.opcua_server import SimAnalyser
from brothwatch_models.axis import Axis
from tests.drivers.conformance import Rig
from tests.drivers.support import Cable


class AnalyserRig(Rig):
    driver = "opcua"
    axis = Axis.line(np.arange(400, 450), "cm-1")

    async def __aenter__(self):
        self._rng, self._power = np.random.default_rng(0), AsyncExitStack()
        self.cable = await Cable(None).__aenter__()
        await self.restart()
        self.options = self._analyser.options() | {
            "endpoint": f"opc.tcp://127.0.0.1:{self.cable.port}",
            "timeout": 1,
            "interval": 0.05,
            "settle": 0.1,
        }
        return self

    async def __aexit__(self, *_):
        await self.cable.__aexit__()
        await self._power.aclose()

    async def plug_in(self):
        await self.cable.plug_in()

    async def acquire(self, time=None):
        await self._analyser.wait_for_reader()
        self._values = self._rng.random(len(self.axis))
        await self._analyser.publish(self._values, time)
        return self._values

    async def fail(self, fault):
        if fault == "frozen":
            await self._analyser.publish(self._values)
        elif fault == "unplugged":
            self.cable.unplug()
        else:
            self.cable.state = fault

    async def restart(self):
        await self._power.aclose()
        self._analyser = await self._power.enter_async_context(SimAnalyser(self.axis))
        self.cable.target_port = self._analyser.port

    def in_use(self):
        return bool(self.cable.connections)
