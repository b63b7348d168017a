"""A database that is away, hangs or is full."""

import asyncio
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import numpy as np
import pytest
from sqlalchemy import create_engine, event, exc, make_url

from brothwatch.engine import polling
from brothwatch.spool import forwarding
from brothwatch.spool.disk import Spool
from brothwatch.store import StoreUnavailableError, schema, writing
from brothwatch_drivers.measurement import Measurement
from brothwatch_models.errors import InputError
from tests.service.collectors import TAGS, reading
from tests.service.harness import NOON, PLANT, at, eventually, spectrum
from tests.service.test_store import cut_connections

GLUCOSE = "R1.predictions.glucose"
STILL = Measurement(None, TAGS, np.array([7.0, 37.0]))


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(forwarding, "RETRY_S", 0.02)
    monkeypatch.setattr(polling, "RETRY_S", 0.02)


@contextmanager
def on_each_connection(service, pragma):
    def limit(connection, *_):
        connection.execute(f"PRAGMA {pragma}")

    store = service.engine.store
    event.listen(store._engine, "checkout", limit)
    service.run(service.engine.writer.run(lambda t: limit(t.store._connection.connection)))
    yield
    event.remove(store._engine, "checkout", limit)
    store._engine.dispose()


@contextmanager
def sqlite_away(service, request):
    path = make_url(service.database).database
    with on_each_connection(service, "busy_timeout=0"), closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def sqlite_full(service, request):
    with on_each_connection(service, "max_page_count=1"):
        body = {"values": spectrum().tolist()}
        for number in range(1000):  # Its last pages have some room.
            body["time"] = at(-number)
            if service.http.post("/instruments/raman-2/measurements", json=body).is_error:
                break
        yield


