"""From a path to a sheet. The content tells the kind of file, not its name."""

import os
from pathlib import Path

from brothwatch_drivers.formats.delimited import delimited_sheet
from brothwatch_drivers.formats.sheet import MAX_FILE_BYTES, Sheet
from brothwatch_models.errors import InputError

FilePath = str | os.PathLike[str]

_ZIP = b"PK\x03\x04"
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"


def open_sheet(path: FilePath) -> Sheet:
    """Read a CSV, TSV or XLSX file once, so that a pipe works and a growing file stands still."""
    source = os.fspath(path)
    content = _read(source)
    if content.startswith(_OLD_OFFICE):
        raise InputError(
            f"{source} is an .xls workbook or has a password: save it as .xlsx without one"
        )
    if content.startswith(_ZIP):
        from brothwatch_drivers.formats.workbook import workbook_sheet

        return workbook_sheet(source, content)
    return delimited_sheet(source, content)


def _read(source: str) -> bytes:
    try:
        with Path(source).open("rb") as file:
            if os.fstat(file.fileno()).st_size <= MAX_FILE_BYTES:
                content = file.read(MAX_FILE_BYTES + 1)
                if len(content) <= MAX_FILE_BYTES:
                    return content
    except OSError as error:
        raise InputError(
            f"{source}: {error.strerror}: give the path of a CSV, TSV or XLSX file"
        ) from None
    raise InputError(f"{source} is larger than {MAX_FILE_BYTES // 10**6} MB: split the file")
