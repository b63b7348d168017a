"""Backing up a running service, restoring it, moving it, and the backup before a migration."""

import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner

from brothwatch.cli import app
from brothwatch.engine.clock import HOUR
from brothwatch.store import Store, copying
from brothwatch_models.errors import InputError
from tests.service.batches import begin, course, feed, trajectory_file
from tests.service.collectors import reading
from tests.service.harness import PLANT, at, eventually
from tests.service.test_outages import sqlite_away, times
from tests.service.test_stored_database import FIXTURES

CALLS = ("/models", "/deployments", "/audit", "/alarms", "/batches", "/batches/B1/results")


def run(*arguments):
    done = CliRunner().invoke(app, ["database", *map(str, arguments)], catch_exceptions=False)
    assert done.exit_code == 0, done.output


def lived_in(service, model):
    service.deploy(model)
    service.deploy(trajectory_file(), "tags-1")
    service.post("/limits", reactor="R1", name="glucose", high=1)
    begin(service, start=-7200)
    service.post("/batches/B1/notes", kind="text", text="null \0 and é")
    feed(service, course(1, range(3)), range(3), -7200)
    service.push(-1000)
    return service


def answers(service):
    return [service.items(call) for call in CALLS] + [service.get("/measurements/4")]


def test_a_backup_under_load_restores_whole_commits(database, tmp_path, start, model):
    service = lived_in(start(database), model)
    before, stop = answers(service), threading.Event()

    def push():
        for second in range(-900, 0):
            if not stop.is_set():
                service.push(second, instrument="raman-2")

    pusher = threading.Thread(target=push)
    pusher.start()
    run("backup", tmp_path / "backup.db", "--database", database)
    stop.set()
    pusher.join()
    assert (tmp_path / "backup.db").stat().st_mode & 0o077 == 0
    content = (tmp_path / "backup.db").read_bytes()

    run("restore", tmp_path / "backup.db", "--database", tmp_path / "new.db")
    assert (tmp_path / "backup.db").read_bytes() == content
    assert (tmp_path / "new.db").stat().st_mode & 0o077 == 0
    restored = start(str(tmp_path / "new.db"))
    assert answers(restored) == before
    kept = restored.items("/reactors/R2/results")
    assert kept == service.items("/reactors/R2/results")[: len(kept)]
    assert len(restored.events("result")) == len(kept) + 4


def test_a_move_to_postgresql_runs_on(sqlite_url, postgres_url, start, model):
    old = lived_in(start(sqlite_url), model)
    with pytest.raises(InputError, match="already using"):
        run("move", postgres_url, "--database", sqlite_url)
    before = answers(old)
    old.stop()
    run("move", postgres_url, "--database", sqlite_url)
    new = start(postgres_url)
    assert answers(new) == before
    old.start()
    old.now = new.now = old.now + 2 * HOUR
    steps = [feed(each, course(1, range(5)), range(3, 5), -7200) for each in (old, new)]
    assert steps[0] == steps[1]
    with pytest.raises(InputError, match="nothing is overwritten"):
        run("restore", sqlite_url.removeprefix("sqlite:///"), "--database", postgres_url)


def test_mistakes_are_named_and_leave_nothing(api, sqlite_url, tmp_path):
    (tmp_path / "text.db").write_text("no database " * 100)
    sqlite3.connect(tmp_path / "empty.db").close()
    new = tmp_path / "new.db"
    for arguments, words in (
        (("backup", tmp_path / "text.db", "--database", sqlite_url), "not overwritten"),
        (("backup", tmp_path / "no" / "b.db", "--database", sqlite_url), "does not exist"),
        (("backup", new, "--database", tmp_path / "absent.db"), "no database"),
        (("restore", tmp_path / "text.db", "--database", new), "not a database"),
        (("restore", tmp_path / "empty.db", "--database", new), "not Brothwatch's"),
    ):
        with pytest.raises(InputError, match=words):
            run(*arguments)
    assert not [*tmp_path.glob("new*"), *tmp_path.glob("absent*")]


@pytest.mark.parametrize(
    "address", ["host=db dbname=b password=s3cret", "b:s3cret@db.example/b", "postgresql:/b"]
)
def test_a_mistyped_address_becomes_no_file(sqlite_url, tmp_path, monkeypatch, address):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    with pytest.raises(InputError, match="is no URL") as refused:
        run("move", address, "--database", sqlite_url)
    assert "s3cret" not in str(refused.value)
    assert not list(Path().iterdir())


def test_a_refused_target_is_left_as_it_is(sqlite_url, tmp_path):
    run("backup", backup := tmp_path / "monday.db", "--database", sqlite_url)
    before = backup.read_bytes()
    with pytest.raises(InputError, match="nothing is overwritten"):
        run("move", backup, "--database", sqlite_url)
    assert backup.read_bytes() == before


def test_no_new_database_takes_the_place_of_one_that_is_half_moved_away(api, tmp_path):
    live, away = Path(api.database.removeprefix("sqlite:///")), tmp_path / "away.db"
    run("backup", backup := tmp_path / "monday.db", "--database", live)
    api.push(0)
    log = Path(f"{live}-wal").read_bytes()
    live.rename(away)
    with pytest.raises(InputError, match="already using"):
        run("restore", backup, "--database", live)
    api.stop()
    Path(f"{live}-wal").write_bytes(log)  # as after a crash
    for attempt in (lambda: run("restore", backup, "--database", live), api.start):
        with pytest.raises(InputError, match="holds the last commits"):
            attempt()
    Path(f"{live}-wal").rename(f"{away}-wal")
    run("restore", backup, "--database", live)
    with closing(Store(str(away))) as old, old.read() as snapshot:
        assert snapshot.last_id("measurements") == 1


def test_a_move_leaves_no_spooled_measurement_behind(api, postgres_url, start, request):
    plant = PLANT.replace('"push"', '"folder"\npath = "."\npattern = "*.spc"', 1)
    sink, spool = api.sink("raman-1"), api.engine.pollers.spool.path
    with sqlite_away(api, request):
        api.run(sink.measurement(reading(-5)))
        api.stop()
    move = ("move", postgres_url, "--database", api.database, "--config", api.plant_file)
    with pytest.raises(InputError, match="holds 1 measurement"):
        run(*move)
    api.plant_file.write_text(plant := f"[service]\nspool = '{spool}'\n{plant}")
    run(*move)
    new = start(postgres_url, plant)
    eventually(lambda: times(new, "raman-1") == [at(-5)])


def test_sqlite_is_backed_up_before_a_migration_and_only_then(tmp_path, monkeypatch):
    script = (FIXTURES / "revision-0001.sql").read_text(encoding="utf-8")
    with closing(sqlite3.connect(tmp_path / "old.db")) as old:
        old.executescript(script)
        before = list(old.iterdump())
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr(copying, "upgrade", lambda _: 1 / 0)
        Store(str(tmp_path / "old.db"))
    assert not list(tmp_path.glob("old.revision*"))
    for name in ("old.db", "old.db", "fresh.db"):
        Store(str(tmp_path / name)).close()
    (backup,) = tmp_path.glob("*.revision-*")
    assert backup.name.startswith("old.revision-0001.")
    with closing(sqlite3.connect(backup)) as kept:
        assert list(kept.iterdump()) == before


def test_only_its_owner_can_read_a_new_database(tmp_path):
    with closing(Store(str(tmp_path / "new.db"))):
        modes = [(tmp_path / f"new.db{end}").stat().st_mode & 0o777 for end in ("", "-wal", "-shm")]
    assert modes == [0o600] * 3
