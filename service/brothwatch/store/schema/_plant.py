"""Instruments and batches, and the models that are put to work on them."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    LargeBinary,
    Table,
    Text,
)

from brothwatch.store.schema._columns import Json, key, metadata, required

models = Table(
    "models",
    metadata,
    Column("id", Text, primary_key=True),
    required("kind", Text),
    required("uploaded_at", BigInteger),
    required("summary", Json),
    Column("approved_by", Text),
)

model_files = Table(
    "model_files",
    metadata,
    Column("model", Text, ForeignKey("models.id"), primary_key=True),
    required("content", LargeBinary),
)

deployments = Table(
    "deployments",
    metadata,
    key(),
    required("model", Text, ForeignKey("models.id")),
    required("kind", Text),
    required("reactor", Text),
    Column("instrument", Text),
    required("mode", Text),
    Column("product", Text),
    required("names", Json),
    required("settings", Json),
    Column("replaces", BigInteger),
    required("started_at", BigInteger),
    Column("ended_at", BigInteger),
    required("after_measurement", BigInteger),
    Column("last_measurement", BigInteger),
)

batches = Table(
    "batches",
    metadata,
    key("key"),
    Column("id", Text, nullable=False, unique=True),
    required("reactor", Text),
    required("started_at", BigInteger),
    Column("ended_at", BigInteger),
    Column("product", Text),
    Column("good", Boolean),
    required("conditions", Json),
    required("outcome", Json),
    required("voided", Boolean),
    required("scored_as_of", BigInteger),
    Index("batches_by_reactor", "reactor", "started_at"),
)

notes = Table(
    "notes",
    metadata,
    key(),
    required("reactor", Text),
    Column("batch", BigInteger, ForeignKey("batches.key")),
    required("time", BigInteger),
    required("kind", Text),
    required("planned", Boolean),
    Column("text", Json),
    Column("amount", Double),
    Column("unit", Json),
    required("composition", Json),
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
    key(),
    required("reactor", Text),
    required("time", BigInteger),
    required("values", Json),
    required("units", Json),
    required("bounds", Json),
    required("withdrawn", Boolean),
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

# What the engine would otherwise hold only in memory, committed with the change that moved it.
states = Table(
    "states",
    metadata,
    Column("scope", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    required("body", Json),
)
