"""A folder of files, read as one table."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from brothwatch_drivers.formats.export import file_ids
from brothwatch_drivers.formats.header import INDEX
from brothwatch_drivers.formats.names import fold
from brothwatch_drivers.formats.sheet import MAX_CELLS
from brothwatch_drivers.formats.spectra import KEY_COLUMNS, Spectra
from brothwatch_drivers.formats.table import Table
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError

_PASSED_OVER = re.compile(
    r"^[.~]|~$|^(?:thumbs\.db|desktop\.ini|readme(?:\.\w+)?)$"
    r"|\.(?:tmp|temp|part|partial|filepart|crdownload|swp|lock|lck|bak"
    r"|md|pdf|docx?|html?|png|jpe?g|toml|log|lnk)$",
    re.IGNORECASE,
)


def is_passed_over(name: str) -> bool:
    """Whether a name is that of a hidden or temporary file, or of a document."""
    return bool(_PASSED_OVER.search(name))


def name_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts `s2` before `s10`."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], name


def folder_spectra(
    folder: Path, read: Callable[[Path], Iterator[Spectra]], rows_at_once: int | None
) -> Iterator[Spectra]:
    """The measurements of a folder's files, in the order of their names."""
    held: list[tuple[Spectra, int]] = []
    count = 0
    for piece, rows_before in _on_one_axis(_files(folder), read):
        if rows_at_once and count + len(piece) > rows_at_once:
            yield _joined(folder, held)
            held, count = [], 0
        held.append((piece, rows_before))
        count += len(piece)
        if not rows_at_once and count * len(piece.axis) > MAX_CELLS:
            raise InputError(f"{folder} holds over {MAX_CELLS:,} values: split the folder")
    yield _joined(folder, held)


def _files(folder: Path) -> Iterator[Path]:
    try:
        with os.scandir(folder) as entries:
            names = [e.name for e in entries if e.is_file() and not is_passed_over(e.name)]
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}: give a folder that can be read") from None
    if not names:
        raise InputError(f"{folder} holds no files to read: give the folder that they are in")
    return (folder / name for name in sorted(names, key=name_order))


def _on_one_axis(
    files: Iterator[Path], read: Callable[[Path], Iterator[Spectra]]
) -> Iterator[tuple[Spectra, int]]:
    """Each piece of each file, and how many of that file's measurements came before it."""
    first: tuple[Path, Axis] | None = None
    for file in files:
        rows_before = 0
        for piece in read(file):
            first = first or (file, piece.axis)
            if piece.axis != first[1]:
                other = "other points" if str(piece.axis) == str(first[1]) else first[1]
                raise InputError(
                    f"{file} has {piece.axis}, but {first[0].name} has {other}: "
                    "keep files with one axis in a folder"
                )
            yield piece, rows_before
            rows_before += len(piece)


def _joined(folder: Path, held: Sequence[tuple[Spectra, int]]) -> Spectra:
    pieces = [piece for piece, _ in held]
    described = [_described(*each) for each in held]
    names = {fold(name): name for columns in reversed(described) for name in columns}
    by_fold = [{fold(name): cells for name, cells in columns.items()} for columns in described]
    columns = {
        names[key]: [c for each in by_fold for c in each.get(key) or [""] * len(each["id"])]
        for key in dict.fromkeys(key for each in by_fold for key in each)
    }
    dark = None
    if any(piece.dark is not None for piece in pieces):
        dark = np.vstack([p.values * np.nan if p.dark is None else p.dark for p in pieces])
    formats = ", ".join(dict.fromkeys(piece.format for piece in pieces))
    numbering = range(1, len(columns["id"]) + 1)
    return Spectra(
        pieces[0].axis,
        np.vstack([piece.values for piece in pieces]),
        _FolderTable(os.fspath(folder), columns, numbering),
        settings=[settings for piece in pieces for settings in piece.settings],
        dark=dark,
        format=f"folder of {formats}",
    )


def _described(piece: Spectra, rows_before: int) -> dict[str, list[str]]:
    """A file's describing columns, with an id for each measurement and the file's name."""
    rows = piece.rows
    # Over a single column of values stands a word such as `Intensity`, the same in every file.
    headed = piece.format == "table" and piece.orientation == "columns" and len(piece) == 1
    ids = None if headed and not rows_before else rows.ids()
    columns = {"id": ids or file_ids(rows.source, len(piece), rows_before)}
    for name in rows.names:
        if name not in (rows.find("id"), INDEX):
            is_key = fold(name) in (*KEY_COLUMNS[:2], "probe")
            columns[name] = rows.text(name) if is_key else rows.settled_text(name)
    return columns | {"file": [Path(rows.source).name] * len(piece)}


class _FolderTable(Table):
    def place(self, row: int) -> str:
        return f"file {self._columns['file'][row]}"
