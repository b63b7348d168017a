"""From a path to measurements: the one way in for every command and for the folder driver."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from brothwatch_drivers.formats import fluorometers, ocean, wasatch
from brothwatch_drivers.formats.content import Content, FilePath
from brothwatch_drivers.formats.files import OLD_OFFICE, ZIP, open_sheet
from brothwatch_drivers.formats.folders import folder_spectra
from brothwatch_drivers.formats.spectra import NoAxisError, Spectra, as_variables
from brothwatch_drivers.formats.table import as_table
from brothwatch_drivers.formats.times import DateOrder
from brothwatch_drivers.formats.wide import sheet_spectra
from brothwatch_models.errors import InputError

# Yields a file's measurements, in pieces of at most so many rows where its layout allows.
_Reader = Callable[[Content, int | None], Iterator[Spectra]]

_TEXT_EXPORTS: Sequence[tuple[re.Pattern[bytes], Callable[[Content], Spectra]]] = (
    (wasatch.SIGNATURE, wasatch.read_enlighten),
    (ocean.SIGNATURE, ocean.read_ocean),
    (fluorometers.CARY_SIGNATURE, fluorometers.read_cary),
    (fluorometers.HITACHI_SIGNATURE, fluorometers.read_hitachi),
)


def read_spectra(path: FilePath, *, date_order: DateOrder | None = None) -> Spectra:
    """Read spectra on a line or on excitation-emission pairs from a file or a folder of files."""
    return next(_pieces(path, _spectra, None, date_order))


def iter_spectra(
    path: FilePath, rows_at_once: int, *, date_order: DateOrder | None = None
) -> Iterator[Spectra]:
    """As `read_spectra`, in pieces of at most `rows_at_once` measurements, all on one axis.

    A text table with spectra in rows, and a folder, may be of any size and are never held whole.
    A fault is raised when it is reached, so earlier pieces may have been given by then.
    """
    if rows_at_once < 1:
        raise InputError(f"rows_at_once is {rows_at_once}: give 1 or more")
    return _pieces(path, _spectra, rows_at_once, date_order)


def read_measurements(path: FilePath, *, date_order: DateOrder | None = None) -> Spectra:
    """Read spectra, or else, from tables with no axis, named variables."""
    return next(_pieces(path, _measurements, None, date_order))


def read_variables(
    path: FilePath, names: Sequence[str] | None = None, *, date_order: DateOrder | None = None
) -> Spectra:
    """Read a table's columns as named variables: those given, or else all that hold numbers.

    The axis spells the variables as `names` does, whatever their letter case in the file.
    """
    return next(_pieces(path, lambda file, _: iter([_variables(file, names)]), None, date_order))


def parse_file(
    content: Content, names: Sequence[str] = (), date_order: DateOrder | None = None
) -> Spectra:
    """The spectra in one file's bytes or, with `names`, those variables."""
    found = _variables(content, names) if names else next(_spectra(content, None))
    found.rows.date_order = date_order
    return found


def _pieces(
    path: FilePath, reader: _Reader, rows_at_once: int | None, date_order: DateOrder | None
) -> Iterator[Spectra]:
    def of_file(file: FilePath) -> Iterator[Spectra]:
        for found in reader(Content.read(file, any_size=bool(rows_at_once)), rows_at_once):
            size = rows_at_once or len(found)
            yield from (found.piece(start, start + size) for start in range(0, len(found), size))

    is_folder = Path(path).is_dir()
    for piece in folder_spectra(Path(path), of_file, rows_at_once) if is_folder else of_file(path):
        piece.rows.date_order = date_order
        yield piece


def _spectra(content: Content, rows_at_once: int | None) -> Iterator[Spectra]:
    if _is_spc(content):
        from brothwatch_drivers.formats.spc import read_spc  # Its library loads pandas.

        return iter([read_spc(content)])
    for signature, read in _TEXT_EXPORTS:
        if signature.search(content.start):
            return iter([read(content)])
    return sheet_spectra(open_sheet(content), rows_at_once)


def _is_spc(content: Content) -> bool:
    start = content.start
    if start.startswith(ZIP) or b"\0" not in start[:512]:
        return False
    versioned = start[1:2] in (b"K", b"L", b"M") and not start.startswith(OLD_OFFICE)
    return versioned or content.source.lower().endswith(".spc")


def _measurements(content: Content, rows_at_once: int | None) -> Iterator[Spectra]:
    try:
        return _spectra(content, rows_at_once)
    except NoAxisError:
        return iter([_variables(content, None)])


def _variables(content: Content, names: Sequence[str] | None) -> Spectra:
    return as_variables(as_table(open_sheet(content)), names)
