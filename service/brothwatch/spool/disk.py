"""The spool on disk: an SQLite file that one process holds.

It has a rollback journal, which stays in place, and not a write-ahead log: with a log, a full
disk could keep it from ever removing what has been delivered.
"""

import asyncio
import hashlib
import heapq
import sqlite3
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial, wraps
from itertools import islice
from pathlib import Path
from typing import Concatenate, NamedTuple, ParamSpec, TypeVar

from brothwatch.spool.items import FORMAT, Item, Stamp
from brothwatch.spool.pieces import MOST_BYTES, Timing
from brothwatch_models.errors import InputError

P = ParamSpec("P")
T = TypeVar("T")

MEGABYTE = 10**6
DEFAULT_LIMIT_MB = 2000
# Free pages that stay in the file, so that it takes items on a disk that has just filled.
RESERVE = 16 * MEGABYTE
# In the place of an instrument, for what a collector notes of itself. No instrument has this id.
OF_COLLECTOR = ""

_APPLICATION = int.from_bytes(b"Brsp")
_PAGE = 4096
_JOURNAL = MEGABYTE
_ROW_BYTES = 100
# An instrument may state a new axis with each spectrum.
_AXES_KEPT = 4 * MEGABYTE
_SETTINGS = (
    "locking_mode=EXCLUSIVE",
    f"page_size={_PAGE}",
    "synchronous=FULL",
    "fullfsync=ON",
    "secure_delete=OFF",
)
_TABLES = (
    """CREATE TABLE items (id INTEGER PRIMARY KEY AUTOINCREMENT, instrument TEXT NOT NULL,
        run TEXT NOT NULL, number INTEGER NOT NULL, at INTEGER NOT NULL, axis BLOB,
        body BLOB NOT NULL)""",
    "CREATE INDEX items_by_instrument ON items (instrument, id)",
    """CREATE TABLE refused (id INTEGER PRIMARY KEY, instrument TEXT NOT NULL, run TEXT NOT NULL,
        number INTEGER NOT NULL, at INTEGER NOT NULL, axis BLOB, body BLOB NOT NULL,
        reason TEXT)""",
    "CREATE TABLE axes (digest BLOB PRIMARY KEY, document BLOB NOT NULL)",
    "CREATE TABLE runs (run TEXT PRIMARY KEY, offset INTEGER NOT NULL, guessed INTEGER NOT NULL)",
    """CREATE TABLE notes (instrument TEXT, key TEXT, note TEXT NOT NULL,
        PRIMARY KEY (instrument, key)) WITHOUT ROWID""",
    "CREATE TABLE ballast (bytes BLOB)",
    f"PRAGMA application_id={_APPLICATION}",
    f"PRAGMA user_version={FORMAT}",
)
_ITEM = "instrument, run, number, at, axis, body"


class SpoolError(InputError):
    """The spool cannot be opened, read or written."""


class Depth(NamedTuple):
    """What waits of one instrument. `size` is in bytes."""

    items: int = 0
    measurements: int = 0
    size: int = 0

    def plus(self, item: Item, sign: int = 1) -> "Depth":
        measurements = self.measurements + sign * (item.axis is not None)
        return Depth(self.items + sign, measurements, self.size + sign * size_of(item))


def size_of(item: Item) -> int:
    return len(item.body) + _ROW_BYTES


def _in_thread(
    method: Callable[Concatenate["Spool", P], T],
) -> Callable[Concatenate["Spool", P], Awaitable[T]]:
    """Run on the spool's own thread: the shared ones may all be waiting for the database."""

    def explained(spool: "Spool", work: Callable[[], T]) -> T:
        try:
            return work()
        except (sqlite3.Error, OSError) as error:
            raise SpoolError(_explain(spool.path, error)) from None

    @wraps(method)
    def call(spool: "Spool", /, *args: P.args, **named: P.kwargs) -> Awaitable[T]:
        work = partial(method, spool, *args, **named)
        return asyncio.get_running_loop().run_in_executor(spool.thread, explained, spool, work)

    return call


