"""Running statements on one connection."""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import (
    Connection,
    Executable,
    event,
)

_PIECE = 2000


class Querier:
    """What every reader of the database is built on."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def _rows(self, statement: Executable) -> Sequence[Any]:
        return self._connection.execute(statement).all()

    def _scalar(self, statement: Executable) -> Any:
        rows = self._rows(statement)
        return rows[0][0] if rows else None

    def fetch(self, statement: Executable, **parameters: Any) -> Sequence[Any]:
        """The rows of a statement that was built once."""
        return self._connection.execute(statement, parameters).all()

    def fetch_bytes(self, statement: Executable, **parameters: Any) -> Sequence[Any]:
        """`fetch` for megabytes, which PostgreSQL would otherwise spell out in hexadecimal."""
        if self._connection.dialect.name == "postgresql":
            event.listen(self._connection, "before_cursor_execute", _in_binary, once=True)
        return self.fetch(statement, **parameters)

    def pieces(
        self, statement: Executable, parameters: dict[str, Any], many: bool
    ) -> Iterator[Sequence[Any]]:
        """A statement's rows, some at a time. With `many`, the database holds the rest back."""
        options = {"stream_results": many, "max_row_buffer": _PIECE}
        with self._connection.execute(statement, parameters, execution_options=options) as rows:
            yield from rows.partitions(_PIECE)

    def durability(self) -> str:
        """This connection's commit setting, read back from the database."""
        run = self._connection.exec_driver_sql
        if self._connection.dialect.name == "sqlite":
            level = ("OFF", "NORMAL", "FULL", "EXTRA")[run("PRAGMA synchronous").scalar_one()]
            return f"journal_mode={run('PRAGMA journal_mode').scalar()}, synchronous={level}"
        return f"synchronous_commit={run('SHOW synchronous_commit').scalar()}"


def _in_binary(_connection: Connection, cursor: Any, *_: Any) -> None:
    cursor.format = 1  # libpq's code for binary results
