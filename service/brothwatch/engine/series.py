"""Served values as columns of numbers: made from stored results, and packed into bytes."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import orjson

from brothwatch.engine.kinds import INSTRUMENT_PARTS
from brothwatch.engine.library import Library
from brothwatch.engine.values import TRAJECTORY_VALUES
from brothwatch.store import Snapshot
from brothwatch.store.records import Part
from brothwatch.store.scanning import Scan
from brothwatch_models.arrays import BoolArray, FloatArray

# The rows of a series. Microseconds and ids are exact as floats until the year 2255.
TIME, RESULT, DOUBT, VALUE, LOW, HIGH = _ROWS = range(6)
QUALITIES = ("good", "uncertain", "bad")

# Up to this length NumPy's calls cost more than their work.
SHORT = 2000

_DOUBT = {quality: doubt for doubt, quality in enumerate(QUALITIES)}
_BAD = _DOUBT["bad"]
_DISTANCES = [(name, f"{name}_limit") for name in TRAJECTORY_VALUES]


class SeriesName(NamedTuple):
    """A trajectory or a forecast has no instrument: it is the reactor's, whichever moved it on."""

    name: str
    part: Part
    instrument: str | None
    unit: str | None


# Six rows, which are never written to. Long ones are apart, so that series can share those that
# are equal, such as their times: most of the time of reading them goes on new memory.
Rows = FloatArray | tuple[FloatArray, ...]
# In time order.
Series = Mapping[SeriesName, Rows]
# Some of a series' results, in any order.
Piece = tuple[SeriesName, Rows]


@dataclass
class Found:
    """Results of one instrument on one reactor. Those that served nothing have no piece."""

    times: list[int] = field(default_factory=list)
    ids: list[int] = field(default_factory=list)
    pieces: list[Piece] = field(default_factory=list)


def scanned(store: Snapshot, library: Library, scan: Scan) -> dict[tuple[str, str], Found]:
    """By reactor and instrument."""
    found: dict[tuple[str, str], Found] = defaultdict(Found)
    digests: set[str] = set()
    for rows in scan.outputs():
        for (reactor, instrument, digest), own in _grouped(rows, 3):
            digests.add(digest)
            into = found[reactor, instrument]
            into.times += [row[0] for row in own]
            into.ids += [row[1] for row in own]
            for name, numbers in _outputs(own, instrument).items():
                into.pieces.append((SeriesName(*name), np.array(numbers, float).reshape(-1, 6).T))
    axes = {digest: library.axis(store, digest) for digest in digests}
    named = [digest for digest, axis in axes.items() if axis.names]
    for rows in scan.values(named) if named else ():
        for (reactor, instrument, digest, _), own in _grouped(rows, 4):
            axis = axes[digest]
            columns = _variables(own, axis.names)
            found[reactor, instrument].pieces += (
                (SeriesName(variable, "variables", instrument, unit), piece)
                for variable, unit, piece in zip(axis.names, axis.units, columns, strict=True)
            )
    return found


def joined(pieces: Iterable[Piece]) -> dict[SeriesName, Rows]:
    alike = defaultdict(list)
    for name, rows in pieces:
        alike[name].append(rows)
    shared: dict[Hashable, FloatArray] = {}
    return {name: _in_order(_end_to_end(own, shared)) for name, own in alike.items()}


def picked(series: Series, which: Callable[[Rows], slice | BoolArray]) -> dict[SeriesName, Rows]:
    """Some results of each series, chosen by time or id. One with none is left out."""
    found: dict[SeriesName, Rows] = {}
    shared: dict[Hashable, FloatArray] = {}
    for name, rows in series.items():
        chosen = which(rows)
        if isinstance(rows, tuple):
            keys = [(id(row), id(rows[TIME]), id(rows[RESULT])) for row in rows]
            shared |= {k: row[chosen] for k, row in zip(keys, rows, strict=True) if k not in shared}
            own: Rows = tuple(shared[key] for key in keys)
        else:
            own = rows[:, chosen]
        if len(own[TIME]):
            found[name] = own
    return found


def size_of(series: Series) -> int:
    """In bytes."""
    arrays = (rows if isinstance(rows, tuple) else [rows] for rows in series.values())
    return sum({id(each): each.nbytes for each in chain.from_iterable(arrays)}.values())


