"""Trend blocks: what results have served, packed so that a long span is quick to read.

A block holds the results of one instrument on one reactor between two measurement ids. Each
measurement up to the highest id in any block is in exactly one. So a new measurement, however late
its time, changes no block, and the writer need not know of them. A revision outdates its block in
the same transaction. Blocks say nothing that the results do not, and an emptied table fills again.
"""

from bisect import bisect_left
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import Connection, Select, bindparam, func, select

from brothwatch.store import schema
from brothwatch.store.inserting import insert
from brothwatch.store.measured import within
from brothwatch.store.reading import Snapshot
from brothwatch.store.records import Span


class Block(NamedTuple):
    """A block without its content, whose `size` is 0 while it is outdated. Ends are included."""

    first_measurement: int
    last_measurement: int
    reactor: str
    instrument: str
    earliest: int
    latest: int
    results: int
    size: int

    @property
    def span(self) -> Span:
        return Span(self.reactor, self.instrument, self.earliest, self.latest + 1)


_b = schema.trend_blocks.c
_m = schema.measurements.c
_BLOCKS = select(*(_b[name] for name in Block._fields))
_CHOSEN = _b.first_measurement.in_(bindparam("keys", expanding=True))
_CONTENTS = select(_b.first_measurement, _b.content).where(_CHOSEN)
_PACKED = select(func.coalesce(func.max(_b.last_measurement), 0))
_OWN = _BLOCKS.where(_b.instrument == bindparam("instrument"))
_NEWEST = _OWN.order_by(_b.last_measurement.desc()).limit(12)
_BETWEEN = _OWN.where(
    _b.last_measurement >= bindparam("low"), _b.first_measurement <= bindparam("high"), _b.size > 0
)
_OUTDATED = _BLOCKS.where(schema.OUTDATED).order_by(_b.first_measurement.desc()).limit(1)
_FOLLOWING = select(_m.id, _m.instrument, _m.axis).where(_m.id > bindparam("after")).order_by(_m.id)
# Few enough for either database's limit on a statement's parameters.
_KEYS_AT_ONCE = 1000


def packed_up_to(store: Snapshot) -> int:
    """The id up to which every measurement is in a block."""
    return int(store.fetch(_PACKED)[0][0])


def following(store: Snapshot, after: int, limit: int) -> Sequence[tuple[int, str, str]]:
    """The id, instrument and axis of the next measurements."""
    return store.fetch(_FOLLOWING.limit(limit), after=after)


def overlapping(store: Snapshot, spans: Sequence[Span], after: int) -> list[list[Block]]:
    """For each span, its blocks with a measurement after this id, oldest first.

    The spans are all of reactors, or all of instruments.
    """
    owner = "reactor" if spans[0].reactor else "instrument"
    found: dict[str, list[Block]] = {getattr(span, owner): [] for span in spans}
    start = min(span.start or 0 for span in spans)
    rows = store.fetch(_since(owner), owners=list(found), start=start, after=after)
    for block in sorted(map(Block._make, rows)):
        found[getattr(block, owner)].append(block)
    return [[b for b in found[getattr(span, owner)] if _meets(b, span)] for span in spans]


@lru_cache
def _since(owner: str) -> Select[Any]:
    return _BLOCKS.where(
        _b[owner].in_(bindparam("owners", expanding=True)),
        _b.latest >= bindparam("start"),
        # The sum keeps the planner off this column's index.
        _b.last_measurement + 0 > bindparam("after"),
    )


def _meets(block: Block, span: Span) -> bool:
    return (
        span.instrument in (None, block.instrument)
        and block.latest >= (span.start or 0)
        and (span.end is None or block.earliest < span.end)
    )


def instruments_in(store: Snapshot, span: Span) -> list[str]:
    """Those with a measurement in a reactor's span, found without reading each measurement."""
    unpacked = select(_m.instrument).where(*within(span), _m.id > packed_up_to(store))
    names = {name for (name,) in store.fetch(unpacked.distinct())}
    likely = {block.instrument for block in overlapping(store, [span], 0)[0]} - names
    spans = (Span(span.reactor, name, span.start, span.end) for name in likely)
    return sorted(names | {last.instrument for last in map(store.newest, spans) if last})


def newest(store: Snapshot, instrument: str) -> list[Block]:
    """An instrument's last few blocks, newest first."""
    return list(map(Block._make, store.fetch(_NEWEST, instrument=instrument)))


def an_outdated(store: Snapshot) -> Block | None:
    return next(map(Block._make, store.fetch(_OUTDATED)), None)


def contents(store: Snapshot, blocks: Sequence[Block]) -> dict[int, bytes]:
    """By first measurement."""
    keys = [block.first_measurement for block in blocks]
    found: dict[int, bytes] = {}
    for at in range(0, len(keys), _KEYS_AT_ONCE):
        found.update(store.fetch_bytes(_CONTENTS, keys=keys[at : at + _KEYS_AT_ONCE]))
    return found


def replace(
    connection: Connection, old: Sequence[Block], new: Sequence[tuple[Block, bytes]]
) -> None:
    keys = [block.first_measurement for block in old]
    connection.execute(schema.trend_blocks.delete().where(_CHOSEN), {"keys": keys})
    insert(connection, schema.trend_blocks, [(*block, content) for block, content in new])


def outdate(connection: Connection, instrument: str, measurements: Collection[int]) -> None:
    ids = sorted(measurements)
    near = connection.execute(_BETWEEN, {"instrument": instrument, "low": ids[0], "high": ids[-1]})
    if keys := [first for first, last, *_ in near if ids[bisect_left(ids, first)] <= last]:
        emptied = schema.trend_blocks.update().where(_CHOSEN).values(size=0, content=b"")
        connection.execute(emptied, {"keys": keys})
