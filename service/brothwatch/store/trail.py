"""The audit trail's chain of seals, and finding what has been changed behind its back."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import orjson
from sqlalchemy import Connection, Table, Text, select, type_coerce

from brothwatch.store import schema

# The state with the last entry's id and seal. The next entry follows it and not the table, so
# that entries taken off the end leave a gap for good.
HEAD = ("audit", "head")
UNRECORDED = ("secret_hash", "summary", "contributions")

_SEALED = ("id", "at", "who", "action", "subject", "old", "new", "reason")
_JSON = ("old", "new", "reason")
# Alarms are left out, and the rest that the service changes by itself.
_RECORDED = (
    *("alarm_settings", "batches", "deletions", "deployments", "instruments", "limits"),
    *("loop_tests", "models", "notes", "principals", "samples", "tokens"),
)
_PAGE = 1000


def seal(previous: str, entry: Any) -> str:
    """SHA-256 of the previous seal and the entry's columns, as one JSON list."""
    cells = [getattr(entry, name) for name in _SEALED]
    texts = [
        orjson.dumps(cell).decode() if name in _JSON and cell is not None else cell
        for name, cell in zip(_SEALED, cells, strict=True)
    ]
    return _digest(previous, texts)


def _digest(previous: str, cells: Sequence[Any]) -> str:
    return hashlib.sha256(orjson.dumps([previous, *cells], default=repr)).hexdigest()


class Inspection:
    """One pass over the trail. After `faults`, `count` and `last` describe what it found."""

    def __init__(self, connection: Connection) -> None:
        self.count, self.last = 0, ""
        self._connection = connection

    def faults(self, head: Any, known: str | None) -> Iterator[str]:
        """`known` is a seal that was noted elsewhere, and must still be in the chain."""
        columns = [type_coerce(schema.audit.c[n], Text) for n in (*_SEALED[2:], "seal")]
        query = select(schema.audit.c.id, schema.audit.c.at, *columns).order_by(schema.audit.c.id)
        number = 0
        for *cells, stored in self._connection.execute(query.execution_options(yield_per=_PAGE)):
            if cells[0] != number + 1:
                yield _removed(number + 1, cells[0] - 1)
            elif stored != _digest(self.last, cells):
                yield f"entry {cells[0]} has been edited: it does not match its seal"
            known = None if stored == known else known
            number, self.last, self.count = cells[0], stored, self.count + 1
        last_id, last_seal = head or (0, "")
        if last_id > number:
            yield _removed(number + 1, last_id)
        elif (last_id, last_seal) != (number, self.last):
            yield f"entry {number} is not the last that the service wrote"
        if known is not None:
            yield f"no entry has the seal {known}: the trail has been rewritten or cut short"
        for name in _RECORDED:
            yield from self._unlike_record(schema.metadata.tables[name])
        files = select(schema.model_files).execution_options(yield_per=1)
        unfiled = set(self._connection.scalars(select(schema.models.c.id)))
        for model, content in self._connection.execute(files):
            unfiled.discard(model)
            if not isinstance(content, bytes) or not hashlib.sha256(content).hexdigest().startswith(
                model
            ):
                yield f"model {model} is not the file that was uploaded"
        for model in sorted(unfiled):
            yield f"the file of model {model} has been removed"

    def _unlike_record(self, table: Table) -> Iterator[str]:
        """Each row must be what its last entry made it."""
        audit, key = schema.audit.c, next(iter(table.primary_key)).name
        entries = select(audit.subject, type_coerce(audit.new, Text)).order_by(audit.id)
        entries = entries.where(audit.subject.startswith(f"{table.name}/", autoescape=True))
        recorded = dict(self._connection.execute(entries).all())
        # JSON is read as its text, which an edit may have left unreadable.
        texts = {each.name for each in table.columns if isinstance(each.type, schema.Json)}
        columns = [
            type_coerce(each, Text).label(each.name) if each.name in texts else each
            for each in table.columns
            if each.name not in UNRECORDED
        ]
        for row in self._connection.execute(select(*columns)).mappings():
            subject = f"{table.name}/{row[key]}"
            if (text := recorded.pop(subject, None)) is None:
                if subject != "tokens/1":  # the administrator's, if a migration moved it here
                    yield f"{subject} has been added with no entry"
            elif names := _differing(row, text, texts):
                yield f"{subject} has been changed with no entry: {', '.join(names)}"
        for subject in recorded:
            yield f"{subject} has been removed with no entry"


def _differing(row: Any, text: str, texts: Collection[str]) -> list[str]:
    """A column that is younger than the entry is not in it."""
    if not isinstance(recorded := _parsed(text), dict):
        return []  # its seal has already given it away
    if recorded.get("kind") == "session":
        recorded.pop("expires_at", None)  # it moves with each use
    now = {name: _parsed(row[name]) if name in texts else row[name] for name in row}
    return [name for name in row if name in recorded and recorded[name] != now[name]]


def _parsed(text: str | None) -> Any:
    try:
        return None if text is None else orjson.loads(text)
    except orjson.JSONDecodeError as error:
        return error  # which equals no value


def _removed(first: int, last: int) -> str:
    which = f"entry {first} has" if first == last else f"entries {first} to {last} have"
    return f"{which} been removed"
