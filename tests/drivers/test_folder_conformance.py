"""The folder driver through the cases that every driver must survive."""

import os
import threading

import numpy as np
import pytest

from brothwatch_drivers.simulators.folder_writer import SimFolderAnalyser
from brothwatch_models.axis import Axis
from tests.drivers.conformance import ZONE, Conformance, Rig
from tests.drivers.support import until


class FolderRig(Rig):
    driver = "folder"
    axis = Axis.line(np.arange(400, 450), "cm-1")

    async def __aenter__(self):
        self._rng, self._share = np.random.default_rng(0), self.folder / "share"
        self._away = self.folder / "away"
        self._away.mkdir()
        await self.restart()
        self.options = {"path": str(self._share), "timeout": 1}
        self.options |= {"interval": 0.01, "settle": 0.02, "patience": 0.1}
        self._answering, self._held = threading.Event(), []
        self._answering.set()
        self._patch, scandir = pytest.MonkeyPatch(), os.scandir

        def listing(path="."):
            if path == self._share and not self._answering.is_set():
                self._held.append(path)
                self._answering.wait()
                self._held.pop()
            return scandir(path)

        self._patch.setattr(os, "scandir", listing)
        return self

    async def __aexit__(self, *_):
        self._answering.set()
        self._patch.undo()

    async def plug_in(self):
        self._answering.set()
        if self._away.exists():
            self._away.rename(self._share)

    async def acquire(self, time=None):
        values = self._rng.random(len(self.axis), np.float32).astype(float)
        path = await self._analyser.publish(values, time)
        if time and time.utcoffset() != time.replace(fold=1 - time.fold).utcoffset():
            os.utime(path, (time.timestamp(),) * 2)  # as it would be, were that night now
        return values

    async def fail(self, fault):
        if fault == "unplugged":
            self._share.rename(self._away)
        elif fault == "silent":
            self._answering.clear()
        else:
            self._analyser.fault = fault
            await self.acquire()
            self._analyser.fault = None

    async def restart(self):
        self._analyser = SimFolderAnalyser(self._share, self.axis, timezone=ZONE)

    def in_use(self):
        return bool(self._held)

    async def noticed(self, sink, fault):
        if fault in ("garbled", "partial"):
            await until(lambda: sink.unreadables)
            assert list(sink.unreadables) == ["simulated-000002.spc"]
        else:
            await super().noticed(sink, fault)


class TestFolder(Conformance):
    rig_class = FolderRig
