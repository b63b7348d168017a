"""Files in, tables and spectra out."""

from brothwatch_drivers.formats.spectra import (
    NoAxisError,
    Spectra,
    read_measurements,
    read_spectra,
    read_variables,
)
from brothwatch_drivers.formats.table import Table, read_table

__all__ = [
    "NoAxisError",
    "Spectra",
    "Table",
    "read_measurements",
    "read_spectra",
    "read_table",
    "read_variables",
]
