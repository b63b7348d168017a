"""`brothwatch collect` and `brothwatch spool`, as a user runs them."""

import asyncio
import json
import subprocess
import sys
from contextlib import closing

import pytest
from typer.testing import CliRunner

from brothwatch.cli import app
from brothwatch.config import load_config
from brothwatch.engine.clock import SECOND, system_clock
from brothwatch_models.errors import InputError
from tests.service.collectors import DeadEnd
from tests.service.harness import TOKEN, Process, eventually

PLANT = """
[[collectors]]
id = "lab"
token_files = { raman-1 = "raman-1.token" }

[[reactors]]
id = "R1"
[[reactors.instruments]]
id = "raman-1"
driver = "folder"
collector = "lab"
path = "exports"
pattern = "*.csv"
interval = 0.05
settle = 0.05
patience = 0.2
"""


def command(*words):
    return CliRunner().invoke(app, [str(each) for each in words], catch_exceptions=False).output


def export(folder, number):
    rows = "".join(f"{400 + n},{n * number + 0.5}\n" for n in range(40))
    (folder / "exports" / f"{number}.csv").write_text(f"shift,counts\n{rows}")


def test_files_taken_while_cut_off_arrive_once_after_a_kill(tmp_path, sqlite_url, start):
    service = start(sqlite_url, PLANT)
    service.now = system_clock() + 20 * SECOND
    (tmp_path / "exports").mkdir()
    (tmp_path / "raman-1.token").write_text(TOKEN)
    spool = tmp_path / "lab.spool"
    with Process("collect", "--url", service.url, cwd=tmp_path):
        eventually(lambda: service.get("/instruments/raman-1")["health"] == "normal")
        eventually(lambda: b"has notes of raman-1" in spool.read_bytes())
    export(tmp_path, 1)
    with closing(DeadEnd()) as nowhere, Process("collect", "--url", nowhere.url, cwd=tmp_path) as c:
        c.wait_for("Spool: lab.spool, with 0 measurements")
        eventually(lambda: b"taken/1.csv" in spool.read_bytes())
        export(tmp_path, 2)
        eventually(lambda: b"taken/2.csv" in spool.read_bytes())
        with pytest.raises(InputError, match="another process holds"):
            command("spool", "show", spool)
    assert "raman-1: 2 measurements and" in command("spool", "show", spool)
    lines = [json.loads(each) for each in command("spool", "show", spool, "--json").splitlines()]
    assert [each["values"][1] for each in lines if each["kind"] == "measurement"] == [1.5, 2.5]

    with pytest.raises(InputError, match="401"):
        command("spool", "forward", spool, "--url", service.url, "--token", "wrong")
    said = command("spool", "forward", spool, "--url", service.url, "--token", TOKEN)
    assert said == "Forwarded 2 measurements. The spool is empty.\n"
    assert [service.get(f"/measurements/{n}")["values"][1] for n in (1, 2)] == [1.5, 2.5]
    assert "Moved 0 items" in command("spool", "remove-refused", spool, "-o", tmp_path / "kept")


def test_collector_loads_no_models_and_no_database_libraries():
    script = "import sys, brothwatch.collector.running; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"sqlalchemy", "alembic", "psycopg", "fastapi", "scipy", "sklearn"} & set(loaded)
    assert "pandas" not in loaded


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('collector = "lab"', "", "no instrument has a collector"),
        ('collector = "lab"', 'collector = "lob"', "name one of lob"),
        ('"folder"', '"push"', "remove collector"),
        ("pattern", "patern", "instrument 'raman-1'.*patern"),
        ("{ raman-1 =", "{ raman-9 =", "token file for 'raman-9'"),
        ("raman-1.token", "absent", "absent cannot be read"),
        ("raman-1.token", "plant.toml", "does not hold a token"),
        ('token_files = { raman-1 = "raman-1.token" }', "", "no token for 'raman-1'"),
        ('urls = ["https://127.0.0.1"]', "", "give --url"),
        ("https://127.0.0.1", "127.0.0.1:8000", "not a service's address"),
        ("urls =", 'ca_file = "plant.toml"\nurls =', "give a PEM file"),
        ("urls =", 'spool = "absent/a.spool"\nurls =', "check its folder"),
        ("urls =", "spool_limit_mb = 0\nurls =", "spool_limit_mb"),
    ],
)
def test_mistakes_are_named_at_the_start(tmp_path, monkeypatch, old, new, words):
    monkeypatch.delenv("BROTHWATCH_TOKEN", raising=False)
    monkeypatch.setattr(
        "brothwatch.cli.collect.run_until_stopped", lambda work, _: asyncio.run(work)
    )
    plant = PLANT.replace("token_files", 'urls = ["https://127.0.0.1"]\ntoken_files')
    (tmp_path / "plant.toml").write_text(plant.replace(old, new))
    (tmp_path / "raman-1.token").write_text(TOKEN)
    with pytest.raises(InputError, match=words):
        command("collect", "lab", "--config", tmp_path / "plant.toml")


def test_service_does_not_make_a_collectors_driver(tmp_path):
    path = tmp_path / "plant.toml"
    path.write_text(PLANT.replace('"folder"', '"installed-only-there"'))
    assert load_config(path).plant.instruments["raman-1"].poller is None
    assert "installed-only-there on the collector lab" in command("check", path)
    with pytest.raises(InputError, match="not installed"):
        command("check", path, "--collector", "lab")


@pytest.fixture
def check(tmp_path):
    """Check the collector with these addresses, and its own copy of the plant file."""
    (tmp_path / "exports").mkdir()
    export(tmp_path, 1)

    def check(*urls, token=TOKEN, name="lab"):
        plant = PLANT.replace("token_files", f"urls = {json.dumps(urls)}\ntoken_files")
        (path := tmp_path / "own.toml").write_text(plant.replace('"lab"', f'"{name}"'))
        (tmp_path / "raman-1.token").write_text(token)
        app(["check", str(path), "--collector", name, "--connect"], standalone_mode=False)

    return check


def test_check_tries_each_address_and_token(sqlite_url, start, check, capsys):
    service = start(sqlite_url, PLANT)
    check(service.url)
    assert "accepts each token" in capsys.readouterr().out
    with closing(DeadEnd()) as nowhere:
        for more, changed, said in (
            ((), {"token": "another"}, "raman-1: the service refused (401)"),
            ((), {"name": "other"}, "is read by the collector 'lab'"),
            ((nowhere.url,), {}, f"{nowhere.url} cannot be reached"),
        ):
            with pytest.raises(InputError, match="would not get through"):
                check(service.url, *more, **changed)
            printed = capsys.readouterr().out
            assert said in printed
            assert "raman-1: works" in printed
    assert service.items("/reactors/R1/results") == []


def test_check_takes_a_standby_beside_the_active_service(postgres_url, standby, check, capsys):
    active, waiting = standby(postgres_url, PLANT), standby(postgres_url, PLANT)
    check(waiting.url, active.url)
    assert f"{waiting.url}: is reached, but takes nothing" in capsys.readouterr().out
    with pytest.raises(InputError, match="would not get through"):
        check(waiting.url)
