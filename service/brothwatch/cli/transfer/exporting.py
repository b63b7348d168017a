"""Writing finished batches to a folder."""

import codecs
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from brothwatch.api import bundle
from brothwatch.cli.output import counted, progress_bar, remark
from brothwatch.client import Client, route
from brothwatch.engine.clock import parse_time
from brothwatch.transfer import cells
from brothwatch.transfer.cells import line
from brothwatch_drivers.formats.names import choices, listed, quoted
from brothwatch_drivers.measurement import Measurement
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError
from brothwatch_models.samples import Bound, readings_in

_BATCH_COLUMNS = ("reactor", "started_at", "ended_at", "product", "good")


def export(
    client: Client, path: Path, only: Sequence[str], reactor: str | None, product: str | None
) -> None:
    batches = _chosen(list(client.items("/batches", reactor=reactor, product=product)), only)
    counts: Counter[str] = Counter()
    lost: Counter[str] = Counter()
    with _draft(path) as folder, progress_bar("Exporting") as show:
        folder.add(cells.BATCHES, b"".join(_batch_lines(batches)))
        folder.add(cells.SAMPLES, line(("batch", "time", "name", "value", "unit")))
        folder.add(cells.NOTES, line(("batch", "time", *cells.NOTE_COLUMNS, "duration (s)")))
        tables = _MeasurementTables(folder)
        for done, batch in enumerate(each["id"] for each in batches):
            samples = list(client.items(route("batches", batch, "samples")))
            notes = list(client.items(route("batches", batch, "notes")))
            folder.add(cells.SAMPLES, b"".join(_sample_lines(samples)))
            folder.add(cells.NOTES, b"".join(map(_note_line, notes)))
            counts.update(sample=len(samples), note=len(notes), measurement=0)
            for instrument in client.get(route("batches", batch))["instruments"]:
                for page, rows in _pages(client, batch, instrument, lost):
                    tables.add(batch, instrument, page, rows)
                    counts["measurement"] += len(page)
            show((done + 1) / len(batches))
        folder.add(cells.CONTENTS, b"".join(tables.contents()))
    parts = ", ".join(counted(counts[each], each) for each in ("measurement", "sample", "note"))
    if lost:
        number = counted(lost.total(), "spectrum", "spectra")
        remark(f"Left out, as deleted by retention: {number} of {listed(list(lost))}.")
    print(f"Exported {counted(len(batches), 'batch', 'batches')} to {path}: {parts}")


def _chosen(batches: list[dict[str, Any]], only: Sequence[str]) -> list[dict[str, Any]]:
    by_id = {each["id"]: each for each in batches}
    for name in only:
        if name not in by_id:
            raise InputError(f"there is no batch {quoted(name)} to export: {choices(name, by_id)}")
    wished = [each for each in batches if not only or each["id"] in only]
    others = [each["id"] for each in wished if each["voided"] or each["ended_at"] is None]
    if others and only:
        raise InputError(f"batch {quoted(others[0])} is running or void: choose finished batches")
    if others:
        remark(f"Left out, as running or void: {listed(others)}.")
    if len(others) == len(wished):
        raise InputError("there is no finished batch to export: check --reactor and --product")
    return [each for each in wished if each["id"] not in others]


def _batch_lines(batches: list[dict[str, Any]]) -> Iterator[bytes]:
    figures = list(
        dict.fromkeys((key, name) for key in cells.PREFIXES for b in batches for name in b[key])
    )
    yield line(("batch", *_BATCH_COLUMNS, *(cells.PREFIXES[key] + name for key, name in figures)))
    for batch in batches:
        described = [batch[key] for key in ("id", *_BATCH_COLUMNS)]
        yield line(described + [batch[key].get(name) for key, name in figures])


def _sample_lines(samples: list[dict[str, Any]]) -> Iterator[bytes]:
    for sample in samples:
        for name, (result, unit) in readings_in(sample).items():
            value = str(result) if isinstance(result, Bound) else result
            yield line((sample["batch"], sample["time"], name, value, unit))


