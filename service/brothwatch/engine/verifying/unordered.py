"""The steps of releases that kept no record of their order, put in order by the service's clock."""

import heapq
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from brothwatch.engine.applied import REBUILDING
from brothwatch.engine.kinds import KINDS
from brothwatch.engine.slow.backlog import first_reason, is_pending
from brothwatch.engine.verifying.steps import Step
from brothwatch.store.bookkeeping import Place
from brothwatch.store.examining import Examination
from brothwatch.store.past import Past, Version
from brothwatch.store.records import Batch, Header, Revision, Span

_FORECASTS = KINDS["forecast"].part


class Unordered:
    """`unsure` gains the keys of the batches in which the clock may not tell the true order."""

    def __init__(self, store: Examination, past: Past, versions: Sequence[Version]) -> None:
        self._arrived = 0
        self.unsure: set[int] = set()
        self._store, self._past = store, past
        self._versions = [each for each in versions if each.measurement is None]
        self._times = list(accumulate((each.at for each in self._versions), max))
        self._met = 0
        self._batches: dict[int, Batch] = {}
        # By batch key, the time and id that its rebuild has reached.
        self._rebuilds: dict[int, tuple[int, int] | None] = {}

    def steps(self, span: Span) -> Iterator[Step]:
        if not self._versions:
            return
        found = (self._store.unordered_in(span, on_arrival) for on_arrival in (True, False))
        for header, revision in heapq.merge(*found, key=lambda e: (e[1].scored_at, e[0].id)):
            header = header._replace(revision=revision.revision)
            way, count = self._way(header), self._changes_before(header, revision)
            yield from self._meet(count)
            self._arrived = max(self._arrived, header.id)
            place, batch = self._place(count), self._batch_at(count, header.time)
            waited = batch and batch.key in self._rebuilds and self._waited(header)
            if batch and (way == "landing" or waited):
                self.unsure.add(batch.key)
            if batch and batch.key in self._rebuilds and not waited:
                yield from self._unrevised(batch, place, header, way == "rebuild")
            past = self._store.outputs([header])[header.id] if header.imported else ()
            late = [each.deployment for each in past if way == "landing"]
            yield Step(place, way, header, True, {"late": late, "unordered": True})
        yield from self._meet(len(self._versions))
        for key in list(self._rebuilds):
            yield from self._unrevised(self._batches[key], self._place(self._met), None, False)

    def _place(self, count: int) -> Place:
        return Place(self._versions[count - 1].change if count else 0, self._arrived, 0)

    def _batch_at(self, count: int, time: int) -> Batch | None:
        batches = self._past.standing(Batch, self._place(count).change)
        return next((each for each in batches if each.holds(time) and not each.voided), None)

    def _changes_before(self, header: Header, revision: Revision) -> int:
        """Where the clock stood still, the batch that the revision names decides."""
        most = bisect_right(self._times, revision.scored_at)
        for count in range(most, bisect_left(self._times, revision.scored_at) - 1, -1):
            batch = self._batch_at(count, header.time)
            if (batch and batch.id) == revision.batch:
                return count
        return most

    def _meet(self, count: int) -> Iterator[Step]:
        """Begin the rebuilds that these changes began."""
        for number, version in enumerate(self._versions[self._met : count], self._met + 1):
            if isinstance(new := version.record, Batch):
                old, self._batches[new.key] = self._batches.get(new.key), new
                if old is None or version.action == "rescore" or _is_rebuilt(old, new):
                    self._rebuilds[new.key] = None
                    yield Step(self._place(number), "anew", None, False, {"batch": new.key})
                if old and version.action not in ("end", "describe"):
                    self.unsure.add(new.key)
        self._met = max(self._met, count)

    def _unrevised(
        self, batch: Batch, place: Place, header: Header | None, in_rebuild: bool
    ) -> Iterator[Step]:
        """The measurements that a rebuild has passed before this step, and left as they were."""
        after = self._rebuilds.pop(batch.key)
        span = Span(batch.reactor, None, batch.started_at, batch.ended_at)
        end = (header.time, header.id) if header and in_rebuild else None
        if end:
            self._rebuilds[batch.key] = end
        while page := self._store.headers(span, after, 100):
            for each in page:
                after = (each.time, each.id)
                if end and after >= end:
                    return
                if each.id <= place.measurement and not (header and each.id == header.id):
                    yield Step(place, "rebuild", each, False, {})

    def _waited(self, header: Header) -> bool:
        outputs = self._store.outputs([header])[header.id]
        return any(first_reason(each.body) == REBUILDING for each in outputs)

    def _way(self, header: Header) -> str:
        if header.revision == 1:
            return "rebuild" if header.imported else "arrival"
        before, after = (
            {each.deployment: each.body for each in self._store.outputs([own])[header.id]}
            for own in (header._replace(revision=header.revision - 1), header)
        )
        changed = [number for number in before | after if before.get(number) != after.get(number)]
        landed = all(
            number in after and (is_pending(before.get(number)) or _FORECASTS in after[number])
            for number in changed
        )
        return "landing" if landed else "rebuild"


def _is_rebuilt(old: Batch, new: Batch) -> bool:
    longer = old.ended_at is not None and (new.ended_at is None or new.ended_at > old.ended_at)
    return longer or (old.product, old.started_at, old.voided) != (
        new.product,
        new.started_at,
        new.voided,
    )
