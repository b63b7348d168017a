"""Opening a database: to read it, to copy it, or held for one service and migrated."""

import logging
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from sqlalchemy import Connection, NullPool, exc

from brothwatch.store import copying
from brothwatch.store.connecting import (
    SQLITE_PRAGMAS,
    hold_file,
    parse_url,
    postgresql_engine,
    sqlite_engine,
)
from brothwatch.store.lease import InUseError, Lease, SharedLease, cause_of
from brothwatch.store.mailbox import Mailbox
from brothwatch.store.reading import Snapshot
from brothwatch.store.writing import Transaction
from brothwatch_models.errors import InputError

log = logging.getLogger(__name__)

# What a failing database raises inside a transaction, which must then be left.
StoreFailure = exc.SQLAlchemyError


class StoreUnavailableError(Exception):
    """The database cannot be read or written at the moment."""


class Database:
    """A database to read, from any thread, also while a service holds it.

    `as_it_is` keeps an SQLite file's own settings, so that opening a backup does not change it.
    """

    def __init__(self, url: str, *, as_it_is: bool = False) -> None:
        self.url, self._url = url, parse_url(url)
        self._sqlite = self._url.get_backend_name() == "sqlite"
        pragmas = () if as_it_is else SQLITE_PRAGMAS
        self._engine = (
            sqlite_engine(self._url, pragmas) if self._sqlite else postgresql_engine(self._url)
        )
        shown = self._url.set(drivername=self._url.get_backend_name(), query={})
        self.name = shown.render_as_string(hide_password=True)

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def read(self) -> Iterator[Snapshot]:
        """The database as it stands after one commit, however many follow meanwhile."""
        with _availability(), self._standing_still() as connection:
            yield Snapshot(connection)

    def _standing_still(self) -> Connection:
        connection = self._engine.connect()
        if not self._sqlite:
            connection.execution_options(isolation_level="REPEATABLE READ")
        return connection

    def revision(self) -> str | None:
        with _explained(f"cannot open the database {self.name}"), self._engine.connect() as opened:
            return copying.revision_of(opened)

    def back_up(self, path: Path, progress: copying.Progress = lambda _: None) -> None:
        """Write a new SQLite file with the database as it stands after one commit."""
        with copying.whole_or_absent(path) as draft:
            if self._sqlite:
                with _explained(f"cannot write the backup {path}"):
                    copying.vacuum_into(self._engine, draft)
            else:
                with closing(Database(str(draft), as_it_is=True)) as target:
                    self.copy_into(target, progress)

    def copy_into(self, target: "Database", progress: copying.Progress) -> int:
        """Fill an empty database in one transaction. Returns the number of rows."""
        with (
            _explained(f"cannot copy {self.name} to {target.name}"),
            self._standing_still() as source,
            target._engine.begin() as writing,
        ):
            return copying.copy_rows(source, writing, progress)


def open_existing(url: str) -> Database:
    """A database that a service has set up, with nothing in it changed."""
    parsed = parse_url(url)
    if parsed.get_backend_name() == "sqlite" and not Path(parsed.database or "").is_file():
        raise InputError(f"there is no database {parsed.database}: check the path")
    with ExitStack() as cleanup:
        database = cleanup.enter_context(closing(Database(url, as_it_is=True)))
        if database.revision() not in copying.known_revisions():
            raise InputError(
                f"the database {database.name} is not Brothwatch's, or is a newer release's: "
                "check its address, or upgrade Brothwatch"
            )
        cleanup.pop_all()
    return database


def open_current(url: str) -> Database:
    """An existing database whose tables are this release's."""
    database = open_existing(url)
    if database.revision() != copying.known_revisions()[0]:
        database.close()
        raise InputError(
            f"the database {database.name} is an earlier release's: start the service on it, or "
            "on a restored copy, to migrate it"
        )
    return database


@contextmanager
def open_empty(url: str) -> Iterator[Database]:
    """A database to copy into. One that is refused is left as it is."""
    with ExitStack() as cleanup:
        with closing(Database(url, as_it_is=True)) as untouched:
            if untouched._sqlite:
                cleanup.callback(hold_file(untouched._url, untouched.name).release)
            with (
                _explained(f"cannot open the database {untouched.name}"),
                untouched._engine.connect() as connection,
            ):
                copying.refuse_tables(connection)
        yield cleanup.enter_context(closing(Database(url)))


