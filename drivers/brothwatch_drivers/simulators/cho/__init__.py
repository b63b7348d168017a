"""A simulated 12-day CHO fed-batch, watched by a Raman probe and a laboratory."""

from brothwatch_drivers.simulators.cho._batch import UNITS, SimulatedBatch, simulate_batch
from brothwatch_drivers.simulators.cho._culture import DURATION_H, Feed
from brothwatch_drivers.simulators.cho._faults import DEFAULT_SIZES, Fault, FaultKind
from brothwatch_drivers.simulators.cho._raman import AXIS

__all__ = [
    "AXIS",
    "DEFAULT_SIZES",
    "DURATION_H",
    "UNITS",
    "Fault",
    "FaultKind",
    "Feed",
    "SimulatedBatch",
    "simulate_batch",
]