def _note_line(note: dict[str, Any]) -> bytes:
    lasts = note["ended_at"] and parse_time(note["ended_at"]) - parse_time(note["time"])
    seconds = None if lasts is None else lasts.total_seconds()
    return line([*(note[key] for key in ("batch", "time", *cells.NOTE_COLUMNS)), seconds])


def _pages(
    client: Client, batch: str, instrument: str, lost: Counter[str]
) -> Iterator[tuple[list[Measurement], list[dict[str, Any]]]]:
    """Measurements on one axis, and what the bundle says about each. Counts the `lost`."""
    path, after = route("batches", batch, "measurements"), None
    while True:
        content = client.download(path, bundle.MEDIA_TYPE, instrument=instrument, after=after)
        page, head = bundle.unpack(content)
        lost += {batch: head.get("deleted", 0)}
        if page:
            yield page, head["rows"]
        if (after := head["next"]) is None:
            return


class _Folder:
    """Files that grow under draft names, and get their own only once all are whole."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.checksums: dict[str, int] = {}
        self._published: list[Path] = []

    def add(self, name: str, content: bytes) -> None:
        is_new = name not in self.checksums
        if is_new:
            content = codecs.BOM_UTF8 + content  # Without it, Excel does not read UTF-8.
        with self._draft(name).open("xb" if is_new else "ab") as file:
            self.checksums[name] = zlib.crc32(content, self.checksums.get(name, 0))
            file.write(content)

    def publish(self) -> None:
        for name in self.checksums:
            if (self._path / name).exists():
                raise InputError(f"{self._path / name} has appeared meanwhile: use another folder")
            self._published.append(self._draft(name).rename(self._path / name))

    def discard(self) -> None:
        for file in [*map(self._draft, self.checksums), *self._published]:
            with suppress(OSError):
                file.unlink()

    def _draft(self, name: str) -> Path:
        return self._path / f"{name}.partial"


@contextmanager
def _draft(path: Path) -> Iterator[_Folder]:
    existed = path.exists()
    if existed and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} is in use, and nothing is overwritten: give a new folder")
    path.mkdir(parents=True, exist_ok=True)
    folder = _Folder(path)
    try:
        yield folder
        folder.publish()
    except BaseException:
        folder.discard()
        if not existed:
            with suppress(OSError):
                path.rmdir()
        raise


class _MeasurementTables:
    """A table for each instrument and axis, and one beside it for the dark readings."""

    def __init__(self, folder: _Folder) -> None:
        self._folder = folder
        self._stems: dict[tuple[str, Axis], str] = {}

    def add(
        self, batch: str, instrument: str, page: list[Measurement], rows: list[dict[str, Any]]
    ) -> None:
        axis = page[0].axis
        # The number keeps names apart, and away from those that Windows reserves.
        name = f"{len(self._stems) + 1}-{re.sub(r'[^A-Za-z0-9-]+', '_', instrument)[:40]}"
        stem = self._stems.setdefault((instrument, axis), name)
        lines, darks = [], []
        for measurement, row in zip(page, rows, strict=True):
            lines.append(line((batch, *map(row.get, cells.DESCRIBING[1:])), measurement.values))
            if measurement.dark is not None:
                darks.append(line((batch, row["time"]), measurement.dark))
        self._append(f"{stem}.csv", cells.DESCRIBING, axis, lines)
        self._append(f"{stem}.dark.csv", cells.DESCRIBING[:2], axis, darks)

    def contents(self) -> Iterator[bytes]:
        yield line(cells.CONTENTS_COLUMNS)
        checksums = {name: f"crc32:{crc:08x}" for name, crc in self._folder.checksums.items()}
        for (instrument, axis), stem in self._stems.items():
            file, dark = f"{stem}.csv", f"{stem}.dark.csv"
            unit = axis.to_json()["units" if axis.names else "unit"]
            darks = (dark, checksums[dark]) if dark in checksums else (None, None)
            yield line((file, instrument, axis.kind, unit, checksums[file], *darks))

    def _append(self, name: str, keys: Sequence[str], axis: Axis, lines: list[bytes]) -> None:
        if lines:
            header = [] if name in self._folder.checksums else [line((*keys, *axis.labels))]
            self._folder.add(name, b"".join(header + lines))
