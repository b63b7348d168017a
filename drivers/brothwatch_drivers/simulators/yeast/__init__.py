"""A simulated 24-hour batch of baker's yeast, watched by a fluorometer and a laboratory."""

from brothwatch_drivers.simulators.yeast._batch import UNITS, YeastBatch, simulate_batch
from brothwatch_drivers.simulators.yeast._culture import DURATION_H
from brothwatch_drivers.simulators.yeast._fluorescence import AXIS, EMISSION, EXCITATION

__all__ = [
    "AXIS",
    "DURATION_H",
    "EMISSION",
    "EXCITATION",
    "UNITS",
    "YeastBatch",
    "simulate_batch",
]
