"""Files in, tables and spectra out."""

from brothwatch_drivers.formats.reading import (
    iter_spectra,
    read_measurements,
    read_spectra,
    read_variables,
)
from brothwatch_drivers.formats.spectra import SETTINGS, NoAxisError, Spectra
from brothwatch_drivers.formats.table import Table, read_table

__all__ = [
    "SETTINGS",
    "NoAxisError",
    "Spectra",
    "Table",
    "iter_spectra",
    "read_measurements",
    "read_spectra",
    "read_table",
    "read_variables",
]
