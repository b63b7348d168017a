"""The tables. A change here needs a revision in `brothwatch_migrations`; a test compares them.

The single writer numbers rows itself, so no key is auto-incremented and a group of measurements is
one statement per table.
"""

from typing import Any

import orjson
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    false,
    text,
)

metadata = MetaData()

# In SQLite only a key declared INTEGER is the row's own id, and that one holds 64 bits.
_KEY = BigInteger().with_variant(Integer(), "sqlite")


class Json(TypeDecorator[Any]):
    """JSON as text, so that both databases return what they were given.

    Free text from outside is kept this way too: PostgreSQL refuses a null character in plain text.
    """

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else orjson.dumps(value).decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else orjson.loads(value)


def _key(name: str = "id", *references: ForeignKey) -> Column[int]:
    return Column(name, _KEY, *references, primary_key=True, autoincrement=False)


def _required(name: str, kind: Any, *references: ForeignKey) -> Column[Any]:
    return Column(name, kind, *references, nullable=False)


principals = Table(
    "principals",
    metadata,
    Column("name", Text, primary_key=True),
    _required("role", Text),
    _required("secret_hash", Text),
    Column("disabled", Boolean, nullable=False, server_default=false()),
)

tokens = Table(
    "tokens",
    metadata,
    _key(),
    _required("principal", Text, ForeignKey("principals.name")),
    _required("kind", Text),
    _required("secret_hash", Text),
    _required("created_at", BigInteger),
    Column("expires_at", BigInteger),
    Column("label", Text),
    Column("instrument", Text),
    Column("parent", BigInteger),
    _required("revoked", Boolean),
    Index("tokens_by_revocation", "revoked", "id"),
)

audit = Table(
    "audit",
    metadata,
    _key(),
    _required("at", BigInteger),
    _required("who", Text),
    _required("action", Text),
    _required("subject", Text),
    Column("old", Json),
    _required("new", Json),
    Column("reason", Json),
    Column("seal", Text, nullable=False, server_default=""),
    Index("audit_by_subject", "subject", "id"),
    Index("audit_by_who", "who", "id"),
    Index("audit_by_time", "at", "id"),
)

axes = Table("axes", metadata, Column("id", Text, primary_key=True), _required("body", Json))

models = Table(
    "models",
    metadata,
    Column("id", Text, primary_key=True),
    _required("kind", Text),
    _required("uploaded_at", BigInteger),
    _required("summary", Json),
    Column("approved_by", Text),
)

model_files = Table(
    "model_files",
    metadata,
    Column("model", Text, ForeignKey("models.id"), primary_key=True),
    _required("content", LargeBinary),
)

deployments = Table(
    "deployments",
    metadata,
    _key(),
    _required("model", Text, ForeignKey("models.id")),
    _required("kind", Text),
    _required("reactor", Text),
    Column("instrument", Text),
    _required("mode", Text),
    Column("product", Text),
    _required("names", Json),
    _required("settings", Json),
    Column("replaces", BigInteger),
    _required("started_at", BigInteger),
    Column("ended_at", BigInteger),
    _required("after_measurement", BigInteger),
    Column("last_measurement", BigInteger),
)

batches = Table(
    "batches",
    metadata,
    _key("key"),
    Column("id", Text, nullable=False, unique=True),
    _required("reactor", Text),
    _required("started_at", BigInteger),
    Column("ended_at", BigInteger),
    Column("product", Text),
    Column("good", Boolean),
    _required("conditions", Json),
    _required("outcome", Json),
    _required("voided", Boolean),
    _required("scored_as_of", BigInteger),
    Index("batches_by_reactor", "reactor", "started_at"),
)

