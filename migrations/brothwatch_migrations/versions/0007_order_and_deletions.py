"""The order of commits, which verification replays, and what retention has deleted."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "change_places",
        sa.Column("change", KEY, primary_key=True, autoincrement=False),
        sa.Column("measurement", sa.BigInteger(), nullable=False),
    )
    # The row of no change says up to which measurement the order was not kept.
    op.execute("INSERT INTO change_places SELECT 0, id FROM measurements ORDER BY id DESC LIMIT 1")
    op.create_table(
        "rescorings",
        sa.Column("id", KEY, primary_key=True, autoincrement=False),
        sa.Column("reactor", sa.Text(), nullable=False),
        sa.Column("time", sa.BigInteger(), nullable=False),
        sa.Column("measurement", sa.BigInteger()),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("revised", sa.Boolean(), nullable=False),
        sa.Column("way", sa.Text(), nullable=False),
        sa.Column("last_change", sa.BigInteger(), nullable=False),
        sa.Column("last_measurement", sa.BigInteger(), nullable=False),
        sa.Column("details", sa.Text()),
    )
    op.create_index("rescorings_by_measurement", "rescorings", ["measurement"])
    op.create_index("rescorings_by_reactor", "rescorings", ["reactor", "time"])
    op.create_table(
        "deletions",
        sa.Column("id", KEY, primary_key=True, autoincrement=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("what", sa.Text(), nullable=False),
        sa.Column("before", sa.BigInteger(), nullable=False),
        sa.Column("reactor", sa.Text()),
        sa.Column("batch", sa.Text()),
        sa.Column("started_at", sa.BigInteger()),
        sa.Column("ended_at", sa.BigInteger()),
        sa.Column("last", sa.BigInteger(), nullable=False),
        sa.Column("count", sa.BigInteger(), nullable=False),
    )
