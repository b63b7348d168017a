"""Every change that the service makes to the database."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from time import perf_counter
from typing import Any

from sqlalchemy import Connection, Executable, Table, bindparam, text

from brothwatch.store import blocks, schema, trail
from brothwatch.store.bookkeeping import Deletion, Rescoring, Way
from brothwatch.store.inserting import insert
from brothwatch.store.lists import key_of
from brothwatch.store.reading import REVISED, REVISED_FROM, TABLES, Snapshot
from brothwatch.store.records import (
    Alarm,
    AlarmEntry,
    AlarmSetting,
    Batch,
    Change,
    Deployment,
    Event,
    Gap,
    Header,
    Limit,
    LoopTest,
    Note,
    Output,
    Principal,
    Revision,
    Sample,
    StoredInstrument,
    StoredModel,
    StoredTag,
    Token,
    Values,
)

Accountable = (
    Alarm
    | AlarmSetting
    | Batch
    | Deletion
    | Deployment
    | Limit
    | LoopTest
    | Note
    | Sample
    | StoredInstrument
    | Principal
    | StoredModel
    | Token
)

_IN_ORDER = schema.metadata.sorted_tables
_SET_REVISION = schema.measurements.update().where(schema.measurements.c.id == bindparam("target"))
_REMOVE_STATE = text("DELETE FROM states WHERE scope = :scope AND name = :name")
_RISES_KEPT = 64


class Transaction(Snapshot):
    """Writes that commit together.

    New rows wait in memory and go out as one statement per table, before the next read or the
    commit.
    """

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        # For changes that state none of their own.
        self.reason: str | None = None
        # How long its reads have taken.
        self.waited_s = 0.0
        self._waiting: dict[Table, list[Sequence[Any]]] = defaultdict(list)
        self._revised: list[Header] = []

    def _rows(self, statement: Executable) -> Sequence[Any]:
        began, before = perf_counter(), self.waited_s
        self.flush()
        rows = super()._rows(statement)
        self.waited_s = before + perf_counter() - began
        return rows

    def flush(self) -> None:
        if not self._waiting:
            return
        for table in _IN_ORDER:
            if rows := self._waiting.pop(table, None):
                insert(self._connection, table, rows)
        if self._revised:
            revised, self._revised = self._revised, []
            numbers = [{"target": each.id, "revision": each.revision} for each in revised]
            self._connection.execute(_SET_REVISION, numbers)
            self.outdate(revised)

    def outdate(self, headers: Sequence[Header]) -> None:
        """Tell what is derived from results that these have changed, or have been deleted."""
        before, rises = self.revision_counts(), self.states(REVISED_FROM)
        for reactor, more in Counter(each.reactor for each in headers).items():
            count = before.get(reactor, 0)
            lowest = min(each.id for each in headers if each.reactor == reactor)
            recent = [*rises.get(reactor, ()), (count, lowest)][-_RISES_KEPT:]
            self.save_states({(REVISED, reactor): count + more, (REVISED_FROM, reactor): recent})
        for instrument in {each.instrument for each in headers}:
            ids = [each.id for each in headers if each.instrument == instrument]
            blocks.outdate(self._connection, instrument, ids)

    def replace_blocks(
        self, old: Sequence[blocks.Block], new: Sequence[tuple[blocks.Block, bytes]]
    ) -> None:
        blocks.replace(self._connection, old, new)

    def change(
        self, record: Accountable, *, action: str, who: str, at: int, reason: str | None = None
    ) -> None:
        """Save a record, and note who changed it, when, why, from what and to what."""
        table, row = TABLES[type(record)], asdict(record)
        key = key_of(table)
        shown = [name for name in row if name not in trail.UNRECORDED]
        before = self._rows(table.select().where(key == row[key.name]))
        old = {name: before[0]._mapping[name] for name in shown} if before else None
        new = {name: row[name] for name in shown}
        self._save(table, row)
        subject = f"{table.name}/{row[key.name]}"
        self._record(who, at, action, [(subject, old, new, reason)])

    def add_samples(
        self, samples: Iterable[tuple[Sample, str | None]], *, who: str, at: int
    ) -> None:
        """As `change` for new samples, each with its reason, but with no statement for each."""
        changes = []
        for sample, reason in samples:
            self._add(schema.samples, vars(sample))
            changes.append((f"{schema.samples.name}/{sample.id}", None, vars(sample), reason))
        if changes:
            self._record(who, at, "add", changes)

    def note(
        self, change: tuple[str, Any, Any, str | None], *, action: str, who: str, at: int
    ) -> None:
        """Add to the audit trail what changes no record: a subject, old, new and the reason."""
        self._record(who, at, action, [change])

    def _record(
        self, who: str, at: int, action: str, changes: Iterable[tuple[str, Any, Any, str | None]]
    ) -> None:
        """Add to the audit trail, for each subject, its old and new row and the reason."""
        last, seal = self.trail_head() or (0, "")
        last, measurement = max(last, self.last_id("audit")), self.last_id("measurements")
        for subject, old, new, reason in changes:
            entry = Change(last + 1, at, who, action, subject, old, new, reason or self.reason)
            last, seal = entry.id, trail.seal(seal, entry)
            self._add(schema.audit, vars(entry) | {"seal": seal})
            self._waiting[schema.change_places].append((last, measurement))
        self.save_states({trail.HEAD: [last, seal]})

    def save_alarm(self, alarm: Alarm) -> None:
        """Save what the service itself did to an alarm. An operator's action is a `change`."""
        self._add(schema.alarms, vars(alarm))

    def renew(self, session: Token) -> None:
        """Keep a session alive until its `expires_at`. Use is not a change that anyone makes."""
        self.flush()
        update = schema.tokens.update().filter_by(id=session.id)
        self._connection.execute(update.values(expires_at=session.expires_at))

    def _save(self, table: Table, row: Mapping[str, Any]) -> None:
        self.flush()
        key = key_of(table)
        update = table.update().where(key == row[key.name]).values(row)
        if not self._connection.execute(update).rowcount:
            self._add(table, row)

    def add(self, record: AlarmEntry | Gap | StoredTag) -> None:
        self._add(TABLES[type(record)], vars(record))

    def _add(self, table: Table, row: Mapping[str, Any]) -> None:
        self._waiting[table].append([row[column.name] for column in table.columns])

    def add_model_file(self, model: str, content: bytes) -> None:
        self._waiting[schema.model_files].append((model, content))

    def add_axis(self, digest: str, body: Mapping[str, Any]) -> None:
        if self.axis(digest) is None:
            self._waiting[schema.axes].append((digest, body))

    def add_measurement(self, header: Header, values: Values) -> None:
        dtype = f"<f{values.values.itemsize}"
        dark = None if values.dark is None else values.dark.astype("<f8").tobytes()
        content = values.values.astype(dtype, copy=False).tobytes()
        self._waiting[schema.measurements].append(header)
        self._waiting[schema.measurement_values].append((header.id, dtype, dark, content))

    def add_revision(self, revision: Revision, outputs: Iterable[Output]) -> None:
        self._waiting[schema.revisions].append(revision)
        self._waiting[schema.outputs].extend(outputs)

    def advance_revision(self, header: Header) -> None:
        """Make the revision that this header names the one that reads give."""
        self._revised.append(header)

    def note_rescorings(
        self, way: Way, headers: Sequence[tuple[Header, bool]], **details: Any
    ) -> None:
        """Keep the order of scorings: each header as it was left, and whether that is new."""
        self._note_order(
            [(h.reactor, h.time, h.id, h.revision, new, way) for h, new in headers], details
        )

    def note_anew(self, batch: Batch) -> None:
        """Keep, among the rescorings, where a batch's models started over."""
        self._note_order(
            [(batch.reactor, batch.started_at, None, 0, True, "anew")], {"batch": batch.key}
        )

    def _note_order(self, rows: Sequence[Sequence[Any]], details: dict[str, Any]) -> None:
        change, measurement, last = self.place()
        self._waiting[schema.rescorings] += (
            Rescoring._make((number, *row, change, measurement, details or None))
            for number, row in enumerate(rows, last + 1)
        )

    def add_event(self, event: Event) -> None:
        self._waiting[schema.events].append(event)

    def rename_batch_of_alarms(self, old: str, new: str) -> None:
        self.flush()
        self._connection.execute(schema.alarms.update().filter_by(batch=old).values(batch=new))

    def save_states(self, states: Mapping[tuple[str, str], Any]) -> None:
        """Set states by scope and name. None removes one."""
        insert(
            self._connection, schema.states, [(*k, b) for k, b in states.items() if b is not None]
        )
        if removed := [{"scope": s, "name": n} for (s, n), body in states.items() if body is None]:
            self._connection.execute(_REMOVE_STATE, removed)

    def remove_states(self, scope: str) -> None:
        self._connection.execute(schema.states.delete().filter_by(scope=scope))
