"""The series of a span, from trend blocks and the results since, and kept in memory once read.

What is kept is brought up to date from the reader's own snapshot, so it is exact. Only two things
change a span's values: a measurement with a higher id than any before, wherever its time lies, and
a new revision or a deletion, which the store counts for each reactor.
"""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from brothwatch.engine.library import Library
from brothwatch.engine.series import (
    RESULT,
    TIME,
    Piece,
    Series,
    SeriesName,
    joined,
    picked,
    scanned,
    size_of,
    unpack,
)
from brothwatch.store import Snapshot, blocks
from brothwatch.store.records import Span
from brothwatch.store.scanning import FEW_MEASUREMENTS, Scan

MAX_BYTES = 256 * 2**20
_MOST_SPANS = 1000
# So few new measurements are scanned sooner than their blocks are looked up.
_HANDFUL = 100


class Window(NamedTuple):
    """Spans of this length that slide along with the clock, and the series wanted of them."""

    length: int
    names: frozenset[str]

    def wants(self, series: SeriesName) -> bool:
        if self.names:
            return series.name in self.names
        return series.name == "deviation" or series.part in ("predictions", "scores", "variables")


@dataclass(frozen=True)
class _Kept:
    span: Span
    series: Series
    last_measurement: int
    revised: Any

    @cached_property
    def size(self) -> int:
        return size_of(self.series)


class Columns:
    """The spans most recently read, up to a size. Safe for several threads."""

    def __init__(self, library: Library, max_bytes: int = MAX_BYTES) -> None:
        self.size = 0
        self._library, self._max_bytes = library, max_bytes
        self._kept: OrderedDict[tuple[Span, Window | None], _Kept] = OrderedDict()
        self._lock = threading.Lock()

    def read(
        self, store: Snapshot, spans: Sequence[Span], window: Window | None = None
    ) -> list[Series]:
        """Each span's series. Several spans must each be of another reactor.

        A window's spans are kept apart, and what their start has passed is let go.
        """
        last, counts = store.last_id("measurements"), store.revision_counts()
        found: list[_Kept] = []
        behind = defaultdict(list)
        for at, span in enumerate(spans):
            revised = counts.get(span.reactor) if span.reactor else counts
            kept = self._holding(span, window)
            if kept is None:
                kept = _Kept(span, {}, 0, revised)
            elif kept.revised != revised:
                kept = _unrevised(store, kept, span, revised)
            if kept.last_measurement < last:
                behind[kept.last_measurement].append(at)
            elif kept.last_measurement > last:  # A reader that began later was quicker.
                kept = replace(kept, series=_up_to(kept.series, last))
            found.append(kept)
        for after, places in behind.items():
            wanted = [spans[at] if window else found[at].span for at in places]
            news = _gather(store, self._library, wanted, after, last)
            for at, span, pieces in zip(places, wanted, news, strict=True):
                old = found[at]
                own = [each for each in pieces if window.wants(each[0])] if window else pieces
                series = _extended(old.series, own, span)
                found[at] = _Kept(span, series, last, old.revised)
                self._keep(old.span, found[at], window)
        return [_within(kept.series, span) for kept, span in zip(found, spans, strict=True)]

    def _holding(self, span: Span, window: Window | None) -> _Kept | None:
        with self._lock:
            for key in reversed(self._kept):
                if key[1] == window and _holds(key[0], span):
                    self._kept.move_to_end(key)
                    return self._kept[key]
        return None

    def _keep(self, old: Span, kept: _Kept, window: Window | None) -> None:
        with self._lock:
            for span in (old, kept.span):
                if outdated := self._kept.pop((span, window), None):
                    self.size -= outdated.size
            if kept.size <= self._max_bytes:
                self._kept[kept.span, window] = kept
                self.size += kept.size
            while self.size > self._max_bytes or len(self._kept) > _MOST_SPANS:
                self.size -= self._kept.popitem(last=False)[1].size


def _gather(
    store: Snapshot, library: Library, spans: Sequence[Span], after: int, last: int
) -> list[list[Piece]]:
    """Each span's results with `after < id <= last`, and perhaps some from outside its times."""
    found: list[list[Piece]] = [[] for _ in spans]

    def scan(span: Span, after: int, last: int) -> list[Piece]:
        sources = scanned(store, library, Scan(store, span, after, last))
        return [piece for each in sources.values() for piece in each.pieces]

    if last - after > _HANDFUL and (packed := blocks.packed_up_to(store)) > after:
        near = blocks.overlapping(store, spans, after)
        contents = blocks.contents(store, [block for own in near for block in own if block.size])
        for pieces, own in zip(found, near, strict=True):
            for block in own:
                first = block.first_measurement
                if not block.size:
                    pieces += scan(block.span, max(after, first - 1), block.last_measurement)
                elif first > after:
                    pieces += unpack(contents[first])
                else:
                    whole = joined(unpack(contents[first]))
                    pieces += _after(whole, after).items()
        after = packed
    if after == last:
        return found
    if len(spans) == 1 or last - after > FEW_MEASUREMENTS:
        return [own + scan(span, after, last) for own, span in zip(found, spans, strict=True)]
    by_reactor = {span.reactor: pieces for span, pieces in zip(spans, found, strict=True)}
    for (reactor, _), each in scanned(store, library, Scan(store, Span(), after, last)).items():
        by_reactor.get(reactor, []).extend(each.pieces)
    return found


def _extended(series: Series, pieces: Sequence[Piece], span: Span) -> Series:
    names = {name for name, _ in pieces}
    grown = joined([*(each for each in series.items() if each[0] in names), *pieces])
    # A copy of what is cut, so that the rest is let go.
    return {
        name: each if isinstance(each, tuple) else np.ascontiguousarray(each)
        for name, each in _within({**series, **grown}, span).items()
    }


def _up_to(series: Series, last: int) -> Series:
    return picked(series, lambda rows: rows[RESULT] <= last)


def _after(series: Series, last: int) -> Series:
    return picked(series, lambda rows: rows[RESULT] > last)


def _unrevised(store: Snapshot, kept: _Kept, span: Span, revised: Any) -> _Kept:
    """What still holds after revisions. The slow lane makes them often, but of the newest only."""
    count = kept.revised or 0
    lowest = store.lowest_revised(span.reactor, count) if span.reactor else 0
    if not lowest:
        return _Kept(span, {}, 0, revised)
    series = _up_to(kept.series, lowest - 1)
    return _Kept(kept.span, series, min(kept.last_measurement, lowest - 1), revised)


def _holds(outer: Span, inner: Span) -> bool:
    return (
        outer.reactor == inner.reactor
        and outer.instrument == inner.instrument
        and (outer.start or 0) <= (inner.start or 0)
        and (outer.end is None or (inner.end is not None and inner.end <= outer.end))
    )


def _within(series: Series, span: Span) -> Series:
    bounds = np.array([span.start or 0, np.inf if span.end is None else span.end], float)
    return picked(series, lambda rows: slice(*rows[TIME].searchsorted(bounds).tolist()))