class Store(Database):
    """A database brought up to date and held for this service. One thread at a time may write.

    With `standby`, it opens also beside a live holder, and can write once its lease has an epoch.
    """

    def __init__(self, url: str, *, standby: bool = False) -> None:
        super().__init__(url)
        self._writer: Connection | None = None
        # That of the last write. When it changes, another service may have written in between.
        self.epoch = 0
        self.mailbox = None if self._sqlite else Mailbox(self._autocommitting)
        with ExitStack() as cleanup:
            if self._sqlite:
                if standby:
                    raise InputError(
                        f"a standby needs PostgreSQL, and the database is {self.name}: leave "
                        "--standby out, or first run `brothwatch database move postgresql://...`"
                    )
                cleanup.callback(hold_file(self._url, self.name).release)
            cleanup.callback(super().close)
            with self._opening():
                self._refuse_unknown_revision()
                self.lease = Lease() if self._sqlite else self._claim_lease(standby, cleanup)
                cleanup.callback(self._drop_writer)
                if self.lease.epoch is not None:
                    connection = self._connect_writer(self.lease.epoch)
                    with self._backed_up_if_older(), connection.begin():
                        copying.upgrade(connection)
            self._cleanup = cleanup.pop_all()

    def close(self) -> None:
        self._cleanup.close()

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """A transaction that is on disk when the block ends, or else has left no trace."""
        try:
            epoch = self.lease.epoch
            if epoch is None or not self.lease.held:
                raise StoreUnavailableError("this service does not hold the lease")
            with _availability():
                connection = (epoch == self.epoch and self._writer) or self._connect_writer(epoch)
                with connection.begin():
                    transaction = Transaction(connection)
                    yield transaction
                    transaction.flush()
                    self.lease.before_commit(connection, epoch)
        except StoreUnavailableError:
            if self._sqlite and self._writer:
                # SQLite uses its log again only once that is long, and may lack the room for it.
                with suppress(StoreFailure):
                    self._writer.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)")
            # PostgreSQL's lock lives in the session: the next write must take it anew.
            self._drop_writer()
            raise

    @contextmanager
    def _autocommitting(self) -> Iterator[Connection]:
        with _availability(), self._engine.connect() as connection:
            yield connection.execution_options(isolation_level="AUTOCOMMIT")

    def _refuse_unknown_revision(self) -> None:
        with self._engine.connect() as connection:
            revision = copying.revision_of(connection)
        if revision not in (None, *copying.known_revisions()):
            raise InputError(
                f"the database {self.name} belongs to a newer Brothwatch or another program "
                f"(its revision is {revision}): upgrade Brothwatch, or use another database"
            )

    def _claim_lease(self, standby: bool, cleanup: ExitStack) -> Lease:
        # A connection that has died unnoticed is given up while the lease can still be saved.
        own = postgresql_engine(self._url, unanswered_ms=3000, poolclass=NullPool)
        lease = cleanup.enter_context(closing(SharedLease(own, self.name)))
        lease.claim(standby)
        return lease

    def _connect_writer(self, epoch: int) -> Connection:
        self._drop_writer()
        connection = self._engine.connect()
        connection.detach()
        with ExitStack() as cleanup:
            cleanup.callback(connection.close)
            if not self.lease.admit(connection, epoch):
                raise StoreUnavailableError(str(InUseError(self.name)))
            cleanup.pop_all()
        self._writer, self.epoch = connection, epoch
        return connection

    def _drop_writer(self) -> None:
        connection, self._writer = self._writer, None
        if connection is not None:
            connection.close()

    @contextmanager
    def _backed_up_if_older(self) -> Iterator[None]:
        revision = self.revision() if self._sqlite else None
        if revision is None or revision not in copying.known_revisions()[1:]:
            yield
            return
        own, now = Path(self._url.database or ""), time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        backup = own.with_name(f"{own.stem}.revision-{revision}.{now}.db")
        log.info("The database needs migrating, and is first copied to %s", backup)
        self.back_up(backup)
        try:
            yield
        except Exception:
            # The database is as it was, and a service that keeps restarting would fill the disk.
            backup.unlink()
            raise

    @contextmanager
    def _opening(self) -> Iterator[None]:
        try:
            yield
        except StoreUnavailableError as error:
            raise InputError(str(error)) from None
        except exc.DBAPIError as error:
            raise InputError(
                f"cannot open the database {self.name}: {cause_of(error)}. Check its address, and "
                "that it is empty or Brothwatch's own"
            ) from None


@contextmanager
def _availability() -> Iterator[None]:
    try:
        yield
    except (exc.OperationalError, exc.InterfaceError, exc.TimeoutError) as error:
        raise StoreUnavailableError(cause_of(error)) from error


@contextmanager
def _explained(failure: str) -> Iterator[None]:
    try:
        yield
    except (exc.DBAPIError, sqlite3.Error) as error:
        raise InputError(
            f"{failure}: {cause_of(error)}. Check the address, the rights and the free space"
        ) from None
