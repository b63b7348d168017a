"""Recomputing some batches, or all that a database holds."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from brothwatch.engine.batches import find_batch, span_of
from brothwatch.engine.library import Library
from brothwatch.engine.verifying import counting, steps
from brothwatch.engine.verifying.history import FOREVER, History
from brothwatch.engine.verifying.replay import UNREADABLE, Replay
from brothwatch.engine.verifying.stage import Stage
from brothwatch.engine.verifying.unordered import Unordered
from brothwatch.engine.verifying.verdict import Verdict
from brothwatch.store import Database
from brothwatch.store.examining import Examination
from brothwatch.store.past import Past
from brothwatch.store.records import Span
from brothwatch_models.errors import InputError

_AT_ONCE = 200


def recompute(
    database: Database,
    batch_ids: Sequence[str] | None = None,
    progress: Callable[[float], None] = lambda _: None,
) -> Verdict:
    """Without `batch_ids`, every measurement, also those between batches.

    Each batch is read as it stood after one commit, and no transaction lasts longer than that.
    """
    verdict, library = Verdict(), Library()
    wanted: dict[str, list[Span]] = defaultdict(list)
    with database.read() as snapshot:
        store = Examination(snapshot)
        for name in dict.fromkeys(batch_ids or ()):
            batch = find_batch(store, name)
            if batch.voided:
                raise InputError(f"batch {name!r} is void, and holds nothing: verify with --all")
            span = Span(batch.reactor, None, batch.started_at, span_of(batch).end or FOREVER)
            wanted[batch.reactor].append(span)
            verdict.counts[batch.reactor, name].clear()
        reactors = list(wanted) if batch_ids else store.reactors()
        total = sum(store.count(span) for own in wanted.values() for span in own)
        total = total if batch_ids else store.last_id("measurements")
        for first, last in store.missing():
            verdict.missing(first, last)
    done = 0
    for reactor in reactors:
        history = History(reactor)
        with database.read() as snapshot:
            history.read(Examination(snapshot))
        for span in wanted[reactor] or list(history.stretches()):
            with database.read() as snapshot:
                store = Examination(snapshot)
                history.read(store)
                try:
                    for count in _replay(store, history, span, library, verdict):
                        done += count
                        progress(min(done / max(total, 1), 1))
                    counting.count(store, span, verdict)
                except UNREADABLE as error:
                    verdict.unreadable(span, error)
    return verdict


def _replay(
    store: Examination, history: History, span: Span, library: Library, verdict: Verdict
) -> Iterator[int]:
    """Yields how many more of the span's measurements it has passed."""
    around = history.around(span)
    versions = history.bearing_on(around)
    past = Past(store, versions, around.end)
    earlier = Unordered(store, past, versions)
    replay = Replay(store, Stage(past, versions, library), span, verdict, earlier.unsure)

    def in_order() -> Iterator[steps.Step]:
        yield from earlier.steps(around)
        yield from steps.recorded(store, around, versions, store.last_unordered())

    remaining = in_order()
    while page := list(islice(remaining, _AT_ONCE)):
        replay.take(page)
        firsts = (each.header for each in page if each.revised and each.header)
        yield sum(each.revision == 1 and span.holds(each.time) for each in firsts)
