"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "alarm_settings",
        sa.Column("id", KEY, autoincrement=False, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("product", sa.Text()),
        sa.Column("priority", sa.Text()),
        sa.Column("response", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "alarms",
        sa.Column("id", KEY, autoincrement=False, nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("priority", sa.Text(), nullable=False),
        sa.Column("reactor", sa.Text(), nullable=False),
        sa.Column("instrument", sa.Text()),
        sa.Column("batch", sa.Text()),
        sa.Column("name", sa.Text()),
        sa.Column("time", sa.BigInteger(), nullable=False),
        sa.Column("result", sa.BigInteger()),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("value", sa.Double()),
        sa.Column("limit", sa.Double()),
        sa.Column("unit", sa.Text()),
        sa.Column("uncertain", sa.Boolean(), nullable=False),
        sa.Column("contributions", sa.Text(), nullable=False),
        sa.Column("response", sa.Text()),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("active", sa.Boolean(), nullable=False),
        sa.Column("returned_at", sa.BigInteger()),
        sa.Column("acknowledged_at", sa.BigInteger()),
        sa.Column("acknowledged_by", sa.Text()),
        sa.Column("shelved_until", sa.BigInteger()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("alarms_by_state", "alarms", ["state", "id"])
    op.create_table(
        "audit",
        sa.Column("id", KEY, autoincrement=False, nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("who", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("old", sa.Text()),
        sa.Column("new", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("audit_by_subject", "audit", ["subject", "id"])
    op.create_table(
        "axes",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "batches",
        sa.Column("key", KEY, autoincrement=False, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("reactor", sa.Text(), nullable=False),
        sa.Column("started_at", sa.BigInteger(), nullable=False),
        sa.Column("ended_at", sa.BigInteger()),
        sa.Column("product", sa.Text()),
        sa.Column("good", sa.Boolean()),
        sa.Column("conditions", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("voided", sa.Boolean(), nullable=False),
        sa.Column("scored_as_of", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
        sa.UniqueConstraint("id"),
    )
    op.create_index("batches_by_reactor", "batches", ["reactor", "started_at"])
    op.create_table(
        "events",
        sa.Column("id", KEY, autoincrement=False, nullable=False),
        sa.Column("reactor", sa.Text()),
        sa.Column("message", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "gaps",
        sa.Column("id", KEY, autoincrement=False, nullable=False),
        sa.Column("instrument", sa.Text(), nullable=False),
        sa.Column("started_at", sa.BigInteger()),
        sa.Column("ended_at", sa.BigInteger(), nullable=False),
        sa.Column("missed", sa.BigInteger()),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("gaps_by_instrument", "gaps", ["instrument", "id"])
    op.create_table(
        "instruments",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("reactor", sa.Text()),
        sa.Column("definition", sa.Text()),
        sa.Column("out_of_service", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "limits",
        sa.Column("id", KEY, autoincrement=False, nullable=False),
        sa.Column("reactor", sa.Text(), nullable=False),
        sa.Column("part", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("instrument", sa.Text()),
        sa.Column("unit", sa.Text()),
        sa.Column("high", sa.Double()),
        sa.Column("low", sa.Double()),
        sa.Column("deadband", sa.Double(), nullable=False),
        sa.Column("on_delay_s", sa.Double(), nullable=False),
        sa.Column("off_delay_s", sa.Double(), nullable=False),
        sa.Column("priority", sa.Text(), nullable=False),
        sa.Column("response", sa.Text()),
        sa.Column("product", sa.Text()),
        sa.Column("between_batches", sa.Boolean(), nullable=False),
        sa.Column("removed_at", sa.BigInteger()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "models",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("uploaded_at", sa.BigInteger(), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "principals",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("secret_hash", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "samples",
        sa.Column("id", KEY, autoincrement=False, nullable=False),
        sa.Column("reactor", sa.Text(), nullable=False),
        sa.Column("time", sa.BigInteger(), nullable=False),
        sa.Column("values", sa.Text(), nullable=False),
        sa.Column("units", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("samples_by_reactor", "samples", ["reactor", "time"])
    op.create_table(
        "states",
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("scope", "name"),
    )
    op.create_table(
        "alarm_history",
        sa.Column("id", KEY, autoincrement=False, nullable=False),
        sa.Column("alarm", sa.BigInteger(), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("who", sa.Text()),
        sa.Column("comment", sa.Text()),
        sa.ForeignKeyConstraint(
            ["alarm"],
            ["alarms.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("alarm_history_by_alarm", "alarm_history", ["alarm", "id"])
    op.create_table(
        "deployments",
        sa.Column("id", KEY, autoincrement=False, nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("reactor", sa.Text(), nullable=False),
        sa.Column("instrument", sa.Text()),
        sa.Column("mode", sa.Text(), nullable=False),
        sa.Column("product", sa.Text()),
        sa.Column("names", sa.Text(), nullable=False),
        sa.Column("settings", sa.Text(), nullable=False),
        sa.Column("replaces", sa.BigInteger()),
        sa.Column("started_at", sa.BigInteger(), nullable=False),
        sa.Column("ended_at", sa.BigInteger()),
        sa.Column("after_measurement", sa.BigInteger(), nullable=False),
        sa.Column("last_measurement", sa.BigInteger()),
        sa.ForeignKeyConstraint(
            ["model"],
            ["models.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "measurements",
        sa.Column("id", KEY, autoincrement=False, nullable=False),
        sa.Column("instrument", sa.Text(), nullable=False),
        sa.Column("reactor", sa.Text(), nullable=False),
        sa.Column("time", sa.BigInteger(), nullable=False),
        sa.Column("received_at", sa.BigInteger(), nullable=False),
        sa.Column("instrument_time", sa.BigInteger()),
        sa.Column("axis", sa.Text(), nullable=False),
        sa.Column("counter", sa.BigInteger()),
        sa.Column("late", sa.Boolean(), nullable=False),
        sa.Column("imported", sa.Boolean(), nullable=False),
        sa.Column("quality", sa.Text(), nullable=False),
        sa.Column("details", sa.Text()),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["axis"],
            ["axes.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "measurements_by_instrument", "measurements", ["instrument", "time"], unique=True
    )
    op.create_index(
        "measurements_by_instrument_time",
        "measurements",
        ["instrument", "instrument_time"],
        sqlite_where=sa.text("instrument_time IS NOT NULL"),
        postgresql_where=sa.text("instrument_time IS NOT NULL"),
    )
    op.create_index("measurements_by_reactor", "measurements", ["reactor", "time", "id"])
    op.create_table(
        "model_files",
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["model"],
            ["models.id"],
        ),
        sa.PrimaryKeyConstraint("model"),
    )
    op.create_table(
        "notes",
        sa.Column("id", KEY, autoincrement=False, nullable=False),
        sa.Column("reactor", sa.Text(), nullable=False),
        sa.Column("batch", sa.BigInteger()),
        sa.Column("time", sa.BigInteger(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("planned", sa.Boolean(), nullable=False),
        sa.Column("text", sa.Text()),
        sa.Column("amount", sa.Double()),
        sa.Column("unit", sa.Text()),
        sa.Column("composition", sa.Text(), nullable=False),
        sa.Column("temperature", sa.Double()),
        sa.Column("instrument", sa.Text()),
        sa.Column("removed_at", sa.BigInteger()),
        sa.ForeignKeyConstraint(
            ["batch"],
            ["batches.key"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("notes_by_batch", "notes", ["batch"])
    op.create_index("notes_by_reactor", "notes", ["reactor", "time"])
    op.create_table(
        "measurement_values",
        sa.Column("measurement", KEY, autoincrement=False, nullable=False),
        sa.Column("dtype", sa.Text(), nullable=False),
        sa.Column("dark", sa.LargeBinary()),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["measurement"],
            ["measurements.id"],
        ),
        sa.PrimaryKeyConstraint("measurement"),
    )
    op.create_table(
        "revisions",
        sa.Column("measurement", KEY, autoincrement=False, nullable=False),
        sa.Column("revision", KEY, autoincrement=False, nullable=False),
        sa.Column("batch", sa.Text()),
        sa.Column("scored_at", sa.BigInteger(), nullable=False),
        sa.Column("software", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["measurement"],
            ["measurements.id"],
        ),
        sa.PrimaryKeyConstraint("measurement", "revision"),
    )
    op.create_table(
        "outputs",
        sa.Column("measurement", KEY, autoincrement=False, nullable=False),
        sa.Column("revision", KEY, autoincrement=False, nullable=False),
        sa.Column("deployment", KEY, autoincrement=False, nullable=False),
        sa.Column("served", sa.Boolean(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["deployment"],
            ["deployments.id"],
        ),
        sa.ForeignKeyConstraint(
            ["measurement", "revision"],
            ["revisions.measurement", "revisions.revision"],
        ),
        sa.PrimaryKeyConstraint("measurement", "revision", "deployment"),
    )
