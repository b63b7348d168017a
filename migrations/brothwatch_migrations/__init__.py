"""Alembic revisions of the Brothwatch database."""
