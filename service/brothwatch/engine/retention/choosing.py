"""What a wish would delete, and what stays in spite of it. A batch goes whole or not at all."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from brothwatch.engine.batches import span_of
from brothwatch.engine.clock import CLOCK_TOLERANCE, parse_time, to_micros, to_text
from brothwatch.engine.retention.wishes import Wish
from brothwatch.engine.slow.backlog import BACKLOGS
from brothwatch.engine.state import REBUILDS, batch_scope, instrument_scope
from brothwatch.store import Snapshot, deleting
from brothwatch.store.deleting import Choice
from brothwatch.store.records import Alarm, Batch, Span, StoredInstrument
from brothwatch_models.samples.pairing import TOLERANCE

# Why measurements stay that are old enough.
REASONS = {
    "running": "their batch is running",
    "recent_batch": "their batch ended later, or has measurements that were received later",
    "good": "their batch is marked good",
    "open_alarm": "their batch has an alarm that is not back to normal",
    "being_scored": "a correction or a slow model has yet to score them",
    "in_use": "a live value or an open alarm rests on them",
    "sampled": "a sample was drawn within 15 minutes",
}

_RECEIPT = re.compile(r'"received_at":"([^"]+)"')
_EVENTS_AT_ONCE = 2000


@dataclass(frozen=True)
class Part:
    """A reactor's batch or the time between two, or else the events up to the id `last`."""

    span: Span
    batch: Batch | None
    last: int
    count: int
    size: int


class Guard:
    """What must stay, as the database stands."""

    def __init__(self, store: Snapshot, wish: Wish) -> None:
        self._store, self._wish = store, wish
        alarms = [*store.open_alarms(), *store.records(Alarm, state="returned")]
        self._alarmed = {each.batch for each in alarms}
        self._in_use = {each.result for each in alarms if each.result} | set(_live(store))
        self._named = deleting.named_axes(store)
        self._rebuilds = [each["span"] for each in store.states(REBUILDS).values()]
        # An entry that is no measurement's has a small number in place of a time.
        self._waiting = [entry[0] for own in store.states(BACKLOGS).values() for entry in own]
        self._behind = {each["scope"] for each in store.states("behind").values()}

    def why_kept(self, span: Span, batch: Batch | None) -> str | None:
        wish = self._wish
        if batch and batch.ended_at is None:
            return "running"
        if batch and (batch.ended_at or 0) > wish.before:
            return "recent_batch"
        if batch and batch.good and not wish.include_good:
            return "good"
        if batch and batch.id in self._alarmed:
            return "open_alarm"
        rebuilt = any(Span(r, None, start, end).overlaps(span) for r, start, end in self._rebuilds)
        behind = batch and batch_scope(batch) in self._behind
        if rebuilt or behind or any(t > 2**32 and span.holds(t) for t in self._waiting):
            return "being_scored"
        return None

    def choice(self, span: Span, last: int) -> Choice:
        wish = self._wish
        near = None if wish.include_sampled else TOLERANCE
        return Choice(wish.what, span, wish.before, last, self._in_use, near, self._named)


def _live(store: Snapshot) -> Iterator[int]:
    """The measurements that latest values come from."""
    names = [each.id for each in store.records(StoredInstrument)]
    yield from (each.id for each in store.newest_of(names))
    for own in store.states_of([instrument_scope(each) for each in names]).values():
        yield own.get("live", 0)
        yield from (each["result"] or 0 for each in own.get("left_out", {}).values())


def stretches(store: Snapshot, reactor: str, before: int) -> Iterator[tuple[Span, Batch | None]]:
    """The batches that began before a time, and what lies between them until then."""
    start = None
    for batch in store.batches_overlapping(reactor, -(2**62), before - 1):
        yield Span(reactor, None, start, batch.started_at), None
        yield span_of(batch), batch
        if (start := batch.ended_at) is None:
            return
    yield Span(reactor, None, start, before), None


def plan(store: Snapshot, wish: Wish, now: int, kept: Counter[str] | None = None) -> Iterator[Part]:
    """The parts that have something to delete. What stays is counted in `kept`, if given."""
    if wish.what == "events":
        yield from _events(store, wish, now)
        return
    guard, last = Guard(store, wish), store.last_id("measurements")
    for reactor in store.reactors():
        for span, batch in stretches(store, reactor, wish.before):
            reason, choice = guard.why_kept(span, batch), guard.choice(span, last)
            if not reason and batch and deleting.last_receipt(store, span) >= wish.before:
                reason = "recent_batch"
            count, size = (0, 0) if reason else deleting.size_of(store, choice)
            if count:
                yield Part(span, batch, last, count, size)
            if kept is not None:
                old = replace(span, end=min(span.end or wish.before, wish.before))
                choice = choice._replace(span=old, before=2**62 if reason else wish.before)
                unused, _ = deleting.size_of(store, choice._replace(near_samples=None))
                whole, _ = deleting.size_of(store, choice._replace(near_samples=None, spared=()))
                kept += Counter(
                    {reason: whole}
                    if reason
                    else {"in_use": whole - unused, "sampled": unused - count}
                )


def _events(store: Snapshot, wish: Wish, now: int) -> Iterator[Part]:
    """The feed goes from its beginning, up to the last result that was received early enough."""
    running = [each.started_at for each in store.records(Batch) if each.is_running]
    before = min([wish.before, *(each - CLOCK_TOLERANCE for each in running)])
    found, count, size, after = Part(Span(), None, 0, 0, 0), 0, 0, 0
    newest = store.last_id("events")
    while page := store.events(after, _EVENTS_AT_ONCE):
        for event in page:
            count, size, after = count + 1, size + len(event.message), event.id
            match = _RECEIPT.search(event.message) if event.type == "result" else None
            # One from the future was stamped by a wrong clock, and tells nothing.
            if match and (time := to_micros(parse_time(match[1]))) <= now:
                if time >= before or event.id == newest:
                    yield from [found] if found.count else ()
                    return
                found = replace(found, last=event.id, count=count, size=size)
    yield from [found] if found.count else ()


def preview(store: Snapshot, wish: Wish, now: int) -> dict[str, Any]:
    kept: Counter[str] = Counter()
    parts = list(plan(store, wish, now, kept))
    return {
        **wish._asdict(),
        "before": to_text(wish.before),
        "count": sum(each.count for each in parts),
        "bytes": sum(each.size for each in parts),
        "batches": [each.batch.id for each in parts if each.batch],
        "kept": [{"reason": k, "text": REASONS[k], "count": kept[k]} for k in REASONS if kept[k]],
    }
