"""Requests from a standby to the active service, by way of the database that both can reach.

Nothing is kept only here: whoever gets no answer asks again. So it needs no lease and no backup.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any
from uuid import UUID, uuid4

from sqlalchemy import Connection, text

_POST = text("""
WITH forgotten AS (DELETE FROM mailbox WHERE posted_at < now() - interval '10 minutes')
INSERT INTO mailbox (id, posted_at, content) VALUES (:id, now(), :content)
""")
_OLDEST = text("SELECT id, content FROM mailbox WHERE answer IS NULL ORDER BY posted_at LIMIT 1")
_ANSWER = text("UPDATE mailbox SET answer = :answer, content = NULL WHERE id = :id")
_COLLECT = text("DELETE FROM mailbox WHERE id = :id AND answer IS NOT NULL RETURNING answer")


class Mailbox:
    """`connect` gives a connection on which each statement commits by itself."""

    def __init__(self, connect: Callable[[], AbstractContextManager[Connection]]) -> None:
        self._connect = connect

    def post(self, content: bytes) -> UUID:
        request = uuid4()
        with self._connect() as connection:
            connection.execute(_POST, {"id": request, "content": content})
        return request

    def oldest(self) -> Any:
        """The id and content of the next request to answer, or None."""
        with self._connect() as connection:
            return connection.execute(_OLDEST).first()

    def answer(self, request: UUID, answer: str) -> None:
        with self._connect() as connection:
            connection.execute(_ANSWER, {"id": request, "answer": answer})

    def collect(self, request: UUID) -> str | None:
        """The answer, once."""
        with self._connect() as connection:
            answer: str | None = connection.scalar(_COLLECT, {"id": request})
        return answer