@contextmanager
def postgres_away(service, request):
    postgres, name = request.getfixturevalue("postgres"), make_url(service.database).database
    postgres.exec_driver_sql(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    cut_connections(postgres, service.database)
    yield
    postgres.exec_driver_sql(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")


@contextmanager
def postgres_full(service, request):
    """The server's own error code for a full disk, raised where a table would grow."""
    url = make_url(service.database).set(drivername="postgresql+psycopg")
    engine = create_engine(url, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql(
            "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE "
            "disk_full; END$$; CREATE TRIGGER no_room BEFORE INSERT ON measurement_values "
            "EXECUTE FUNCTION no_room()"
        )
        yield
        connection.exec_driver_sql("DROP FUNCTION no_room CASCADE")
    engine.dispose()


def drained(service):
    eventually(lambda: not service.engine.pollers.forwarder.spool.depths)


def times(service, instrument):
    return [each["time"] for each in service.items(f"/instruments/{instrument}/results")]


@pytest.mark.parametrize("outage", [sqlite_away, sqlite_full, postgres_away, postgres_full])
def test_pushes_get_503_polled_ones_wait_and_tags_go_stale(request, start, model, outage):
    database = request.getfixturevalue(outage.__name__.partition("_")[0] + "_url")
    service = start(database, "[modbus]\nport = 0\n" + PLANT)
    service.deploy(model)
    raman, tags = service.sink("raman-1"), service.sink("tags-1")
    service.run(raman.measurement(reading(0)))
    assert service.run(raman.recall()) == {}

    def glucose():
        return GLUCOSE in service.faces.table.tags and service.faces.table.reading(GLUCOSE).quality

    eventually(lambda: glucose() == "good")
    with outage(service, request):
        for minute in range(1, 21):
            service.now = NOON + minute * 60 * 10**6
            service.run(raman.measurement(reading(None, 20 - minute)))
            service.run(tags.measurement(STILL))
        service.run(raman.remember("file", "taken"))
        assert service.run(raman.recall()) == {"file": "taken"}
        push = {"time": at(1), "values": spectrum().tolist(), "dark": spectrum().tolist()}
        answer = service.http.post("/instruments/raman-2/measurements", json=push)
        assert (answer.status_code, answer.headers["retry-after"].isdecimal()) == (503, True)
        eventually(lambda: glucose() != "good")
        for _ in range(3):
            assert service.http.get(f"{service.url}/healthz").status_code == 503
            service.run(asyncio.sleep(0.25))
        assert 'spool_waiting_measurements{instrument="raman-1"} 20' in (
            service.http.get("/metrics").text
        )
    drained(service)
    assert times(service, "raman-1") == [at(60 * n) for n in range(21)]
    assert times(service, "tags-1") == [at(60 * n) for n in range(1, 21)]
    assert service.get("/instruments/raman-1/spool")["notes"] == {"file": "taken"}
    eventually(lambda: glucose() == "good")
    eventually(lambda: service.http.get(f"{service.url}/healthz").status_code == 200)
    service.call("POST", "/instruments/raman-2/measurements", push)


@pytest.mark.parametrize("told", [STILL, reading(), reading(-5), reading(900)])
def test_commit_that_is_reported_lost_and_was_not_is_not_doubled(api, monkeypatch, told):
    name = "tags-1" if told is STILL else "raman-1"
    sink, write, lies = api.sink(name), api.engine.store.write, []

    @contextmanager
    def lying():
        with write() as transaction:
            yield transaction
            stored = transaction.last_id("measurements")
        if stored and len(lies) < 3:
            lies.append(stored)
            raise StoreUnavailableError("the connection was lost")

    monkeypatch.setattr(api.engine.store, "write", lying)
    api.run(sink.measurement(told))
    drained(api)
    eventually(lambda: len(lies) == 3)
    assert len(times(api, name)) == 1


def test_database_that_hangs_holds_up_no_driver(api, monkeypatch):
    monkeypatch.setattr(polling, "PATIENCE_S", 0.05)
    sink, released = api.sink("tags-1"), threading.Event()
    hung = asyncio.run_coroutine_threadsafe(
        api.engine.writer.run(lambda _: released.wait(60)), api._loop
    )
    for _ in range(3):
        api.run(sink.measurement(STILL))
    assert not hung.done()
    released.set()
    drained(api)
    assert len(times(api, "tags-1")) == 3


def test_spool_outlasts_a_restart(api, request):
    sink = api.sink("raman-1")
    with sqlite_away(api, request):
        for number in range(3):
            api.run(sink.measurement(reading(number - 9, number)))
        api.stop()
    api.start()
    eventually(lambda: "pushes" in api.engine.pollers.forwarder.barred.get("raman-1", ""))
    api.stop()
    api.plant_file.write_text(
        api.plant_file.read_text().replace('"push"', '"folder"\npath = "."\npattern = "*.spc"', 1)
    )
    api.start()
    eventually(lambda: times(api, "raman-1") == [at(-9), at(-8), at(-7)])


def test_service_whose_spool_another_holds_polls_on_and_says_so(api, request, monkeypatch):
    monkeypatch.setattr(forwarding, "GREETING_S", 0.1)
    other = Spool(*api.engine.pollers.spool)

    async def hold():
        await other.open()

    api.run(hold())
    sink = api.sink("raman-1")
    api.run(sink.measurement(reading(-2, 1)))
    eventually(lambda: "another process" in api.get("/instruments/raman-1")["message"])
    with sqlite_away(api, request):
        waiting = asyncio.run_coroutine_threadsafe(sink.measurement(reading(-1, 2)), api._loop)
        eventually(lambda: api.engine.pollers.forwarder.away)
        assert not waiting.done()
    waiting.result(60)
    assert times(api, "raman-1") == [at(-2), at(-1)]
    api.run(other.close())
    eventually(lambda: api.get("/instruments/raman-1")["spool"]["trouble"] is None)


def test_start_on_a_full_database_names_the_cause(api, monkeypatch):
    api.push(0)
    api.stop()

    def no_room(*_):
        raise exc.OperationalError("INSERT", (), sqlite3.Error("database or disk is full"))

    with monkeypatch.context() as patch:
        patch.setattr(writing, "insert", no_room)
        with pytest.raises(InputError, match=r"cannot write to the database.*disk is full\. Check"):
            api.start()
    api.start()
    assert times(api, "raman-1") == [at(0)]


def test_commit_is_told_although_the_next_one_hangs(api, monkeypatch):
    engine, flushes, released = api.engine, [], threading.Event()
    flush = writing.Transaction.flush

    def second_measurement_hangs(transaction):
        if transaction._waiting.get(schema.measurements):
            flushes.append(transaction)
            if len(flushes) == 1:
                eventually(lambda: engine.writer.waiting == 2)
            else:
                released.wait(60)
        flush(transaction)

    monkeypatch.setattr(writing.Transaction, "flush", second_measurement_hangs)
    with ThreadPoolExecutor() as pool:
        try:
            first = pool.submit(api.push, -2)
            eventually(lambda: flushes)
            second = pool.submit(api.push, -1)
            assert first.result(20)["time"] == at(-2)
            assert not second.done()
        finally:
            released.set()
        assert second.result()["time"] == at(-1)
