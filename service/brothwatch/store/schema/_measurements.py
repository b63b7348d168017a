"""Measurements, what was made of them, and what was deleted."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    text,
)

from brothwatch.store.schema._columns import Json, key, metadata, required

axes = Table("axes", metadata, Column("id", Text, primary_key=True), required("body", Json))

measurements = Table(
    "measurements",
    metadata,
    key(),
    required("instrument", Text),
    required("reactor", Text),
    required("time", BigInteger),
    required("received_at", BigInteger),
    Column("instrument_time", BigInteger),
    required("axis", Text, ForeignKey("axes.id")),
    Column("counter", BigInteger),
    required("late", Boolean),
    required("imported", Boolean),
    required("quality", Text),
    Column("details", Json),
    required("revision", Integer),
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
    key("measurement", ForeignKey("measurements.id")),
    required("dtype", Text),
    Column("dark", LargeBinary),
    required("content", LargeBinary),
)

revisions = Table(
    "revisions",
    metadata,
    key("measurement", ForeignKey("measurements.id")),
    key("revision"),
    Column("batch", Text),
    required("scored_at", BigInteger),
    required("software", Text),
)

outputs = Table(
    "outputs",
    metadata,
    key("measurement"),
    key("revision"),
    key("deployment", ForeignKey("deployments.id")),
    required("served", Boolean),
    required("body", Json),
    ForeignKeyConstraint(
        ["measurement", "revision"], ["revisions.measurement", "revisions.revision"]
    ),
)

OUTDATED = text("size = 0")

# Derived from the tables above: see `blocks.py`.
trend_blocks = Table(
    "trend_blocks",
    metadata,
    key("first_measurement"),
    required("last_measurement", BigInteger),
    *(required(name, Text) for name in ("reactor", "instrument")),
    *(required(name, BigInteger) for name in ("earliest", "latest", "results", "size")),
    required("content", LargeBinary),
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

rescorings = Table(
    "rescorings",
    metadata,
    key(),
    required("reactor", Text),
    required("time", BigInteger),
    Column("measurement", BigInteger),
    required("revision", Integer),
    required("revised", Boolean),
    required("way", Text),
    *(required(name, BigInteger) for name in ("last_change", "last_measurement")),
    Column("details", Json),
    Index("rescorings_by_measurement", "measurement"),
    Index("rescorings_by_reactor", "reactor", "time"),
)

deletions = Table(
    "deletions",
    metadata,
    key(),
    required("at", BigInteger),
    required("what", Text),
    required("before", BigInteger),
    *(Column(name, Text) for name in ("reactor", "batch")),
    *(Column(name, BigInteger) for name in ("started_at", "ended_at")),
    *(required(name, BigInteger) for name in ("last", "count")),
)

gaps = Table(
    "gaps",
    metadata,
    key(),
    required("instrument", Text),
    Column("started_at", BigInteger),
    required("ended_at", BigInteger),
    Column("missed", BigInteger),
    required("reason", Json),
    Index("gaps_by_instrument", "instrument", "id"),
)
