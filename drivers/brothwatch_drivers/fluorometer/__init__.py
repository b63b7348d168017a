"""Scanning with a filter-wheel fluorometer, whatever the protocol that reaches it."""

from brothwatch_drivers.fluorometer._commands import COMMANDS, Commanded, Value
from brothwatch_drivers.fluorometer._options import ScanOptions
from brothwatch_drivers.fluorometer._scan import FluorometerDriver
from brothwatch_drivers.fluorometer._seam import Fluorometer, Identity, Reading, Slots

__all__ = [
    "COMMANDS",
    "Commanded",
    "Fluorometer",
    "FluorometerDriver",
    "Identity",
    "Reading",
    "ScanOptions",
    "Slots",
    "Value",
]
