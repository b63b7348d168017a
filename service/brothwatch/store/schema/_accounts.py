"""Who may act, and the trail of what they changed."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ForeignKey,
    Index,
    Table,
    Text,
    false,
)

from brothwatch.store.schema._columns import Json, key, metadata, required

principals = Table(
    "principals",
    metadata,
    Column("name", Text, primary_key=True),
    required("role", Text),
    required("secret_hash", Text),
    Column("disabled", Boolean, nullable=False, server_default=false()),
)

tokens = Table(
    "tokens",
    metadata,
    key(),
    required("principal", Text, ForeignKey("principals.name")),
    required("kind", Text),
    required("secret_hash", Text),
    required("created_at", BigInteger),
    Column("expires_at", BigInteger),
    Column("label", Text),
    Column("instrument", Text),
    Column("parent", BigInteger),
    required("revoked", Boolean),
    Index("tokens_by_revocation", "revoked", "id"),
)

audit = Table(
    "audit",
    metadata,
    key(),
    required("at", BigInteger),
    required("who", Text),
    required("action", Text),
    required("subject", Text),
    Column("old", Json),
    required("new", Json),
    Column("reason", Json),
    Column("seal", Text, nullable=False, server_default=""),
    Index("audit_by_subject", "subject", "id"),
    Index("audit_by_who", "who", "id"),
    Index("audit_by_time", "at", "id"),
)

# With `rescorings`, the order of commits: the last measurement before an entry of the audit trail.
change_places = Table("change_places", metadata, key("change"), required("measurement", BigInteger))
