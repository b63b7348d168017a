"""The lease itself: who may take it, and that nobody writes without it."""

import socket
import threading
from contextlib import ExitStack, closing

import pytest

from brothwatch.store import Database, Store, StoreUnavailableError, copying, lease, lease_sql
from brothwatch.store.records import Event
from brothwatch_models.errors import InputError
from tests.service.harness import eventually
from tests.service.leases import connect, pass_for_database, pass_for_holder, sql


@pytest.fixture
def opened(quick_leases):
    with ExitStack() as stack:
        yield lambda url, **more: stack.enter_context(closing(Store(url, **more)))


def add_event(store, number):
    with store.write() as transaction:
        transaction.add_event(Event(number, None, "{}"))
        transaction.save_states({("test", "last"): number})


def events(url):
    return [row[0] for row in sql(url, "SELECT id FROM events ORDER BY id")]


def leave_behind(url, machine):
    """The row of a holder that was killed a moment ago."""
    Store(url).close()
    sql(url, f"UPDATE lease SET renewed_at = now(), machine = '{machine}'")


def test_half_written_transaction_neither_blocks_a_takeover_nor_commits(postgres_url, line, opened):
    first = opened(line.url)
    add_event(first, 1)
    second = opened(postgres_url, standby=True)
    with pytest.raises(StoreUnavailableError, match="does not hold"):
        add_event(second, 9)

    with pytest.raises(StoreUnavailableError), first.write() as transaction:  # noqa: PT012
        # It holds the key and the row that its successor needs next.
        transaction.add_event(Event(2, None, "{}"))
        transaction.add_event(Event(3, None, "{}"))
        transaction.flush()
        transaction.save_states({("test", "last"): 3})
        line.fall_silent()
        pass_for_holder(first.lease, lease.EXPIRED_S)
        pass_for_database(postgres_url, lease.EXPIRED_S)
        eventually(lambda: second.lease.held)
        add_event(second, 2)
        line.come_back()
    assert events(postgres_url) == [1, 2]
    eventually(lambda: first.lease.epoch is None)
    assert "unrenewed" in second.lease.takeover.reason


def test_commit_checks_the_epoch_of_a_holder_that_knows_nothing(postgres_url, opened):
    store = opened(postgres_url)
    with pytest.raises(StoreUnavailableError, match="taken the lease"):  # noqa: PT012, SIM117
        with store.write() as transaction:
            transaction.add_event(Event(1, None, "{}"))
            sql(postgres_url, "UPDATE lease SET epoch = epoch + 1")
    assert events(postgres_url) == []


def test_commit_that_hangs_holds_up_no_other_thread_and_is_not_taken_for_done(
    postgres_url, line, opened
):
    def cut_once_committed():
        eventually(lambda: events(postgres_url))
        line.cut()

    store, cutting = opened(line.url), threading.Thread(target=cut_once_committed)
    with pytest.raises(StoreUnavailableError), store.write() as transaction:  # noqa: PT012
        transaction.add_event(Event(1, None, "{}"))
        transaction.flush()
        line.lose_answers()
        cutting.start()
    cutting.join()
    add_event(store, 2)
    assert events(postgres_url) == [1, 2]


def test_check_of_the_epoch_shares_the_message_of_the_commit(postgres_url, opened, tmp_path):
    store = opened(postgres_url)
    driver = store._writer.connection.dbapi_connection.pgconn
    with (tmp_path / "trace").open("w") as trace:
        driver.trace(trace.fileno())
        add_event(store, 1)
        driver.untrace()
    (commit,) = [
        each
        for each in (tmp_path / "trace").read_text().splitlines()
        if "COMMIT" in each and "\tF\t" in each
    ]
    assert "check_lease(1)" in commit


def test_lease_is_renewed_through_a_long_migration_and_transaction(
    postgres_url, opened, monkeypatch
):
    def renewed_thrice():
        seen = set()
        eventually(
            lambda: seen.update(sql(postgres_url, "SELECT renewed_at FROM lease")) or len(seen) > 3
        )

    upgrade, standbys = copying.upgrade, []
    waiting = threading.Thread(target=lambda: standbys.append(opened(postgres_url, standby=True)))

    def slowly(connection):
        upgrade(connection)
        waiting.start()
        renewed_thrice()
        assert not standbys, "it would read tables that are not there yet"

    monkeypatch.setattr(copying, "upgrade", slowly)
    store = opened(postgres_url)
    waiting.join()
    with store.write() as transaction:
        transaction.save_states({("test", "last"): 1})
        renewed_thrice()
    assert (store.lease.epoch, standbys[0].lease.epoch) == (1, None)


def test_holder_that_no_longer_works_is_replaced(postgres_url, opened):
    first, second = opened(postgres_url), opened(postgres_url, standby=True)
    first.lease.fit = lambda: False
    pass_for_holder(first.lease, lease.EXPIRED_S)
    pass_for_database(postgres_url, lease.EXPIRED_S)
    eventually(lambda: second.lease.held and first.lease.epoch is None)


def test_one_of_several_standbys_takes_over_from_a_clean_stop(postgres_url, opened):
    stores = [opened(postgres_url, standby=True) for _ in range(4)]
    for epoch in (1, 2, 3):
        (holder,) = eventually(lambda: [each for each in stores if each.lease.held])
        assert holder.lease.epoch == epoch
        add_event(holder, epoch)
        holder.close()
    assert events(postgres_url) == [1, 2, 3]


def test_start_after_a_kill_waits_out_only_another_machines_lease(
    postgres_url, opened, monkeypatch
):
    monkeypatch.setattr(lease, "EXPIRED_S", 3600)
    leave_behind(postgres_url, socket.gethostname())
    with closing(Store(postgres_url)) as store:
        assert "ended without" in store.lease.takeover.reason
    monkeypatch.setattr(lease, "EXPIRED_S", 1)
    leave_behind(postgres_url, "another-machine")
    assert "unrenewed" in opened(postgres_url).lease.takeover.reason


def test_release_from_before_the_lease_and_this_one_keep_each_other_out(postgres_url, opened):
    with connect(postgres_url) as earlier:
        assert earlier.scalar(lease_sql.TRY_LOCK)
        for standby in (False, True):
            with pytest.raises(InputError, match="already using"):
                Store(postgres_url, standby=standby)
        earlier.exec_driver_sql("SELECT pg_advisory_unlock_all()")
        opened(postgres_url)
        assert not earlier.scalar(lease_sql.TRY_LOCK)


def test_standby_with_other_tables_is_refused_or_gives_up(postgres_url, opened):
    opened(postgres_url)
    waiting = opened(postgres_url, standby=True)
    sql(postgres_url, "UPDATE lease SET version = '9.0.0', revision = '9999'")
    with pytest.raises(InputError, match=r"runs 9\.0\.0 with other tables.*stop both"):
        Store(postgres_url, standby=True)
    assert "other tables" in str(eventually(lambda: waiting.lease.failure))


def test_backup_has_no_lease(postgres_url, opened, tmp_path):
    add_event(opened(postgres_url), 1)
    with closing(Database(postgres_url)) as source:
        source.back_up(tmp_path / "backup.db")
    assert b"renewed_at" not in (tmp_path / "backup.db").read_bytes()


def test_standby_on_sqlite_is_refused_with_the_remedy(tmp_path):
    with pytest.raises(InputError, match=r"needs PostgreSQL.*database move"):
        Store(str(tmp_path / "new.db"), standby=True)
    assert not list(tmp_path.iterdir())
