import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from brothwatch.store import Store, schema
from brothwatch.store.records import Event, Header, Output, Revision
from brothwatch_models.errors import InputError
from tests.service.harness import at, eventually, receive, spectrum


def test_migrations_build_the_schema(empty_database):
    with closing(Store(empty_database)) as store, store.read() as snapshot:
        context = MigrationContext.configure(
            snapshot._connection,
            opts={"include_name": lambda name, *_: name not in ("lease", "mailbox")},
        )
        assert compare_metadata(context, schema.metadata) == []


def test_durability_is_read_back_from_the_writing_connection(service, database):
    sqlite = database.startswith("sqlite")
    expected = "journal_mode=wal, synchronous=FULL" if sqlite else "synchronous_commit=on"
    assert service.get("/service")["durability"] == expected


def test_second_store_is_refused_until_the_first_lets_go(database):
    with closing(Store(database)), pytest.raises(InputError, match="already using"):
        Store(database)
    Store(database).close()


def test_snapshot_stands_still_and_a_failed_write_leaves_nothing(database):
    with closing(Store(database)) as store:
        with store.read() as snapshot:
            assert snapshot.last_id("events") == 0
            with store.write() as transaction:
                transaction.add_event(Event(1, None, "{}"))
            assert snapshot.last_id("events") == 0
        with pytest.raises(ZeroDivisionError), store.write() as transaction:  # noqa: PT012
            transaction.add_event(Event(2, None, "{}"))
            transaction.last_id("events") / 0
        with store.read() as snapshot:
            assert snapshot.last_id("events") == 1


def cut_connections(postgres, url):
    name = url.partition("?")[0].rpartition("/")[2]
    postgres.exec_driver_sql(
        f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'"
    )


def test_service_rides_out_a_lost_connection(postgres, postgres_url, start, model):
    service = start(postgres_url)
    service.deploy(model)
    with service.stream() as socket:
        service.push(-1)
        cut_connections(postgres, postgres_url)
        body = {"time": at(0), "values": spectrum().tolist()}
        route = "/instruments/raman-1/measurements"
        eventually(lambda: service.http.post(route, json=body).status_code != 503)
        assert [receive(socket)["data"]["time"] for _ in range(2)] == [at(-1), at(0)]
    with pytest.raises(InputError, match="already using"):
        Store(postgres_url)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("mysql://user:secret@127.0.0.1/db", "'mysql' is not supported"),
        ("sqlite://", "in memory"),
        ("sqlite:///{folder}/absent/a.db", "does not exist"),
        ("sqlite:///{folder}/text.db", "not a database"),
        ("sqlite:///{folder}/newer.db", "newer Brothwatch"),
        ("postgresql://user:secret@/db?host={folder}", "cannot open"),
    ],
)
def test_unusable_database_is_named_without_its_password(tmp_path, url, cause):
    (tmp_path / "text.db").write_text("some notes " * 100)
    Store(str(tmp_path / "newer.db")).close()
    with closing(sqlite3.connect(tmp_path / "newer.db")) as newer, newer:
        newer.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(InputError, match=cause) as refused:
        Store(url.format(folder=tmp_path))
    assert "user:secret" not in str(refused.value)
    assert (tmp_path / "text.db").read_text() == "some notes " * 100


@pytest.mark.parametrize(
    ("record", "table"),
    [
        (Header, schema.measurements),
        (Revision, schema.revisions),
        (Output, schema.outputs),
        (Event, schema.events),
    ],
)
def test_records_that_are_inserted_by_position_have_their_tables_order(record, table):
    assert record._fields == tuple(table.columns.keys())


_WITH_LITTLE_ROOM = """
import resource, sys
from brothwatch.store.database import Database, Store, StoreUnavailableError
store = Store(sys.argv[1])
reader = Database(sys.argv[1])
reader.revision()  # Closing the last connection would empty the log too.
resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))
for number in range(300):
    try:
        with store.write() as transaction:
            transaction.save_states({("count", "of commits"): number})
        print("stored")
    except StoreUnavailableError:
        print("refused")
"""


def test_sqlite_reuses_a_log_that_cannot_grow(sqlite_url):
    command = [sys.executable, "-c", _WITH_LITTLE_ROOM, sqlite_url]
    outcomes = Counter(subprocess.check_output(command, text=True).split())
    assert 0 < outcomes["refused"] < 10
