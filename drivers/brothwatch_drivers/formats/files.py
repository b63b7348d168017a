"""From a file to a sheet. The content tells the kind of file, not its name."""

from brothwatch_drivers.formats.content import Content
from brothwatch_drivers.formats.delimited import delimited_sheet
from brothwatch_drivers.formats.sheet import Sheet
from brothwatch_models.errors import InputError

ZIP = b"PK\x03\x04"
OLD_OFFICE = b"\xd0\xcf\x11\xe0"


def open_sheet(content: Content) -> Sheet:
    """The sheet in a CSV, TSV or XLSX file."""
    if content.start.startswith(OLD_OFFICE):
        raise InputError(
            f"{content.source} is an .xls workbook or has a password: save it as .xlsx without one"
        )
    if content.start.startswith(ZIP):
        from brothwatch_drivers.formats.workbook import workbook_sheet

        return workbook_sheet(content.source, content.whole())
    return delimited_sheet(content)