class Spool:
    """Items in the order in which they were told. A change is on disk when its call returns.

    Attributes
    ----------
    depths, refused : mapping
        By instrument: what waits, and how many items have been set aside.
    timings : mapping
        By run, where known.
    """

    def __init__(self, path: Path, limit_mb: float = DEFAULT_LIMIT_MB) -> None:
        self.path, self.limit = path, round(limit_mb * MEGABYTE)
        self.depths: Mapping[str, Depth] = {}
        self.refused: Mapping[str, int] = {}
        self.timings: Mapping[str, Timing] = {}
        self.thread = ThreadPoolExecutor(1, thread_name_prefix="spool")
        self._connection: sqlite3.Connection | None = None
        self._axes_size = self._refused_size = 0
        # The row of each instrument's last delivered item, which holds also if removal fails.
        self._delivered: dict[str, int] = {}

    @property
    def is_open(self) -> bool:
        return self._connection is not None

    @property
    def _db(self) -> sqlite3.Connection:
        if self._connection is None:
            raise SpoolError(f"the spool {self.path} is not open")
        return self._connection

    @_in_thread
    def open(self) -> None:
        """Make the file if there is none, and hold it until `close`."""
        if not self.path.exists():
            self.path.touch(0o600)  # SQLite gives its journal the same rights
        with ExitStack() as cleanup:
            db = self._connection = sqlite3.connect(self.path, timeout=0, isolation_level=None)
            cleanup.callback(self._let_go)
            for setting in _SETTINGS:
                db.execute(f"PRAGMA {setting}")
            if is_new := self._is_new():
                db.execute("PRAGMA auto_vacuum=INCREMENTAL")
            db.execute("PRAGMA journal_mode=PERSIST")
            with self._writing():
                for statement in _TABLES if is_new else ():
                    db.execute(statement)
            with suppress(sqlite3.OperationalError):
                self._reserve()
            self._count()
            cleanup.pop_all()

    async def close(self) -> None:
        await _in_thread(Spool._let_go)(self)
        self.thread.shutdown()

    @_in_thread
    def append(self, items: Sequence[Item]) -> None:
        """Add all or none."""
        depths = dict(self.depths)
        for each in items:
            depths[each.instrument] = depths.get(each.instrument, Depth()).plus(each)
        self._refuse_over_limit(depths)
        digests = {axis: hashlib.sha256(axis).digest()[:16] for _, _, axis, _ in items if axis}
        with self._writing() as db:
            add = "INSERT OR IGNORE INTO axes VALUES (?, ?)"
            added = sum(len(a) * db.execute(add, (d, a)).rowcount for a, d in digests.items())
            db.executemany(
                f"INSERT INTO items ({_ITEM}) VALUES (?, ?, ?, ?, ?, ?)",
                [(name, *stamp, axis and digests[axis], body) for name, stamp, axis, body in items],
            )
        self.depths, self._axes_size = depths, self._axes_size + added

    @_in_thread
    def try_writing(self) -> None:
        """Raise unless there is room for more."""
        self._refuse_over_limit(self.depths, spare=self.limit // 10)
        self._db.execute(f"INSERT INTO ballast VALUES (zeroblob({MEGABYTE // 4}))")
        self._db.execute("DELETE FROM ballast")

    @_in_thread
    def oldest(self, instruments: Collection[str], most: int) -> dict[int, Item]:
        """By row, the first items of these instruments that make one piece."""
        query = "SELECT id FROM items WHERE instrument = ? AND id > ? ORDER BY id LIMIT ?"
        own = [
            self._db.execute(query, (name, self._delivered.get(name, 0), most)).fetchall()
            for name in instruments
        ]
        found: dict[int, Item] = {}
        axes: dict[bytes, bytes] = {}
        size, run = 0, None
        for (row,) in islice(heapq.merge(*own), most):
            item = self._item("items", row, axes)
            size += len(item.body)
            if found and (
                item.stamp.run != run or size + sum(map(len, axes.values())) > MOST_BYTES
            ):
                break
            found[row], run = item, item.stamp.run
        return found

    @_in_thread
    def after(self, row: int) -> dict[int, Item]:
        """By row, the next few items of any instrument."""
        query = "SELECT id FROM items WHERE id > ? ORDER BY id LIMIT 100"
        rows, axes = self._db.execute(query, (row,)).fetchall(), dict[bytes, bytes]()
        return {each: self._item("items", each, axes) for (each,) in rows}

    @_in_thread
    def remove(self, delivered: Mapping[int, Item]) -> None:
        """Pass over what `oldest` gave. If it stays on disk, the service will know it again."""
        self._pass_over(delivered)
        with suppress(sqlite3.OperationalError):
            with self._writing() as db:
                query = "DELETE FROM items WHERE instrument = ? AND id <= ?"
                db.executemany(query, self._delivered.items())
            if self._axes_size > min(_AXES_KEPT, self.limit // 4):
                self._forget_unused_axes()
            spare = self._number("freelist_count") - 2 * RESERVE // _PAGE
            if spare > 0 and not self.depths:
                db.executescript(f"PRAGMA incremental_vacuum({spare + RESERVE // _PAGE})")

    @_in_thread
    def set_aside(self, row: int, item: Item, reason: str) -> None:
        if self._refused_size > self.limit // 10:
            raise SpoolError(
                f"what is set aside fills a tenth of the spool {self.path}: mend its cause, or "
                "run `brothwatch spool remove-refused`"
            )
        with self._writing() as db:
            db.execute("INSERT INTO refused SELECT *, ? FROM items WHERE id = ?", (reason, row))
            db.execute("DELETE FROM items WHERE id = ?", (row,))
        self._pass_over({row: item})
        self._refused_size += size_of(item)
        self.refused = {**self.refused, item.instrument: self.refused.get(item.instrument, 0) + 1}

    @_in_thread
    def set_aside_items(self) -> dict[int, tuple[Item, str]]:
        """By row, each with why it was refused."""
        rows = self._db.execute("SELECT id, reason FROM refused ORDER BY id").fetchall()
        axes: dict[bytes, bytes] = {}
        return {row: (self._item("refused", row, axes), reason) for row, reason in rows}

    @_in_thread
    def forget_set_aside(self, rows: Collection[int]) -> None:
        with self._writing() as db:
            db.executemany("DELETE FROM refused WHERE id = ?", [(each,) for each in rows])
        self._count()

    @_in_thread
    def runs(self) -> list[str]:
        """Those with items that wait, oldest first."""
        query = "SELECT run FROM items GROUP BY run ORDER BY min(id)"
        return [run for (run,) in self._db.execute(query)]

    @_in_thread
    def keep_timings(self, timings: Mapping[str, Timing]) -> None:
        """Put these last, in this order. They are in force even if they cannot be written."""
        self.timings = {r: t for r, t in self.timings.items() if r not in timings} | dict(timings)
        with suppress(sqlite3.OperationalError), self._writing() as db:
            db.execute(
                "DELETE FROM runs WHERE run NOT IN (SELECT run FROM items UNION "
                "SELECT run FROM refused)"
            )
            rows = [(run, each.offset, each.guessed) for run, each in timings.items()]
            db.executemany("REPLACE INTO runs VALUES (?, ?, ?)", rows)

    @_in_thread
    def notes(self, instrument: str) -> dict[str, str]:
        query = "SELECT key, note FROM notes WHERE instrument = ?"
        return dict(self._db.execute(query, (instrument,)))

    @_in_thread
    def keep_notes(self, instrument: str, notes: Mapping[str, str | None]) -> None:
        """None removes one."""
        with self._writing() as db:
            for key, note in notes.items():
                db.execute("DELETE FROM notes WHERE instrument = ? AND key = ?", (instrument, key))
                if note is not None:
                    db.execute("INSERT INTO notes VALUES (?, ?, ?)", (instrument, key, note))

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._db as db:
            db.execute("BEGIN EXCLUSIVE")
            yield db

    def _refuse_over_limit(self, depths: Mapping[str, Depth], spare: int = 0) -> None:
        size = sum(each.size for each in depths.values()) + self._axes_size + self._refused_size
        if self.depths and size > self.limit - spare:
            raise SpoolError(
                f"the spool {self.path} has reached its limit of {self.limit / MEGABYTE:g} MB: "
                "restore the way to the database, or raise spool_limit_mb"
            )

    def _forget_unused_axes(self) -> None:
        used = "SELECT axis FROM items UNION SELECT axis FROM refused EXCEPT SELECT NULL"
        self._db.execute(f"DELETE FROM axes WHERE digest NOT IN ({used})")
        self._axes_size = self._size("document", "axes")

    def _size(self, column: str, table: str) -> int:
        query = f"SELECT total(length({column}) + {_ROW_BYTES}) FROM {table}"
        return int(self._db.execute(query).fetchone()[0])

    def _let_go(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = None

    def _number(self, pragma: str) -> int:
        return int(self._db.execute(f"PRAGMA {pragma}").fetchone()[0])

    def _is_new(self) -> bool:
        application, version = self._number("application_id"), self._number("user_version")
        if not (application or self._number("schema_version")):
            return True
        if application != _APPLICATION:
            raise SpoolError(f"{self.path} is not a spool: name another file")
        if version > FORMAT:
            raise SpoolError(
                f"the spool {self.path} has format {version}, and this release reads {FORMAT}: "
                "empty it with the release that wrote it"
            )
        return False

    def _reserve(self) -> None:
        """Take the disk space now, for the file and, by rewriting pages, for its journal."""
        wanted = min(RESERVE, self.limit)
        statements = [
            f"INSERT INTO ballast VALUES (zeroblob({_JOURNAL}))",
            f"UPDATE ballast SET bytes = randomblob({_JOURNAL})",
        ]
        if (self._number("freelist_count") * _PAGE) < wanted:
            statements.append(f"INSERT INTO ballast VALUES (zeroblob({wanted}))")
        try:
            for statement in statements:
                self._db.execute(statement)
        finally:
            self._db.execute("DELETE FROM ballast")

    def _count(self) -> None:
        query = (
            f"SELECT instrument, count(*), count(axis), sum(length(body) + {_ROW_BYTES}) "
            "FROM items GROUP BY instrument"
        )
        self.depths = {name: Depth(*depth) for name, *depth in self._db.execute(query)}
        self._delivered = {}
        self._axes_size = self._size("document", "axes")
        self._refused_size = self._size("body", "refused")
        query = "SELECT instrument, count(*) FROM refused GROUP BY instrument"
        self.refused = dict(self._db.execute(query))
        rows = self._db.execute("SELECT * FROM runs ORDER BY rowid")
        self.timings = {run: Timing(offset=by, guessed=bool(guess)) for run, by, guess in rows}

    def _item(self, table: str, row: int, axes: dict[bytes, bytes]) -> Item:
        query = f"SELECT {_ITEM} FROM {table} WHERE id = ?"
        name, run, number, at, digest, body = self._db.execute(query, (row,)).fetchone()
        if digest and digest not in axes:
            query = "SELECT document FROM axes WHERE digest = ?"
            (document,) = self._db.execute(query, (digest,)).fetchone() or (b"",)
            whole = hashlib.sha256(document).digest().startswith(digest)
            axes[digest] = document if whole else b"damaged"
        return Item(name, Stamp(run, number, at), digest and axes[digest], body)

    def _pass_over(self, items: Mapping[int, Item]) -> None:
        depths = dict(self.depths)
        for row, item in items.items():
            self._delivered[item.instrument] = row
            depths[item.instrument] = depths[item.instrument].plus(item, -1)
        self.depths = {name: depth for name, depth in depths.items() if depth.items}


def _explain(path: Path, error: Exception) -> str:
    match getattr(error, "sqlite_errorname", ""):
        case "SQLITE_BUSY":
            return f"another process holds the spool {path}: stop it, or give this one another"
        case "SQLITE_FULL":
            return f"the disk of the spool {path} is full: make room on it"
        case "SQLITE_NOTADB" | "SQLITE_CORRUPT":
            return f"{path} is not a spool, or is damaged: name another file, or a new one"
    return f"the spool {path} cannot be used ({error}): check its folder, rights and free space"
