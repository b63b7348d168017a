"""From a database's address to connections with the settings that make a commit durable."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import filelock
from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, make_url

from brothwatch.store.lease import InUseError
from brothwatch_models.errors import InputError

SQLITE_PRAGMAS = (
    "page_size=8192",
    "cache_size=-8000",
    "temp_store=MEMORY",
    "journal_mode=WAL",
    "synchronous=FULL",
    # A log of 32 MB. Index pages change with every commit, and so are copied less often.
    "wal_autocheckpoint=4000",
    "foreign_keys=ON",
)
_URL_FORMS = "use sqlite:///FILE or postgresql://USER@HOST/NAME"
# What people write for a server and would pass for a file's name: libpq's keywords, a scheme
# without its slashes, or no scheme.
_NO_FILE = re.compile(
    r"(^|\s)(host|dbname|user|password)=|^(postgres|postgresql|sqlite):|^[^/\\]+@[^/\\]+(/\w*)?$"
)


def parse_url(text: str) -> URL:
    if "://" not in text and _NO_FILE.search(text) and not Path(text).is_file():
        raise InputError(f"the database's address is no URL, and names no file: {_URL_FORMS}")
    try:
        url = make_url(text) if "://" in text else URL.create("sqlite", database=text)
    except (exc.ArgumentError, ValueError):
        raise InputError(f"the database URL cannot be understood: {_URL_FORMS}") from None
    backend = url.get_backend_name()
    if backend in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if backend != "sqlite":
        raise InputError(f"the database kind {backend!r} is not supported: {_URL_FORMS}")
    if url.database in (None, "", ":memory:"):
        raise InputError(f"a database in memory would lose every measurement: {_URL_FORMS}")
    return URL.create("sqlite", database=url.database)


def sqlite_engine(url: URL, pragmas: tuple[str, ...]) -> Engine:
    # The driver's own transaction handling begins none for reads or schema changes.
    engine = create_engine(
        url, connect_args={"isolation_level": None, "cached_statements": 512}, hide_parameters=True
    )

    @event.listens_for(engine, "do_connect")
    def create_privately(*_: object) -> None:
        # Only a new file is opened here: closing one in use would drop SQLite's locks on it.
        with suppress(OSError):
            Path(url.database or "").touch(0o600, exist_ok=False)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _record: Any) -> None:
        for pragma in pragmas:
            connection.execute(f"PRAGMA {pragma}")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN")

    return engine


def postgresql_engine(url: URL, unanswered_ms: int = 30_000, **options: Any) -> Engine:
    limits = {"connect_timeout": "5", "keepalives_idle": "10"}
    query = {**limits, "tcp_user_timeout": str(unanswered_ms), **url.query}
    engine = create_engine(
        url.set(query=query), pool_pre_ping=True, hide_parameters=True, **options
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _record: Any) -> None:
        connection.execute("SET synchronous_commit = on")
        connection.commit()

    return engine


def hold_file(url: URL, name: str) -> filelock.BaseFileLock:
    """Take the right to write an SQLite database, which need not exist yet."""
    path = Path(url.database or "").resolve()
    if not path.parent.is_dir():
        raise InputError(f"the database's folder {path.parent} does not exist: create it")
    lock = filelock.FileLock(f"{path}.lock", thread_local=False)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InUseError(name) from None
    # SQLite would delete it as it makes the new database.
    if _has_content(log := Path(f"{path}-wal")) and not _has_content(path):
        lock.release()
        raise InputError(
            f"{log} holds the last commits of a database that is no longer there: put it beside "
            "that file, under its name with -wal at the end, or else delete it"
        )
    return lock


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0
