"""Brothwatch: live concentrations and batch monitoring from bioreactor spectra."""

from importlib.metadata import version

__version__ = version("brothwatch")
