"""Instruments on a serial port, or behind a serial device server."""

from brothwatch_drivers.driver import Driver, InstrumentSetup
from brothwatch_drivers.options import create_by_kind
from brothwatch_drivers.serial._fluorometer import create_fluorometer
from brothwatch_drivers.serial._raman import create_raman

__all__ = ["create_driver"]


def create_driver(setup: InstrumentSetup) -> Driver:
    """Check the plant file's keys, without opening the port."""
    return create_by_kind(setup, {"fluorometer": create_fluorometer, "raman": create_raman})
