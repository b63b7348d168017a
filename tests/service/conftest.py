import os
import uuid
from contextlib import contextmanager

import pytest
from sqlalchemy import NullPool, create_engine, make_url

from brothwatch.engine import duty
from brothwatch.store import copying, lease
from tests.opcua import rig
from tests.service.databases import BOTH, migrated_file
from tests.service.harness import PLANT, ThreadService, model_file
from tests.service.leases import DatabaseLine


@pytest.fixture(scope="session")
def postgres():
    """An administrator's connection to the PostgreSQL server."""
    url = os.environ.get("BROTHWATCH_TEST_POSTGRES")
    if not url:
        pytest.skip("no PostgreSQL server: install one and use `make test`")
    url = make_url(url).set(drivername="postgresql+psycopg")
    engine = create_engine(url, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        yield connection
    engine.dispose()


@contextmanager
def _new_database(postgres, template="template1"):
    name = f"test_{uuid.uuid4().hex}"
    postgres.exec_driver_sql(f"CREATE DATABASE {name} TEMPLATE {template}")
    yield postgres.engine.url.set(database=name)
    postgres.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")


def _as_users_write_it(url):
    return url.set(drivername="postgresql").render_as_string(hide_password=False)


@pytest.fixture
def postgres_url(postgres):
    with _new_database(postgres) as url:
        yield _as_users_write_it(url)


@pytest.fixture(scope="session")
def migrated_template(postgres):
    with _new_database(postgres) as url:
        with create_engine(url, poolclass=NullPool).begin() as connection:
            copying.upgrade(connection)
        yield url.database


@pytest.fixture
def migrated_url(postgres, migrated_template):
    """A PostgreSQL database with the tables and no rows. Migrating takes longer than most tests."""
    with _new_database(postgres, migrated_template) as url:
        yield _as_users_write_it(url)


@pytest.fixture
def line(postgres_url):
    """A way to the database that can fail."""
    made = DatabaseLine(postgres_url)
    yield made
    made.come_back()
    made.close()


@pytest.fixture
def quick_leases(monkeypatch):
    """Renewals come sooner. No lease runs out by itself, however slow the machine."""
    times = {
        "RENEW_S": 0.05,
        "SIGN_OF_LIFE_S": 0.3,
        "HELD_S": 70,
        "PARTING_S": 190,
        "EXPIRED_S": 200,
    }
    for name, seconds in times.items():
        monkeypatch.setattr(lease, name, seconds)


@pytest.fixture
def sqlite_url(tmp_path):
    (tmp_path / "test.db").write_bytes(migrated_file())
    return f"sqlite:///{tmp_path / 'test.db'}"


@pytest.fixture(params=BOTH)
def database(request):
    return request.getfixturevalue("sqlite_url" if request.param == "sqlite" else "migrated_url")


@pytest.fixture(params=BOTH)
def empty_database(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'test.db'}"
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def start(tmp_path):
    """Start a service on a database and a plant file's text."""
    started = []

    def start(database, plant=PLANT):
        started.append(ThreadService(tmp_path, database, plant))
        return started[-1].start()

    yield start
    for each in started:
        each.close()


@pytest.fixture
def service(database, start):
    return start(database)


@pytest.fixture
def api(sqlite_url, start):
    """A service for tests to which the kind of database is nothing."""
    return start(sqlite_url)


@pytest.fixture(scope="session")
def model():
    return model_file()


@pytest.fixture
def standby(tmp_path, quick_leases, monkeypatch):
    """Start a service as `serve --standby` would, with a folder of its own."""
    started = []
    # A busy machine is no freeze.
    monkeypatch.setattr(duty, "SIGN_OF_LIFE_S", lease.HELD_S)

    def start(database, plant=PLANT):
        folder = tmp_path / str(len(started))
        rig.trust(folder) if "[opcua]" in plant else folder.mkdir()
        started.append(ThreadService(folder, database, plant, standby=True))
        return started[-1].start()

    yield start
    for each in reversed(started):
        each.close()