notes = Table(
    "notes",
    metadata,
    _key(),
    _required("reactor", Text),
    Column("batch", BigInteger, ForeignKey("batches.key")),
    _required("time", BigInteger),
    _required("kind", Text),
    _required("planned", Boolean),
    Column("text", Json),
    Column("amount", Double),
    Column("unit", Json),
    _required("composition", Json),
    Column("temperature", Double),
    Column("instrument", Text),
    Column("removed_at", BigInteger),
    Column("ended_at", BigInteger),
    Index("notes_by_batch", "batch"),
    Index("notes_by_reactor", "reactor", "time"),
)

samples = Table(
    "samples",
    metadata,
    _key(),
    _required("reactor", Text),
    _required("time", BigInteger),
    _required("values", Json),
    _required("units", Json),
    _required("bounds", Json),
    _required("withdrawn", Boolean),
    Index("samples_by_reactor", "reactor", "time"),
)

instruments = Table(
    "instruments",
    metadata,
    Column("id", Text, primary_key=True),
    Column("reactor", Text),
    Column("definition", Json),
    Column("out_of_service", Json),
)

measurements = Table(
    "measurements",
    metadata,
    _key(),
    _required("instrument", Text),
    _required("reactor", Text),
    _required("time", BigInteger),
    _required("received_at", BigInteger),
    Column("instrument_time", BigInteger),
    _required("axis", Text, ForeignKey("axes.id")),
    Column("counter", BigInteger),
    _required("late", Boolean),
    _required("imported", Boolean),
    _required("quality", Text),
    Column("details", Json),
    _required("revision", Integer),
    Index("measurements_by_instrument", "instrument", "time", unique=True),
    Index("measurements_by_reactor", "reactor", "time", "id"),
    Index(
        "measurements_by_instrument_time",
        "instrument",
        "instrument_time",
        sqlite_where=text("instrument_time IS NOT NULL"),
        postgresql_where=text("instrument_time IS NOT NULL"),
    ),
)

# Apart from `measurements`, so that a scan over results reads no spectra.
measurement_values = Table(
    "measurement_values",
    metadata,
    _key("measurement", ForeignKey("measurements.id")),
    _required("dtype", Text),
    Column("dark", LargeBinary),
    _required("content", LargeBinary),
)

revisions = Table(
    "revisions",
    metadata,
    _key("measurement", ForeignKey("measurements.id")),
    _key("revision"),
    Column("batch", Text),
    _required("scored_at", BigInteger),
    _required("software", Text),
)

outputs = Table(
    "outputs",
    metadata,
    _key("measurement"),
    _key("revision"),
    _key("deployment", ForeignKey("deployments.id")),
    _required("served", Boolean),
    _required("body", Json),
    ForeignKeyConstraint(
        ["measurement", "revision"], ["revisions.measurement", "revisions.revision"]
    ),
)

OUTDATED = text("size = 0")

# Derived from the tables above: see `blocks.py`.
trend_blocks = Table(
    "trend_blocks",
    metadata,
    _key("first_measurement"),
    _required("last_measurement", BigInteger),
    *(_required(name, Text) for name in ("reactor", "instrument")),
    *(_required(name, BigInteger) for name in ("earliest", "latest", "results", "size")),
    _required("content", LargeBinary),
    Index("trend_blocks_by_last", "last_measurement"),
    Index("trend_blocks_by_reactor", "reactor", "latest"),
    Index("trend_blocks_by_instrument", "instrument", "last_measurement"),
    Index(
        "trend_blocks_outdated",
        "first_measurement",
        sqlite_where=OUTDATED,
        postgresql_where=OUTDATED,
    ),
)

# With `rescorings`, the order of commits: the last measurement before an entry of the audit trail.
change_places = Table(
    "change_places", metadata, _key("change"), _required("measurement", BigInteger)
)

rescorings = Table(
    "rescorings",
    metadata,
    _key(),
    _required("reactor", Text),
    _required("time", BigInteger),
    Column("measurement", BigInteger),
    _required("revision", Integer),
    _required("revised", Boolean),
    _required("way", Text),
    *(_required(name, BigInteger) for name in ("last_change", "last_measurement")),
    Column("details", Json),
    Index("rescorings_by_measurement", "measurement"),
    Index("rescorings_by_reactor", "reactor", "time"),
)

