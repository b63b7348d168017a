"""Which of the services on one database is the active one."""

import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from sqlalchemy import Connection, Engine, exc

from brothwatch import __version__
from brothwatch.store import copying, lease_sql
from brothwatch.store.lease_sql import Seen
from brothwatch_models.errors import InputError

log = logging.getLogger(__name__)

RENEW_S = 0.5
# Since the last renewal: the holder serves, may only say that it has stopped, and is replaced.
HELD_S, PARTING_S, EXPIRED_S = 7.0, 9.0, 10.0
# In this long, a live holder that can reach the database has renewed.
SIGN_OF_LIFE_S = 2.0
_STARTING_LOOK_S = 0.05
_EVICTION_S = 2.0
_RELEASE_S = 3.0
_NO_TRANSACTION, _DONE = 0, 1  # libpq's PQTRANS_IDLE and PGRES_COMMAND_OK


class InUseError(InputError):
    def __init__(self, database: str, remedy: str = "") -> None:
        super().__init__(
            f"another Brothwatch service is already using the database {database}: "
            f"stop it, or give this one another database{remedy}"
        )


def cause_of(error: Exception) -> str:
    """The first line of the driver's own message."""
    return str(getattr(error, "orig", error)).partition("\n")[0]


class Takeover(NamedTuple):
    """From whom the lease was taken, by whom, and why that was allowed."""

    id: str
    old: Mapping[str, object]
    new: Mapping[str, object]
    reason: str


class Lease:
    """That of a service alone with its file: always held.

    Attributes
    ----------
    epoch : int or None
        Rises with each new holder. None once another service is known to have the lease.
    fit : callable
        Whether the service still works. One that does not lets its lease run out.
    failure : Exception or None
        Why this service can never take over.
    """

    def __init__(self) -> None:
        self.epoch: int | None = 1
        self.takeover: Takeover | None = None
        self.failure: Exception | None = None
        self.fit: Callable[[], bool] = lambda: True

    @property
    def unrenewed_s(self) -> float:
        return 0

    @property
    def held(self) -> bool:
        """By this machine's own clocks, so also straight after a freeze, and with no network."""
        return self.epoch is not None and self.unrenewed_s < HELD_S

    @property
    def unrivalled(self) -> bool:
        """Held or not, nobody else can have it yet."""
        return self.epoch is not None and self.unrenewed_s < PARTING_S

    @property
    def watching(self) -> bool:
        """Whether this is a standby that would take over."""
        return False

    def admit(self, writer: Connection, epoch: int) -> bool:
        """Make a new connection the only one that can write, if it may be."""
        return True

    def before_commit(self, writer: Connection, epoch: int) -> None:
        """Raise the database's error unless this is still the epoch."""

    def close(self) -> None:
        """Give it up, so that a standby need not wait."""


