"""Recomputing results: every honest history passes, and every edit shows."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest
from typer.testing import CliRunner

from brothwatch.cli import app
from brothwatch.engine import rebuilding
from brothwatch.store import Database
from brothwatch_models.model_file import dump_model
from tests.nutrients.cultures import fitted
from tests.nutrients.stored import enter
from tests.service.batches import begin, course, feed, trajectory_file
from tests.service.databases import costly_on
from tests.service.harness import ThreadService, at, model_file, spectrum
from tests.service.histories import Days, model_files, recomputed
from tests.service.lanes import settled
from tests.service.test_audit import tamper
from tests.service.test_stored_database import FIXTURES


def assert_verified(service):
    found = recomputed(service.database)
    assert (found["faults"], found["not_recomputed"]) == ([], {})
    assert found["verified"] + found["without_output"] == len(service.items("/reactors/R1/results"))
    assert found["verified"] > found["without_output"]
    for each in found["batches"]:
        if each["batch"]:
            assert recomputed(service.database, each["batch"])["batches"] == [each]
    return found


def verify(database, *options):
    return CliRunner().invoke(app, ["verify", "--database", str(database), *options])


@pytest.mark.parametrize("seed", range(int(os.environ.get("BROTHWATCH_TEST_HISTORIES", "1"))))
@costly_on("sqlite")
def test_an_honest_history_is_verified(seed, service, monkeypatch):
    monkeypatch.setattr(rebuilding, "_AT_ONCE", 7)
    Days(service, 2 * seed + service.database.startswith("sqlite")).live(200)
    settled(service)
    assert_verified(service)


def test_outputs_from_the_slow_lane_are_verified(api):
    forecast = {"model": api.upload(dump_model(fitted())), "reactor": "R1"}
    enter(api, 20, -96 * 3600, day=4)
    api.post("/deployments", **forecast)
    api.deploy(model_file(), lane="slow")
    api.post("/deployments", model=api.upload(model_files()["trajectory"][0]), reactor="R1")
    for second in range(4):
        api.push(second, spectrum(seed=second))
    settled(api)
    api.post("/batches/B20/samples", time=at(-60), values={"glucose": 20}, units={"glucose": "mM"})
    settled(api)
    assert "forecasts" in api.get("/results/4")
    assert assert_verified(api)["verified"] == 4

    tamper(api.database, "UPDATE samples SET withdrawn = true")
    assert recomputed(api.database)["faults"] == [], "the trail has the samples as they were"
    tamper(api.database, rewritten('"value":', '"value":null,"was":', "deployment = 1"))
    assert recomputed(api.database)["faults"][0]["name"].startswith("forecasts.")


@pytest.mark.parametrize("revision", ["0001", "0005"])
def test_a_released_database_is_verified_and_so_is_what_follows(tmp_path, start, revision):
    with closing(sqlite3.connect(path := tmp_path / "old.db")) as old:
        old.executescript((FIXTURES / f"revision-{revision}.sql").read_text(encoding="utf-8"))
    service = start(str(path))
    before = assert_verified(service)["verified"]
    feed(service, course(7), range(7, 10))
    assert assert_verified(service)["verified"] == before + 3
    tamper(f"sqlite:///{path}", "UPDATE outputs SET body = replace(body, 'good', 'bad')")
    assert recomputed(service.database)["faulty"] >= before


def as_an_earlier_release_left_it(database):
    last = "INSERT INTO change_places SELECT 0, max(id) FROM measurements"
    tamper(database, "DELETE FROM rescorings", "DELETE FROM change_places", last)


def test_a_history_with_no_record_of_its_order_is_ordered_by_the_clock(api):
    Days(api, 5).live(150)
    settled(api)
    as_an_earlier_release_left_it(api.database)
    found = recomputed(api.database)
    assert found["faults"] == []
    assert set(found["not_recomputed"]) <= {"order_unknown", "computed_otherwise"}
    assert found["verified"] > sum(found["not_recomputed"].values())


@pytest.fixture(scope="module")
def honest(tmp_path_factory):
    """A backup. Measurements 1-4 are spectra, and 5-10 process values. B1 was back-dated."""
    folder = tmp_path_factory.mktemp("honest")
    with closing(ThreadService(folder, str(folder / "live.db")).start()) as service:
        service.deploy(model_file())
        service.deploy(trajectory_file(), "tags-1")
        service.deploy(model_file(seed=2), mode="shadow")
        for second in range(4):
            service.push(second - 9000, spectrum(seed=second))
        feed(service, course(3), range(3))
        begin(service)
        feed(service, course(3), range(3, 6))
        service.engine.store.back_up(folder / "backup.db")
    return folder / "backup.db"


def test_the_command_changes_nothing_and_says_what_it_did(honest):
    content = honest.read_bytes()
    plain, whole = verify(honest), verify(honest, "--batch", "B1", "--json")
    assert (plain.exit_code, whole.exit_code) == (0, 0)
    assert "No result was recomputed" in plain.stdout
    found = json.loads(whole.stdout)
    assert (found["outcome"], found["results"]["verified"]) == ("verified", 10)
    assert "Verified 10 of 10 measurements." in verify(honest, "--all").stdout
    assert "no batch 'B2'" in str(verify(honest, "--batch", "B2").exception)
    assert honest.read_bytes() == content


def rewritten(old, new, where="measurement = 2"):
    return f"UPDATE outputs SET body = replace(body, '{old}', '{new}') WHERE {where}"


def removed(number):
    tables = ("outputs", "revisions", "measurement_values")
    rows = [f"DELETE FROM {table} WHERE measurement = {number}" for table in tables]
    return [*rows, f"DELETE FROM measurements WHERE id = {number}"]


SECOND = "WHERE measurement = 2"
THIRD_SPECTRUM = "(SELECT content FROM measurement_values WHERE measurement = 3)"
MODEL_OF = "model = (SELECT model FROM deployments WHERE id = {})".format
SPECTRUM = (
    "measurement 2 (raman-1, 2026-03-02T09:30:01Z), revision 1, deployment 1: "
    "predictions.glucose.value is stored as 2.99"
)
# By what `verify` must say, the statements that earn it.
EDITS = {
    SPECTRUM: [f"UPDATE measurement_values SET content = {THIRD_SPECTRUM} {SECOND}"],
    "values cannot be read": [f"UPDATE measurement_values SET content = x'01' {SECOND}"],
    "values have been removed": [f"DELETE FROM measurement_values {SECOND}"],
    "deployment 3: predictions.glucose.value is stored as 12.99": [
        rewritten('"value":', '"value":1', "measurement = 2 AND deployment = 3")
    ],
    "revision 2, deployment 2: trajectory.t2 is stored as 9": [
        rewritten('"t2":', '"t2":9', "measurement = 6 AND revision = 2")
    ],
    "output cannot be read": [f"UPDATE outputs SET body = '[' {SECOND}"],
    "3: its output is not marked shadow": [f"UPDATE outputs SET served = true {SECOND}"],
    "1: its output has been removed": [f"DELETE FROM outputs {SECOND} AND deployment = 1"],
    "1: it has an output that no scoring made": [
        f"INSERT INTO outputs SELECT 9, 1, 1, served, body FROM outputs {SECOND} AND deployment = 1"
    ],
    "revision 2: the revision was made by no scoring": [
        f"INSERT INTO revisions SELECT 2, 2, batch, scored_at, software FROM revisions {SECOND}",
        "UPDATE measurements SET revision = 2 WHERE id = 2",
    ],
    "but scoring made 2": ["UPDATE measurements SET revision = 1 WHERE id = 6"],
    "deployment 1: predictions.glucose.value": [
        f"UPDATE model_files SET content = (SELECT content FROM model_files WHERE {MODEL_OF(3)}) "
        f"WHERE {MODEL_OF(1)}"
    ],
    "marked as deleted, with no entry": [
        """UPDATE measurements SET details = '{"deleted":{"spectra":"0"}}' WHERE id = 2"""
    ],
    "rows of R1 from 2026-03-01T06:00:00Z cannot be read": [
        "UPDATE measurements SET details = '{'"
    ],
    **{f"measurement {number} has been removed": removed(number) for number in (1, 6, 10)},
}


@pytest.mark.parametrize("expected", EDITS)
def test_an_edit_is_named(expected, honest, tmp_path):
    tamper(f"sqlite:///{shutil.copy(honest, tmp_path)}", *EDITS[expected])
    found = verify(tmp_path / honest.name, "--batch", "B1")
    assert (found.exit_code, expected in found.stdout) == (1, True), found.stdout
    assert "Verified 10 " not in found.stdout


def test_an_edit_is_named_on_postgresql(honest, postgres_url):
    with (
        closing(Database(str(honest), as_it_is=True)) as old,
        closing(Database(postgres_url)) as new,
    ):
        old.copy_into(new, lambda _: None)
    assert verify(postgres_url, "--all").exit_code == 0
    tamper(postgres_url, *EDITS[SPECTRUM], *removed(10))
    found = verify(postgres_url, "--all").stdout
    assert SPECTRUM in found
    assert "measurement 10 has been removed" in found


def test_a_value_made_to_look_like_a_failure_is_not_verified(honest, tmp_path):
    failed = rewritten('"reasons":[]', '"reasons":["the model failed: no"]')
    tamper(f"sqlite:///{shutil.copy(honest, tmp_path)}", failed)
    found = verify(tmp_path / honest.name, "--all")
    assert found.exit_code == 3
    assert "NOT RECOMPUTED: 1 of the measurements, since a model failed" in found.stdout
