"""What the tables are declared with."""

from typing import Any

import orjson
from sqlalchemy import (
    BigInteger,
    Column,
    Dialect,
    ForeignKey,
    Integer,
    MetaData,
    Text,
    TypeDecorator,
)

metadata = MetaData()

# In SQLite only a key declared INTEGER is the row's own id, and that one holds 64 bits.
_KEY = BigInteger().with_variant(Integer(), "sqlite")


class Json(TypeDecorator[Any]):
    """JSON as text, so that both databases return what they were given.

    Free text from outside is kept this way too: PostgreSQL refuses a null character in plain text.
    """

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else orjson.dumps(value).decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else orjson.loads(value)


def key(name: str = "id", *references: ForeignKey) -> Column[int]:
    return Column(name, _KEY, *references, primary_key=True, autoincrement=False)


def required(name: str, kind: Any, *references: ForeignKey) -> Column[Any]:
    return Column(name, kind, *references, nullable=False)