class SharedLease(Lease):
    """A row in PostgreSQL. A thread renews or watches it, whatever the writer is busy with."""

    def __init__(self, engine: Engine, database: str) -> None:
        super().__init__()
        self.epoch = None
        self._engine, self._database = engine, database
        self._connection: Connection | None = None
        self._machine, self._revision = socket.gethostname(), copying.known_revisions()[0]
        self._name = f"process {os.getpid()} on {self._machine}"
        self._renewed_at = (0.0, 0.0)
        # The renewal that was seen last, and since when, without a break in the connection.
        self._watched: tuple[str | None, float] | None = None
        self._heard_at = 0.0
        self._followed: int | None = None
        self._cut_off = False
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep, name="lease", daemon=True)

    @property
    def unrenewed_s(self) -> float:
        # The monotonic clock stands still while a machine is suspended, and the other may be set.
        monotonic, wall = self._renewed_at
        return max(time.monotonic() - monotonic, time.time() - wall)

    @property
    def watching(self) -> bool:
        return self.epoch is None and time.monotonic() - self._heard_at < HELD_S

    def claim(self, or_stand_by: bool) -> None:
        """Take the lease, unless its holder turns out to be alive."""
        with self._connected() as connection:
            connection.execute(lease_sql.CREATE)
        first = seen = self._look()
        if seen.renewal is not None and seen.age_s > 2 * RENEW_S:
            log.info("The lease of %s is overdue: waiting to see if it is alive", seen.holder)
        while not self._take_if_due(seen, starting=True):
            if seen.has_leaseless_writer:
                raise InUseError(self._database)
            if seen.renewal not in (None, first.renewal):
                if not or_stand_by:
                    raise InUseError(self._database, ". `serve --standby` would wait to take over")
                self._require_same_tables(seen)
                if self._is_migrated():
                    self._follow(seen)
                    break
                first = seen
            time.sleep(_STARTING_LOOK_S)
            seen = self._look()
        self._thread.start()

    def admit(self, writer: Connection, epoch: int) -> bool:
        """Ending the earlier writer's session frees its locks, and undoes what it has begun."""
        writer.execute(lease_sql.NAME_WRITER, {"name": f"{lease_sql.WRITER}{epoch}"})
        deadline = time.monotonic() + _EVICTION_S
        while not (locked := writer.scalar(lease_sql.TRY_LOCK)) and time.monotonic() < deadline:
            writer.execute(lease_sql.END_EARLIER_WRITER, {"epoch": epoch})
            writer.commit()
            time.sleep(0.01)
        writer.exec_driver_sql(lease_sql.checked_commit(epoch))
        writer.commit()
        return bool(locked)

    def before_commit(self, writer: Connection, epoch: int) -> None:
        # This commits too. The driver then finds no transaction open, and sends nothing more.
        # Straight through libpq, since the layers above it would cost more than the check.
        driver: Any = writer.connection.dbapi_connection
        if driver.pgconn.transaction_status == _NO_TRANSACTION:
            return
        try:
            outcome = driver.pgconn.exec_(lease_sql.checked_commit(epoch).encode())
            if outcome.status != _DONE:
                raise driver.OperationalError(outcome.get_error_message())
        except driver.OperationalError as error:
            writer.invalidate()
            raise exc.OperationalError(None, None, error) from None

    def close(self) -> None:
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join(_RELEASE_S)
        else:
            self._disconnect()
        self.epoch = None

    def _keep(self) -> None:
        while not self._closing.wait(RENEW_S):
            try:
                self._step()
            except exc.SQLAlchemyError as error:
                self._note_outage(error)
            except Exception as error:
                self.failure = error
                break
        epoch, self.epoch = self.epoch, None
        # Once more on a new connection, since PostgreSQL may have restarted.
        for _ in range(2 if epoch else 0):
            with suppress(exc.SQLAlchemyError), self._connected() as connection:
                connection.execute(lease_sql.RELEASE, {"epoch": epoch, "holder": self._name})
                break
        self._disconnect()

    def _note_outage(self, error: exc.SQLAlchemyError) -> None:
        if not (self._cut_off or self.held):
            self._cut_off = True
            if self.epoch is None:
                log.error("This standby cannot see the lease, nor take over: %s", cause_of(error))
            else:
                log.error("The lease cannot be renewed, and all is bad: %s", cause_of(error))

    def _step(self) -> None:
        fit = self.fit()
        if self.epoch is not None and fit and self._renew():
            return
        seen = self._look()
        if (seen.epoch, seen.holder) == (self.epoch, self._name):
            return
        if self.epoch is not None:
            self.epoch = None
            log.error("This service has lost the lease, and stops all work on the plant")
        self._follow(seen)
        self._require_same_tables(seen)
        if fit:
            self._take_if_due(seen, starting=False)

    def _renew(self) -> bool:
        asked_at = time.monotonic(), time.time()
        mine = {"epoch": self.epoch, "holder": self._name}
        with self._connected() as connection:
            if not connection.execute(lease_sql.RENEW, mine).all():
                return False
        self._renewed_at = asked_at
        self._note_contact()
        return True

    def _look(self) -> Seen:
        with self._connected() as connection:
            seen = Seen(*connection.execute(lease_sql.LOOK).one())
        if self._watched is None or self._watched[0] != seen.renewal:
            self._watched = (seen.renewal, time.monotonic())
        self._note_contact()
        return seen

    def _note_contact(self) -> None:
        if self._cut_off:
            log.info("The lease can be reached again")
        self._cut_off, self._heard_at = False, time.monotonic()

    def _why_due(self, seen: Seen, starting: bool) -> str | None:
        if seen.has_leaseless_writer:
            return None
        if seen.renewal is None:
            return "the holder had stopped"
        watched_s = time.monotonic() - self._watched[1] if self._watched else 0
        # Watching gives the holder the first turn after an outage, and outlasts a clock's step.
        if watched_s >= SIGN_OF_LIFE_S and max(seen.age_s, watched_s) >= EXPIRED_S:
            return f"the lease had gone unrenewed for {max(seen.age_s, watched_s):.0f} s"
        # No network lies between this machine and itself.
        gone = starting and seen.machine == self._machine and seen.writer is None
        if gone and max(min(seen.age_s, seen.uptime_s), watched_s) >= SIGN_OF_LIFE_S:
            return "the holder had ended without giving up the lease"
        return None

    def _take_if_due(self, seen: Seen, starting: bool) -> bool:
        if (reason := self._why_due(seen, starting)) is None:
            return False
        mine = {"holder": self._name, "version": __version__}
        given = seen._asdict() | mine | {"machine": self._machine, "revision": self._revision}
        asked_at = time.monotonic(), time.time()
        with self._connected() as connection:
            if not connection.execute(lease_sql.TAKE, given).rowcount:
                return False
        if seen.renewal is not None or not starting:
            old = {"epoch": seen.epoch, "holder": seen.holder, "version": seen.version}
            self.takeover = Takeover(
                uuid.uuid4().hex, old, {"epoch": seen.epoch + 1, **mine}, reason
            )
            log.warning("Taking over from %s: %s", seen.holder, reason)
        self._renewed_at = asked_at
        self.epoch = seen.epoch + 1
        return True

    def _follow(self, seen: Seen) -> None:
        if seen.epoch != self._followed:
            self._followed = seen.epoch
            log.info("Standing by for %s", seen.holder)
            if seen.version != __version__:
                log.warning("It runs Brothwatch %s, and this one %s", seen.version, __version__)

    def _require_same_tables(self, seen: Seen) -> None:
        """A takeover must neither migrate unattended nor write to tables that it does not know."""
        if seen.revision != self._revision:
            raise InputError(
                f"Brothwatch {__version__} cannot stand by for {seen.holder}, which runs "
                f"{seen.version} with other tables (revision {seen.revision}, not "
                f"{self._revision}): stop both, and start the same release on each"
            )

    def _is_migrated(self) -> bool:
        with self._connected() as connection:
            return copying.revision_of(connection) == self._revision

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        try:
            if self._connection is None:
                self._connection = self._engine.connect()
                self._connection.execution_options(isolation_level="AUTOCOMMIT")
            yield self._connection
        except exc.SQLAlchemyError:
            self._disconnect()
            raise

    def _disconnect(self) -> None:
        connection, self._connection, self._watched = self._connection, None, None
        if connection is not None:
            connection.invalidate()
            connection.close()
