"""A faulty network between a test's service and its PostgreSQL, and leases that run out quickly."""

import socket

from sqlalchemy import NullPool, create_engine, make_url

from tests.service.harness import eventually
from tests.service.relay import Relay


class DatabaseLine(Relay):
    """`url` reaches the same database through it."""

    def __init__(self, database):
        self._far = make_url(database)
        super().__init__(lambda: "tcp://127.0.0.1:0")
        near = self._far.difference_update_query(["host", "port"])
        near = near.set(host="127.0.0.1", port=self._listener.getsockname()[1])
        self.url = near.render_as_string(hide_password=False)

    def _dial(self):
        host = self._far.query.get("host", self._far.host)
        port = int(self._far.query.get("port", self._far.port or 5432))
        if not host.startswith("/"):
            return socket.create_connection((host, port))
        far = socket.socket(socket.AF_UNIX)
        far.connect(f"{host}/.s.PGSQL.{port}")
        return far

    def fall_silent(self):
        """Neither end is told, so PostgreSQL keeps the sessions and their locks."""
        self.holding.acquire()
        self.freeze()

    def come_back(self):
        if self.holding.locked():
            self.cut()
            self.holding.release()


def connect(database):
    url = make_url(database).set(drivername="postgresql+psycopg")
    return create_engine(url, isolation_level="AUTOCOMMIT", poolclass=NullPool).connect()


def sql(database, statement):
    with connect(database) as connection:
        result = connection.exec_driver_sql(statement)
        return result.all() if result.returns_rows else None


def pass_for_holder(lease, seconds):
    """As if so long had passed on the clocks of a holder that cannot renew."""
    eventually(lambda: lease.unrenewed_s > 0.5)
    lease._renewed_at = tuple(each + lease.unrenewed_s - seconds for each in lease._renewed_at)


def pass_for_database(database, seconds):
    sql(database, f"UPDATE lease SET renewed_at = now() - interval '{seconds} s'")
