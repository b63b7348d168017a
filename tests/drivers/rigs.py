"""Each driver with its simulator, as the conformance suite needs them.

A rig is an async context manager. It has `driver` and `options` for the plant file, a `cable`
that starts unplugged, `acquire()`, which makes the instrument measure and returns the values, and
`restart()`, which power-cycles it.
"""

from contextlib import AsyncExitStack

import numpy as np

from brothwatch_drivers.simulators.opcua_server import SimAnalyser
from brothwatch_models.axis import Axis
from tests.drivers.support import Cable


class OpcUaRig:
    driver = "opcua"
    axis = Axis.line(np.arange(400, 450), "cm-1")

    async def __aenter__(self):
        self._rng, self._power = np.random.default_rng(0), AsyncExitStack()
        self.cable = await Cable(None).__aenter__()
        await self.restart()
        self.options = self._analyser.options() | {
            "endpoint": f"opc.tcp://127.0.0.1:{self.cable.port}",
            "timeout": 2,
            "interval": 0.05,
            "settle": 0.1,
        }
        return self

    async def __aexit__(self, *_):
        await self.cable.__aexit__()
        await self._power.aclose()

    async def acquire(self):
        values = self._rng.random(len(self.axis))
        await self._analyser.publish(values)
        return values

    async def restart(self):
        await self._power.aclose()
        self._analyser = await self._power.enter_async_context(SimAnalyser(self.axis))
        self.cable.target_port = self._analyser.port


RIGS = {"opcua": OpcUaRig}
