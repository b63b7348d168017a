"""Every driver through the same cases."""

from tests.drivers import rigs
from tests.drivers.conformance import Conformance


class TestOpcUaAnalyser(Conformance):
    rig_class = rigs.AnalyserRig
