"""Spectra from an analyser's OPC UA server."""

from brothwatch_drivers.opcua._driver import create_driver
from brothwatch_drivers.opcua._reading import HEALTH_BY_CODE

__all__ = ["HEALTH_BY_CODE", "create_driver"]
