"""Backups, and copying a whole database into another of either kind."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection, Engine, MetaData, func, inspect, select

from brothwatch_models.errors import InputError

if TYPE_CHECKING:
    from alembic.config import Config

Progress = Callable[[float], None]

_ROWS_AT_ONCE = 500
# Tables whose single rows may be large.
_ONE_BY_ONE = ("model_files", "trend_blocks")


# Alembic is imported where it is used, since workers would load it for nothing.
def _config() -> "Config":
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", "brothwatch_migrations:.")
    return config


@cache
def known_revisions() -> tuple[str, ...]:
    """Newest first."""
    from alembic.script import ScriptDirectory

    return tuple(each.revision for each in ScriptDirectory.from_config(_config()).walk_revisions())


def revision_of(connection: Connection) -> str | None:
    """Another program's database may have several, which come with commas between."""
    from alembic.migration import MigrationContext

    return ", ".join(MigrationContext.configure(connection).get_current_heads()) or None


def upgrade(connection: Connection, revision: str = "head") -> None:
    from alembic import command

    if revision_of(connection) != known_revisions()[0]:
        config = _config()
        config.attributes["connection"] = connection
        command.upgrade(config, revision)


@contextmanager
def whole_or_absent(path: Path) -> Iterator[Path]:
    """An empty file that only its owner can read, and that gets this name once it is on disk."""
    if path.exists():
        raise InputError(f"{path} exists, and is not overwritten: give another name")
    if not path.parent.is_dir():
        raise InputError(f"the folder {path.parent} does not exist: create it")
    handle, name = tempfile.mkstemp(".partial", f"{path.name}.", path.parent)
    os.close(handle)
    draft = Path(name)
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def vacuum_into(engine: Engine, path: Path) -> None:
    """An SQLite database as it stands after one commit, while others go on writing to it."""
    with engine.connect() as connection:
        # Past SQLAlchemy, which would begin a transaction first.
        connection.connection.cursor().execute("VACUUM INTO ?", [str(path)])


def refuse_tables(target: Connection) -> None:
    if tables := inspect(target).get_table_names():
        raise InputError(
            f"the target already has {len(tables)} tables, and nothing is overwritten: give an "
            "empty database, or move its file away"
        )


def copy_rows(source: Connection, target: Connection, progress: Progress) -> int:
    """Fill an empty database, at the source's revision. Returns how many rows it has then.

    The tables are taken as the databases describe them, so JSON passes as the text that it is.
    """
    refuse_tables(target)
    upgrade(target, revision_of(source) or "head")
    theirs, ours = MetaData(), MetaData()
    theirs.reflect(source)
    ours.reflect(target)
    wanted = [each for each in ours.sorted_tables if each.name != "alembic_version"]
    counts = {
        each.name: source.scalar(select(func.count()).select_from(theirs.tables[each.name])) or 0
        for each in wanted
    }
    total, done = sum(counts.values()), 0
    for table in wanted:
        size = 1 if table.name in _ONE_BY_ONE else _ROWS_AT_ONCE
        query = select(theirs.tables[table.name]).execution_options(yield_per=size)
        for rows in source.execute(query).mappings().partitions():
            target.execute(table.insert(), [dict(row) for row in rows])
            done += len(rows)
            progress(done / total)
    return done
