"""The database as it stood at an earlier place in the order of commits."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Any, NamedTuple, cast

import orjson
from sqlalchemy import Executable, Select, func, select

from brothwatch.store import schema
from brothwatch.store.bookkeeping import Place
from brothwatch.store.reading import TABLES, Record, Snapshot, Timed
from brothwatch.store.records import Batch, Deployment, Header, Note, Sample, Span, StoredInstrument

# The records that scoring reads. Their earlier versions are in the audit trail.
READ_BY_SCORING = (Batch, Deployment, Note, Sample, StoredInstrument)

_m = schema.measurements.c
_r = schema.rescorings.c
_change = attrgetter("change")


class Version(NamedTuple):
    """A record as an entry of the audit trail left it.

    `measurement` was then the last one stored. Releases before 0.3.0 did not note that.
    """

    change: int
    at: int
    action: str
    subject: str
    record: Any
    measurement: int | None


class Past(Snapshot):
    """Reads that see what had been committed at `place`, and no measurement from `end` on.

    `versions` are in the trail's order. Of states, it has only those that are saved in it.
    """

    def __init__(self, store: Snapshot, versions: Iterable[Version], end: int | None) -> None:
        super().__init__(store._connection)
        self.at, self._end = Place(0, 0, 0), end
        self._states: dict[str, dict[str, Any]] = defaultdict(dict)
        self._versions: dict[type, dict[str, list[Version]]] = {k: {} for k in READ_BY_SCORING}
        for each in versions:
            self._versions[type(each.record)].setdefault(each.subject, []).append(each)

    def place(self) -> Place:
        return self.at

    def standing(self, kind: type[Record], change: int) -> Iterator[Record]:
        """The records of a kind after an entry of the audit trail, oldest first."""
        for versions in self._versions[kind].values():
            if count := bisect_right(versions, change, key=_change):
                yield versions[count - 1].record

    def records(self, kind: type[Record], /, **equal: Any) -> list[Record]:
        """Alarms, limits and the like have no part in an output, and there are none."""
        if kind not in self._versions:
            return []
        wanted = {
            name: each if type(each) is list else [each]
            for name, each in equal.items()
            if each is not None and name in TABLES[kind].c
        }
        return [
            record
            for record in self.standing(kind, self.at.change)
            if all(getattr(record, name) in each for name, each in wanted.items())
        ]

    def timed(self, kind: type[Timed], span: Span) -> list[Timed]:
        found = (each for each in self.records(kind, reactor=span.reactor) if span.holds(each.time))
        return sorted(found, key=attrgetter("time"))

    def batches_overlapping(self, reactor: str | list[str], start: int, end: int) -> list[Batch]:
        found = [
            each
            for each in self.records(Batch, reactor=reactor, voided=False)
            if each.started_at <= end and (each.ended_at is None or each.ended_at > start)
        ]
        return sorted(found, key=attrgetter("started_at"))

    def states(self, scope: str) -> dict[str, Any]:
        return {name: orjson.loads(text) for name, text in self._states[scope].items()}

    def save_states(self, states: dict[tuple[str, str], Any]) -> None:
        for (scope, name), body in states.items():
            self._states[scope].pop(name, None)
            if body is not None:
                self._states[scope][name] = orjson.dumps(body)

    def remove_states(self, scope: str) -> None:
        self._states.pop(scope, None)

    def _headers(self, query: Executable) -> list[Header]:
        # Within an expression, the id keeps the planner off the key.
        then = cast(Select[Any], query).where(_m.id + 0 <= self.at.measurement)
        headers = super()._headers(then if self._end is None else then.where(_m.time < self._end))
        revised = [each.id for each in headers if each.revision > (not each.imported)]
        if not revised:
            return headers
        later = select(_r.measurement, func.min(_r.revision) - 1).group_by(_r.measurement)
        later = later.where(_r.measurement.in_(revised), _r.revised, _r.id + 0 > self.at.rescoring)
        stood = dict(self._rows(later))
        return [h._replace(revision=stood[h.id]) if h.id in stood else h for h in headers]
