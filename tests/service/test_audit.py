"""The audit trail: what it records, that it only grows, and that tampering shows."""

import csv
import hashlib
import io
import json
import sqlite3
from contextlib import closing

import pytest
from sqlalchemy.exc import DBAPIError

from brothwatch.store import Database
from tests.service.harness import PLANT, at
from tests.service.test_accounts import bearer, token_for
from tests.service.test_stored_database import FIXTURES


def busy(service, model):
    service.deploy(model)
    service.post("/batches", id="=1+1", reactor="R1", started_at=at(-100), conditions={"x": 1})
    service.post("/limits", reactor="R1", name="glucose", high=1)
    service.call("PATCH", "/limits/1", {"high": 2}, params={"reason": "=Trop bas, é"})
    service.push(0)
    service.post("/alarms/1/acknowledge", comment="null \0")
    service.post("/batches/=1+1/samples", time=at(-5), values={"glucose": 3, "lactate": "< 1"})
    service.post("/session", token=token_for(service, "viewer")["secret"])
    service.post("/batches/=1+1/end")
    return service


def tamper(database, *statements):
    """As someone with all rights on the database would."""
    with closing(Database(database)) as opened, opened._engine.begin() as connection:
        if database.startswith("sqlite"):
            unguard = [f"DROP TRIGGER IF EXISTS audit_no_{each}" for each in ("update", "delete")]
        else:
            unguard = ["ALTER TABLE audit DISABLE TRIGGER USER"]
        for statement in (*unguard, *statements):
            connection.exec_driver_sql(statement)


def test_entries_are_sealed_as_the_manual_says_and_exported_as_text(service, model):
    entries = busy(service, model).items("/audit")
    (adjusted,) = service.items("/audit", subject="limits/1", newest_first=True, limit=1)[:1]
    assert (adjusted["old"]["high"], adjusted["new"]["high"]) == (1, 2)
    assert [each["id"] for each in entries if each["reason"] == "=Trop bas, é"] == [adjusted["id"]]
    assert {e["subject"] for e in service.items("/audit", subject="batches")} == {"batches/1"}
    assert [each["action"] for each in service.items("/audit", who="viewer")] == ["sign in"]
    assert service.items("/audit", **{"from": at(1)}) == []

    def compact(value):
        return json.dumps(value, separators=(",", ":"), ensure_ascii=False)

    seal = ""
    for each in entries:
        texts = [each[key] and compact(each[key]) for key in ("old", "new", "reason")]
        cells = [seal, each["id"], service.now, each["who"], each["action"], each["subject"]]
        seal = hashlib.sha256(compact(cells + texts).encode()).hexdigest()
        assert each["seal"] == seal
    intact = {"intact": True, "entries": len(entries), "seal": seal, "faults": []}
    assert service.get("/audit/verification", seal=entries[2]["seal"]) == intact

    rows = list(csv.DictReader(io.StringIO(service.http.get("/audit.csv").text)))
    assert [json.loads(row["new"]) for row in rows] == [each["new"] for each in entries]
    assert rows[adjusted["id"] - 1]["reason"] == "'=Trop bas, é"


def test_the_database_refuses_to_change_an_entry(service, database):
    statements = ["UPDATE audit SET who = 'x'", "DELETE FROM audit"]
    with closing(Database(database)) as opened:
        for statement in statements + ["TRUNCATE audit"] * database.startswith("postgres"):
            with pytest.raises(DBAPIError, match="only grows"), opened._engine.begin() as writing:
                writing.exec_driver_sql(statement)


def test_each_kind_of_tampering_is_named(service, database, model):
    last = len(busy(service, model).items("/audit"))

    def faults():
        return service.get("/audit/verification")["faults"]

    for statement, fault in (
        (f"DELETE FROM audit WHERE id = {last}", f"entry {last} has been removed"),
        ("UPDATE audit SET who = 'other' WHERE id = 7", "entry 7 has been edited"),
        ("UPDATE audit SET new = 'no JSON' WHERE id = 1", "entry 1 has been edited"),
        ("DELETE FROM audit WHERE id IN (3, 4)", "entries 3 to 4 have been removed"),
        ("UPDATE limits SET high = 9", "limits/1 has been changed with no entry: high"),
        ("DELETE FROM samples", "samples/1 has been removed"),
        (
            "INSERT INTO principals VALUES ('x', 'administrator', '', false)",
            "principals/x has been",
        ),
        ("UPDATE model_files SET content = 'x'", "is not the file that was uploaded"),
        ("DELETE FROM model_files", "the file of model"),
        ("UPDATE tokens SET expires_at = 9000000000000000", "tokens/2 has been changed"),
    ):
        assert not any(fault in each for each in faults())
        tamper(database, statement)
        assert any(fault in each for each in faults()), faults()
    service.restart()
    service.post("/batches", id="B2", reactor="R2")
    assert f"entry {last} has been removed" in faults()
    tamper(database, "UPDATE batches SET conditions = 'no JSON' WHERE id = 'B2'")
    assert "batches/2 has been changed with no entry: conditions" in faults()


def test_the_command_checks_a_migrated_database_and_a_noted_seal(tmp_path, start, brothwatch):
    path = tmp_path / "old.db"
    with closing(sqlite3.connect(path)) as old:
        old.executescript((FIXTURES / "revision-0001.sql").read_text(encoding="utf-8"))
    assert "start the service" in brothwatch("verify", "--database", path, check=False).stderr
    service = start(str(path))
    service.post("/batches", id="B9", reactor="R2")
    seal = brothwatch("verify", "--database", path).stdout.split()[-1]
    assert seal == service.items("/audit")[-1]["seal"]
    cut_short = brothwatch("verify", "--database", path, "--seal", seal[:8], check=False)
    assert (cut_short.stdout, "all 64 characters" in cut_short.stderr) == ("", True)
    done = brothwatch("verify", "--database", path, "--seal", seal[::-1], check=False)
    assert (done.returncode, "rewritten" in done.stdout) == (1, True)


def test_a_second_person_approves_before_a_model_goes_live(sqlite_url, start, model):
    service = start(sqlite_url, "[service]\nrequire_approval = true\n" + PLANT)
    second, uploaded = bearer(token_for(service, "scientist")), service.upload(model)
    wish = {"model": uploaded, "instrument": "raman-1"}
    approval = (f"/models/{uploaded}/approve", {"reason": "Checked the report."})
    assert "approve" in service.refused(409, "POST", "/deployments", wish)
    service.post("/deployments", **wish, mode="shadow")
    promotion = (f"/models/{uploaded}/promote", {"instrument": "raman-1"})
    assert "approve" in service.refused(409, "POST", *promotion)
    assert "another person" in service.refused(409, "POST", *approval)
    assert service.get(f"/models/{uploaded}")["awaits_approval"] is True

    assert service.call("POST", *approval, headers=second)["approved_by"] == "scientist"
    service.call("POST", *promotion)
    assert service.push(0)["predictions"]["glucose"]["model"] == uploaded
    entry = service.items("/audit", subject="models")[-1]
    assert (entry["who"], entry["reason"]) == ("scientist", "Checked the report.")
