"""A reactor's records through time, and which of its measurements must be replayed together."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import zip_longest

from brothwatch.engine.clock import CLOCK_TOLERANCE
from brothwatch.store.examining import Examination
from brothwatch.store.past import Version
from brothwatch.store.records import Batch, Note, Sample, Span

FOREVER = 2**62


class History:
    """`reaches` has, by batch key, the times at which a measurement was ever the batch's."""

    def __init__(self, reactor: str) -> None:
        self.reactor = reactor
        self.versions: list[Version] = []
        self.batches: dict[int, list[Version]] = defaultdict(list)
        self.reaches: dict[int, tuple[int, int]] = {}
        self._read_to = 0

    def read(self, store: Examination) -> None:
        """Take in what the audit trail has gained."""
        new = list(store.versions(self.reactor, self._read_to))
        self._read_to = store.last_id("audit")
        self.versions += new
        changed = [each for each in new if isinstance(each.record, Batch)]
        for each in changed:
            self.batches[each.record.key].append(each)
        for key in {each.record.key for each in changed}:
            own = self.batches[key]
            ends = [self._end(store, *pair) for pair in zip_longest(own, own[1:])]
            self.reaches[key] = min(each.record.started_at for each in own), max(ends)

    def _end(self, store: Examination, version: Version, following: Version | None) -> int:
        batch: Batch = version.record
        if batch.voided or batch.ended_at is not None:
            return batch.ended_at or batch.started_at
        if following is None:
            return FOREVER
        if following.measurement is None:
            return following.at + CLOCK_TOLERANCE + 1
        span = Span(self.reactor, None, batch.started_at)
        return (store.latest_time(span, following.measurement) or batch.started_at) + 1

    def stretches(self) -> Iterator[Span]:
        """All of time, cut so that no batch has ever had a measurement on both sides."""
        start, end = -FOREVER, -FOREVER
        for first, last in sorted(self.reaches.values()):
            if first >= end > -FOREVER:
                yield Span(self.reactor, None, start, first)
                start = first
            end = max(end, last)
        yield Span(self.reactor, None, start, FOREVER)

    def around(self, span: Span) -> Span:
        """A span, with the whole of each batch that ever held one of its times."""
        start, end = span.start or -FOREVER, span.end or FOREVER
        own = [each for each in self.reaches.values() if each[0] < end and each[1] > start]
        starts, ends = zip((start, end), *own, strict=True)
        return Span(self.reactor, None, min(starts), max(ends))

    def bearing_on(self, span: Span) -> list[Version]:
        """All but the notes and samples of other times."""
        keys = {k for k, (start, _) in self.reaches.items() if span.holds(start)}
        near = {
            each.subject
            for each in self.versions
            if not isinstance(each.record, Note | Sample)
            or span.holds(each.record.time)
            or getattr(each.record, "batch", None) in keys
        }
        return [each for each in self.versions if each.subject in near]
