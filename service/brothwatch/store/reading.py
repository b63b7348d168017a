"""A snapshot of the database, and the questions about its records, states and events."""

from collections.abc import Collection
from dataclasses import fields
from itertools import starmap
from typing import Any, TypeVar

from sqlalchemy import (
    Table,
    func,
    select,
)

from brothwatch.store import lists, schema, trail
from brothwatch.store.bookkeeping import Deletion, Place
from brothwatch.store.lists import key_of
from brothwatch.store.measured import Measured, within
from brothwatch.store.records import (
    Alarm,
    AlarmEntry,
    AlarmSetting,
    Batch,
    Change,
    Deployment,
    Event,
    Gap,
    Limit,
    LoopTest,
    Note,
    Principal,
    Sample,
    Span,
    StoredInstrument,
    StoredModel,
    StoredTag,
    Token,
)

Record = TypeVar("Record")
Timed = TypeVar("Timed", Note, Sample)

TABLES: dict[type, Table] = {
    Alarm: schema.alarms,
    AlarmEntry: schema.alarm_history,
    AlarmSetting: schema.alarm_settings,
    Batch: schema.batches,
    Note: schema.notes,
    Sample: schema.samples,
    StoredInstrument: schema.instruments,
    Limit: schema.limits,
    Change: schema.audit,
    Deployment: schema.deployments,
    Deletion: schema.deletions,
    Gap: schema.gaps,
    Principal: schema.principals,
    StoredModel: schema.models,
    Token: schema.tokens,
    StoredTag: schema.tags,
    LoopTest: schema.loop_tests,
}
_FIELDS = {kind: [table.c[each.name] for each in fields(kind)] for kind, table in TABLES.items()}
_HIGHEST = {name: select(func.max(key_of(table))) for name, table in schema.metadata.tables.items()}

# The scope of the states that count each reactor's revised results.
REVISED = "revised"
# The scope of each reactor's latest rises of that count: from where, and the lowest id revised.
REVISED_FROM = "revised from"
# The state with the id of the last event that retention has deleted.
PRUNED = ("retention", "events")


class Snapshot(Measured):
    """Reads within one transaction."""

    def last_id(self, table: str) -> int:
        """The highest key of a table; 0 while it is empty."""
        return self._scalar(_HIGHEST[table]) or 0

    def place(self) -> Place:
        return Place(*map(self.last_id, ("audit", "measurements", "rescorings")))

    def records(
        self,
        kind: type[Record],
        /,
        *,
        after: int | str | None = None,
        limit: int | None = None,
        newest_first: bool = False,
        **equal: Any,
    ) -> list[Record]:
        """Records in the order of their key, with the given column values.

        None matches anything, and a list any of its items.
        """
        table = TABLES[kind]
        query = lists.page(table, after, limit, newest_first).where(*lists.matching(table, equal))
        query = query.with_only_columns(*_FIELDS[kind])
        return list(starmap(kind, self._rows(query)))

    def record(self, kind: type[Record], /, **equal: Any) -> Record | None:
        return next(iter(self.records(kind, limit=1, **equal)), None)

    def model_file(self, model: str) -> bytes | None:
        files = schema.model_files.c
        content: bytes | None = self._scalar(select(files.content).where(files.model == model))
        return content

    def states(self, scope: str) -> dict[str, Any]:
        query = select(schema.states.c.name, schema.states.c.body).filter_by(scope=scope)
        return dict(self._rows(query))

    def states_of(self, scopes: Collection[str]) -> dict[str, dict[str, Any]]:
        found: dict[str, dict[str, Any]] = {scope: {} for scope in scopes}
        query = select(schema.states).where(schema.states.c.scope.in_(scopes))
        for scope, name, body in self._rows(query):
            found[scope][name] = body
        return found

    def revision_counts(self) -> dict[str, int]:
        """By reactor, a count that rises whenever one of its results gets a new revision."""
        return self.states(REVISED)

    def lowest_revised(self, reactor: str, count: int) -> int:
        """No result below this id was revised since the reactor's count stood there."""
        rises = self.states(REVISED_FROM).get(reactor, [])
        known = any(before == count for before, _ in rises)
        return min(lowest for before, lowest in rises if before >= count) if known else 0

    def last_tag_address(self) -> int | None:
        address: int | None = self._scalar(select(func.max(schema.tags.c.address)))
        return address

    def changes(
        self,
        after: int | None,
        limit: int,
        newest_first: bool,
        who: str | None,
        subject: str | None,
        start: int | None,
        end: int | None,
    ) -> list[Change]:
        """A page of the audit trail. A `subject` with no key stands for its whole table."""
        query = lists.page(schema.audit, after, limit, newest_first)
        query = query.where(*lists.of_changes(who, subject, start, end, after is None))
        return [Change(*row) for row in self._rows(query)]

    def trail_head(self) -> Any:
        scope, name = trail.HEAD
        return self.states(scope).get(name)

    def verify_trail(self, known_seal: str | None = None) -> dict[str, Any]:
        inspection = trail.Inspection(self._connection)
        faults = list(inspection.faults(self.trail_head(), known_seal))
        found = {"entries": inspection.count, "seal": inspection.last, "faults": faults[:100]}
        return {"intact": not faults, **found}

    def open_alarms(self) -> list[Alarm]:
        states = ["unacknowledged", "acknowledged", "shelved", "suppressed", "out_of_service"]
        return self.records(Alarm, state=states)

    def timed(self, kind: type[Timed], span: Span) -> list[Timed]:
        """A reactor's notes or samples within a span, in time order."""
        table = TABLES[kind]
        query = select(table).where(*within(span, table)).order_by(table.c.time)
        return [kind(**row._asdict()) for row in self._rows(query)]

    def batches_overlapping(self, reactor: str | list[str], start: int, end: int) -> list[Batch]:
        """The reactors' batches that hold any time from `start` to `end`, both included."""
        b = schema.batches.c
        query = select(schema.batches).where(
            ~b.voided,
            b.reactor.in_([reactor] if isinstance(reactor, str) else reactor),
            b.started_at <= end,
            b.ended_at.is_(None) | (b.ended_at > start),
        )
        return [Batch(**row._asdict()) for row in self._rows(query.order_by(b.started_at))]

    def batch_at(self, reactor: str, time: int) -> Batch | None:
        return next(iter(self.batches_overlapping(reactor, time, time)), None)

    def batches_at(self, reactors: list[str], time: int) -> dict[str, Batch]:
        return {batch.reactor: batch for batch in self.batches_overlapping(reactors, time, time)}

    def last_pruned(self) -> int:
        """The id of the last event that retention has deleted, or 0."""
        return int(self.states(PRUNED[0]).get(PRUNED[1], 0))

    def events(self, after: int, limit: int) -> list[Event]:
        e = schema.events.c
        query = select(schema.events).where(e.id > after).order_by(e.id).limit(limit)
        return [Event._make(row) for row in self._rows(query)]
