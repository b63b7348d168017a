"""Trend blocks. The running service fills them, so that no start waits for it."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "trend_blocks",
        sa.Column("first_measurement", KEY, primary_key=True, autoincrement=False),
        sa.Column("last_measurement", sa.BigInteger(), nullable=False),
        sa.Column("reactor", sa.Text(), nullable=False),
        sa.Column("instrument", sa.Text(), nullable=False),
        sa.Column("earliest", sa.BigInteger(), nullable=False),
        sa.Column("latest", sa.BigInteger(), nullable=False),
        sa.Column("results", sa.BigInteger(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
    )
    op.create_index("trend_blocks_by_last", "trend_blocks", ["last_measurement"])
    op.create_index("trend_blocks_by_reactor", "trend_blocks", ["reactor", "latest"])
    op.create_index(
        "trend_blocks_by_instrument", "trend_blocks", ["instrument", "last_measurement"]
    )
    outdated = sa.text("size = 0")
    op.create_index(
        "trend_blocks_outdated",
        "trend_blocks",
        ["first_measurement"],
        sqlite_where=outdated,
        postgresql_where=outdated,
    )
    if op.get_bind().dialect.name == "postgresql":
        # Measured numbers hardly compress, and reading them would take longer.
        op.execute("ALTER TABLE trend_blocks ALTER COLUMN content SET STORAGE EXTERNAL")
