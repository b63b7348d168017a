"""Indexes, so that narrowing a list does not search years of it."""

from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    for column in ("reactor", "batch", "kind"):
        op.create_index(f"alarms_by_{column}", "alarms", [column, "id"])
    op.create_index("audit_by_who", "audit", ["who", "id"])
    op.create_index("audit_by_time", "audit", ["at", "id"])
