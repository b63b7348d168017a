"""The whole plant at a glance: every reactor's live values, with their last hours."""

import logging
from collections.abc import Collection, Sequence
from typing import Any

from brothwatch.engine.clock import HOUR, to_text
from brothwatch.engine.columns import Columns, Window
from brothwatch.engine.latest import all_latest
from brothwatch.engine.library import Library
from brothwatch.engine.plant import Reactor
from brothwatch.engine.trends import trends
from brothwatch.store import Snapshot, blocks
from brothwatch.store.records import Span
from brothwatch.store.scanning import FEW_MEASUREMENTS

log = logging.getLogger(__name__)

# Of one reactor, so that tags read every second cost no more than the columns can keep.
MOST_RESULTS = 3000
_DASHBOARD_HOURS = 12


def overview(
    store: Snapshot,
    library: Library,
    columns: Columns,
    reactors: Sequence[Reactor],
    now: int,
    *,
    length: int,
    names: Collection[str],
    points: int,
) -> dict[str, Any]:
    """Trends reach back `length` microseconds, but not beyond the running batch's start."""
    window = Window(length, frozenset(names))
    batches = store.batches_at([reactor.id for reactor in reactors], now)
    starts = {reactor: batch.started_at for reactor, batch in batches.items()}
    crowded = store.times_back(MOST_RESULTS, now - length) if length else {}
    spans = [
        Span(each.id, start=max(crowded.get(each.id, now - length), starts.get(each.id, 0)))
        for each in reactors
    ]
    recent = columns.read(store, spans, window) if length else [{} for _ in spans]
    return {
        "event_id": store.last_id("events"),
        "time": to_text(now),
        "reactors": [
            live
            | {
                "batch_started_at": to_text(starts.get(live["reactor"])),
                "series": trends(series, window.wants, points),
            }
            for live, series in zip(all_latest(store, library, reactors, now), recent, strict=True)
        ],
    }


def read_ahead(
    store: Snapshot, library: Library, columns: Columns, reactors: Sequence[Reactor], now: int
) -> None:
    """Read what every dashboard asks for after a start, unless that would hold the start up."""
    packed = blocks.packed_up_to(store)
    if packed and store.last_id("measurements") - packed < FEW_MEASUREMENTS:
        length = _DASHBOARD_HOURS * HOUR
        try:
            overview(store, library, columns, reactors, now, length=length, names=(), points=60)
        except Exception:
            log.exception("The overview cannot be read")
