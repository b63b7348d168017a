"""Every driver through the same cases."""

import sys

import pytest

from tests.drivers import rigs
from tests.drivers.conformance import Conformance

needs_pty = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no pseudo-terminals")


class TestOpcUaAnalyser(Conformance):
    rig_class = rigs.AnalyserRig


class TestOpcUaTags(Conformance):
    rig_class = rigs.TagsRig


class TestOpcUaFluorometer(Conformance):
    class rig_class(rigs.FluorometerRig):
        via = "opcua"


@needs_pty
class TestSerialFluorometerOnAPty(Conformance):
    class rig_class(rigs.FluorometerRig):
        via = "pty"


class TestSerialRamanOnASocket(Conformance):
    rig_class = rigs.RamanRig
