"""Takes each file that an analyser writes into a folder: once, when whole, and in time order."""

from brothwatch_drivers.folder._driver import create_driver

__all__ = ["create_driver"]
