"""What the outbound faces read."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ForeignKey,
    Index,
    Integer,
    Table,
    Text,
)

from brothwatch.store.schema._columns import Json, key, metadata, required

tags = Table(
    "tags",
    metadata,
    Column("name", Text, primary_key=True),
    required("path", Json),
    required("kind", Text),
    Column("unit", Json),
    required("description", Json),
    required("recorded", Boolean),
    Column("address", Integer),
    Index("tags_by_address", "address", unique=True),
)

loop_tests = Table(
    "loop_tests",
    metadata,
    key(),
    required("tag", Text, ForeignKey("tags.name")),
    required("reactor", Text),
    Column("value", Json),
    required("quality", Text),
    required("who", Text),
    required("reason", Json),
    required("started_at", BigInteger),
    required("expires_at", BigInteger),
    Column("ended_at", BigInteger),
    required("open", Boolean),
)

events = Table(
    "events",
    metadata,
    key(),
    Column("reactor", Text),
    required("message", Text),
)