def pack(series: Series) -> bytes:
    """A row that several series have, as most have their times, is written once.

    The bytes are the length of the names, the names as JSON, then 8 bytes a number: for each
    series its length and where each of its rows begins, and the rows.
    """
    starts: dict[bytes, int] = {}
    places, end = [], 0
    for each in series.values():
        places.append(len(each[TIME]))
        for row in np.asarray(each, "<f8"):
            if (content := row.tobytes()) not in starts:
                starts[content], end = end, end + len(row)
            places.append(starts[content])
    names = orjson.dumps([list(name) for name in series])
    names += b" " * (-len(names) % 8)
    size = len(names).to_bytes(8, "little")
    return b"".join([size, names, np.array(places, "<i8").tobytes(), *starts])


def unpack(content: bytes) -> list[Piece]:
    end = 8 + int.from_bytes(content[:8], "little")
    names = _names(content[8:end])
    places = np.frombuffer(content, "<i8", 7 * len(names), end)
    numbers = np.frombuffer(content, "<f8", offset=end + places.nbytes)
    table = places.reshape(-1, 7).tolist()
    lengths = {start: length for length, *starts in table for start in starts}
    rows = {start: numbers[start : start + length] for start, length in lengths.items()}
    return [
        (name, tuple(map(rows.__getitem__, starts)))
        for name, (_, *starts) in zip(names, table, strict=True)
    ]


@lru_cache(maxsize=1024)
def _names(text: bytes) -> list[SeriesName]:
    return [SeriesName(*name) for name in orjson.loads(text)]


def _grouped(rows: Sequence[Any], width: int) -> Iterable[tuple[Any, list[Any]]]:
    """By so many columns after the time and the id."""
    alike = defaultdict(list)
    for row in rows:
        alike[row[2 : 2 + width]].append(row)
    return alike.items()


def _outputs(rows: Sequence[Any], instrument: str) -> dict[Any, list[Any]]:
    """Six numbers in a row for each value. This loop is most of a scan."""
    found: dict[Any, list[Any]] = defaultdict(list)
    for time, result, _, _, _, text in rows:
        bodies = orjson.loads(f"[{text}]") if text else ()
        for part, served in chain.from_iterable(map(dict.items, bodies)):
            if part != "trajectory":
                source = instrument if part in INSTRUMENT_PARTS else None
                for name, each in served.items():
                    doubt = _DOUBT[each["quality"]]
                    numbers = time, result, doubt, each["value"], each["low"], each["high"]
                    found[name, part, source, each["unit"]] += numbers
                continue
            doubt = _DOUBT[served["quality"]]
            for number, each in enumerate(served["scores"], 1):
                numbers = time, result, doubt, each["value"], each["low"], each["high"]
                found[f"score_{number}", part, None, None] += numbers
            for name, limit in _DISTANCES:
                numbers = time, result, doubt, served[name], None, served.get(limit)
                found[name, part, None, None] += numbers
    return found


def _variables(rows: Sequence[Any], names: Sequence[str]) -> FloatArray:
    """The values and qualities that `variables_json` gives, of shape (variables, 6, rows)."""
    times, results, _, _, _, dtypes, contents, qualities, details = zip(*rows, strict=True)
    columns = np.full((len(names), 6, len(rows)), np.nan)
    columns[:, TIME], columns[:, RESULT] = times, results
    doubt, values = columns[:, DOUBT], columns[:, VALUE]
    doubt[:] = [_DOUBT[quality] for quality in qualities]
    values[:] = np.frombuffer(b"".join(contents), dtypes[0]).reshape(len(rows), -1).T
    for row, detail in enumerate(details):
        if verdicts := detail and detail.get("variable_quality"):
            own = [_DOUBT[verdicts.get(name, "good")] for name in names]
            doubt[:, row] = np.maximum(doubt[:, row], own)
    doubt[~np.isfinite(values)] = _BAD
    values[doubt == _BAD] = np.nan
    return columns


def _end_to_end(pieces: Sequence[Rows], shared: dict[Hashable, FloatArray]) -> Rows:
    if sum(len(each[TIME]) for each in pieces) <= SHORT:
        return np.concatenate([each[row] for row in _ROWS for each in pieces]).reshape(6, -1)
    keys = [
        tuple(id(each[row]) if isinstance(each, tuple) else each[row].tobytes() for each in pieces)
        for row in _ROWS
    ]
    for row, key in enumerate(keys):
        if key not in shared:
            shared[key] = np.concatenate([each[row] for each in pieces])
    return tuple(shared[key] for key in keys)


def _in_order(rows: Rows) -> Rows:
    times = rows[TIME]
    if (times[1:] > times[:-1]).all():
        return rows
    return np.take(rows, np.lexsort((rows[RESULT], times)), axis=1)
