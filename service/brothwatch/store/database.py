"""Opening a database: durability settings, the one-service lock and migrations."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import filelock
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, func, make_url, select

from brothwatch.store.reading import Snapshot
from brothwatch.store.writing import Transaction
from brothwatch_models.errors import InputError

_ADVISORY_LOCK = int.from_bytes(b"brothwat")
_SQLITE_PRAGMAS = (
    "page_size=8192",
    "cache_size=-8000",
    "temp_store=MEMORY",
    "journal_mode=WAL",
    "synchronous=FULL",
    "foreign_keys=ON",
)
_URL_FORMS = "use sqlite:///FILE or postgresql://USER@HOST/NAME"

# What a failing database raises inside a transaction, which must then be left.
StoreFailure = exc.SQLAlchemyError


class StoreUnavailableError(Exception):
    """The database cannot be read or written at the moment."""


class Database:
    """A database to read, from any thread, also while a service holds it."""

    def __init__(self, url: str) -> None:
        self.url, self._url = url, _parse(url)
        self._sqlite = self._url.get_backend_name() == "sqlite"
        self._engine = _sqlite(self._url) if self._sqlite else _postgresql(self._url)

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def read(self) -> Iterator[Snapshot]:
        """The database as it stands after one commit, however many follow meanwhile."""
        with _availability(), self._engine.connect() as connection:
            if not self._sqlite:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield Snapshot(connection)


class Store(Database):
    """A database brought up to date and held for this service. One thread at a time may write."""

    def __init__(self, url: str) -> None:
        super().__init__(url)
        shown = self._url.set(drivername=self._url.get_backend_name(), query={})
        self.name = shown.render_as_string(hide_password=True)
        self._writer: Connection | None = None
        with ExitStack() as cleanup:
            if self._sqlite:
                cleanup.callback(self._lock_file().release)
            cleanup.callback(super().close)
            cleanup.callback(self._drop_writer)
            self._migrate()
            self._cleanup = cleanup.pop_all()

    def close(self) -> None:
        self._cleanup.close()

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """A transaction that is on disk when the block ends, or else has left no trace."""
        try:
            with _availability():
                connection = self._writer or self._connect_writer()
                with connection.begin():
                    transaction = Transaction(connection)
                    yield transaction
                    transaction.flush()
        except StoreUnavailableError:
            # PostgreSQL's lock lives in the session: the next write must take it anew.
            self._drop_writer()
            raise

    def _connect_writer(self) -> Connection:
        connection = self._engine.connect()
        connection.detach()
        with ExitStack() as cleanup:
            cleanup.callback(connection.close)
            if not self._sqlite:
                with connection.begin():
                    if not connection.scalar(select(func.pg_try_advisory_lock(_ADVISORY_LOCK))):
                        raise StoreUnavailableError(self._in_use())
            cleanup.pop_all()
        self._writer = connection
        return connection

    def _drop_writer(self) -> None:
        connection, self._writer = self._writer, None
        if connection is not None:
            connection.close()

    def _lock_file(self) -> filelock.BaseFileLock:
        path = Path(self._url.database or "").resolve()
        if not path.parent.is_dir():
            raise InputError(f"the database's folder {path.parent} does not exist: create it")
        lock = filelock.FileLock(f"{path}.lock", thread_local=False)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(self._in_use()) from None
        return lock

    def _in_use(self) -> str:
        return (
            f"another Brothwatch service is already using the database {self.name}: "
            "stop it, or give this one another database"
        )

    def _migrate(self) -> None:
        config = Config()
        config.set_main_option("script_location", "brothwatch_migrations:.")
        try:
            connection = config.attributes["connection"] = self._connect_writer()
            with connection.begin():
                command.upgrade(config, "head")
        except StoreUnavailableError as error:
            raise InputError(str(error)) from None
        except exc.DBAPIError as error:
            raise InputError(
                f"cannot open the database {self.name}: {_cause(error)}. Check its address, and "
                "that it is empty or Brothwatch's own"
            ) from None
        except CommandError as error:
            raise InputError(
                f"the database {self.name} belongs to a newer Brothwatch or another program "
                f"({error}): upgrade Brothwatch, or use another database"
            ) from None


def _parse(text: str) -> URL:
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


def _sqlite(url: URL) -> Engine:
    # The driver's own transaction handling begins none for reads or schema changes.
    engine = create_engine(
        url, connect_args={"isolation_level": None, "cached_statements": 512}, hide_parameters=True
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _record: Any) -> None:
        for pragma in _SQLITE_PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN")

    return engine


def _postgresql(url: URL) -> Engine:
    limits = {"connect_timeout": "5", "keepalives_idle": "10", "tcp_user_timeout": "30000"}
    engine = create_engine(
        url.set(query={**limits, **url.query}), pool_pre_ping=True, hide_parameters=True
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _record: Any) -> None:
        connection.execute("SET synchronous_commit = on")
        connection.commit()

    return engine


@contextmanager
def _availability() -> Iterator[None]:
    try:
        yield
    except (exc.OperationalError, exc.InterfaceError, exc.TimeoutError) as error:
        raise StoreUnavailableError(_cause(error)) from error


def _cause(error: exc.SQLAlchemyError) -> str:
    return str(getattr(error, "orig", error)).partition("\n")[0]
