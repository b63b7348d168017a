"""The whole plant at a glance: every reactor's live values, with their last hours."""

from collections.abc import Collection, Sequence
from typing import Any

from brothwatch.engine.clock import to_text
from brothwatch.engine.columns import Columns
from brothwatch.engine.latest import all_latest
from brothwatch.engine.library import Library
from brothwatch.engine.plant import Reactor
from brothwatch.engine.series import SeriesName
from brothwatch.engine.trends import trends
from brothwatch.store import Snapshot
from brothwatch.store.records import Span

# Of one reactor, so that tags read every second cost no more than the columns can keep.
MOST_RESULTS = 3000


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

    def wanted(series: SeriesName) -> bool:
        if names:
            return series.name in names
        return series.name == "deviation" or series.part in ("predictions", "scores", "variables")

    batches = store.batches_at([reactor.id for reactor in reactors], now)
    starts = {reactor: batch.started_at for reactor, batch in batches.items()}
    crowded = store.times_back(MOST_RESULTS, now - length) if length else {}
    spans = [
        Span(each.id, start=max(crowded.get(each.id, now - length), starts.get(each.id, 0)))
        for each in reactors
    ]
    recent = columns.read(store, spans, window=length) if length else [{} for _ in spans]
    return {
        "event_id": store.last_id("events"),
        "time": to_text(now),
        "reactors": [
            live
            | {
                "batch_started_at": to_text(starts.get(live["reactor"])),
                "series": trends(series, wanted, points),
            }
            for live, series in zip(all_latest(store, library, reactors, now), recent, strict=True)
        ],
    }