deletions = Table(
    "deletions",
    metadata,
    _key(),
    _required("at", BigInteger),
    _required("what", Text),
    _required("before", BigInteger),
    *(Column(name, Text) for name in ("reactor", "batch")),
    *(Column(name, BigInteger) for name in ("started_at", "ended_at")),
    *(_required(name, BigInteger) for name in ("last", "count")),
)

gaps = Table(
    "gaps",
    metadata,
    _key(),
    _required("instrument", Text),
    Column("started_at", BigInteger),
    _required("ended_at", BigInteger),
    Column("missed", BigInteger),
    _required("reason", Json),
    Index("gaps_by_instrument", "instrument", "id"),
)

limits = Table(
    "limits",
    metadata,
    _key(),
    _required("reactor", Text),
    _required("part", Text),
    _required("name", Text),
    Column("instrument", Text),
    Column("unit", Text),
    Column("high", Double),
    Column("low", Double),
    _required("deadband", Double),
    _required("on_delay_s", Double),
    _required("off_delay_s", Double),
    _required("priority", Text),
    Column("response", Json),
    Column("product", Text),
    _required("between_batches", Boolean),
    Column("removed_at", BigInteger),
)

alarms = Table(
    "alarms",
    metadata,
    _key(),
    _required("scope", Text),
    _required("source", Text),
    _required("kind", Text),
    _required("priority", Text),
    _required("reactor", Text),
    Column("instrument", Text),
    Column("batch", Text),
    Column("name", Text),
    _required("time", BigInteger),
    Column("result", BigInteger),
    _required("message", Json),
    Column("value", Double),
    Column("limit", Double),
    Column("unit", Json),
    _required("uncertain", Boolean),
    _required("contributions", Json),
    Column("response", Json),
    _required("state", Text),
    _required("active", Boolean),
    Column("returned_at", BigInteger),
    Column("acknowledged_at", BigInteger),
    Column("acknowledged_by", Text),
    Column("shelved_until", BigInteger),
    *(Index(f"alarms_by_{name}", name, "id") for name in ("state", "reactor", "batch", "kind")),
)

alarm_settings = Table(
    "alarm_settings",
    metadata,
    _key(),
    _required("kind", Text),
    Column("product", Text),
    Column("priority", Text),
    Column("response", Json),
)

alarm_history = Table(
    "alarm_history",
    metadata,
    _key(),
    _required("alarm", BigInteger, ForeignKey("alarms.id")),
    _required("at", BigInteger),
    _required("action", Text),
    _required("state", Text),
    Column("who", Text),
    Column("comment", Json),
    Index("alarm_history_by_alarm", "alarm", "id"),
)

tags = Table(
    "tags",
    metadata,
    Column("name", Text, primary_key=True),
    _required("path", Json),
    _required("kind", Text),
    Column("unit", Json),
    _required("description", Json),
    _required("recorded", Boolean),
    Column("address", Integer),
    Index("tags_by_address", "address", unique=True),
)

loop_tests = Table(
    "loop_tests",
    metadata,
    _key(),
    _required("tag", Text, ForeignKey("tags.name")),
    _required("reactor", Text),
    Column("value", Json),
    _required("quality", Text),
    _required("who", Text),
    _required("reason", Json),
    _required("started_at", BigInteger),
    _required("expires_at", BigInteger),
    Column("ended_at", BigInteger),
    _required("open", Boolean),
)

events = Table(
    "events",
    metadata,
    _key(),
    Column("reactor", Text),
    _required("message", Text),
)

# What the engine would otherwise hold only in memory, committed with the change that moved it.
states = Table(
    "states",
    metadata,
    Column("scope", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    _required("body", Json),
)
