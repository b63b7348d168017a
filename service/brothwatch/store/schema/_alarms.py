"""Alarms, their settings and their history."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Table,
    Text,
)

from brothwatch.store.schema._columns import Json, key, metadata, required

limits = Table(
    "limits",
    metadata,
    key(),
    required("reactor", Text),
    required("part", Text),
    required("name", Text),
    Column("instrument", Text),
    Column("unit", Text),
    Column("high", Double),
    Column("low", Double),
    required("deadband", Double),
    required("on_delay_s", Double),
    required("off_delay_s", Double),
    required("priority", Text),
    Column("response", Json),
    Column("product", Text),
    required("between_batches", Boolean),
    Column("removed_at", BigInteger),
)

alarms = Table(
    "alarms",
    metadata,
    key(),
    required("scope", Text),
    required("source", Text),
    required("kind", Text),
    required("priority", Text),
    required("reactor", Text),
    Column("instrument", Text),
    Column("batch", Text),
    Column("name", Text),
    required("time", BigInteger),
    Column("result", BigInteger),
    required("message", Json),
    Column("value", Double),
    Column("limit", Double),
    Column("unit", Json),
    required("uncertain", Boolean),
    required("contributions", Json),
    Column("response", Json),
    required("state", Text),
    required("active", Boolean),
    Column("returned_at", BigInteger),
    Column("acknowledged_at", BigInteger),
    Column("acknowledged_by", Text),
    Column("shelved_until", BigInteger),
    *(Index(f"alarms_by_{name}", name, "id") for name in ("state", "reactor", "batch", "kind")),
)

alarm_settings = Table(
    "alarm_settings",
    metadata,
    key(),
    required("kind", Text),
    Column("product", Text),
    Column("priority", Text),
    Column("response", Json),
)

alarm_history = Table(
    "alarm_history",
    metadata,
    key(),
    required("alarm", BigInteger, ForeignKey("alarms.id")),
    required("at", BigInteger),
    required("action", Text),
    required("state", Text),
    Column("who", Text),
    Column("comment", Json),
    Index("alarm_history_by_alarm", "alarm", "id"),
)
