"""A database that a release wrote opens whole. Its fixtures are never written anew."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from brothwatch.store import Database
from tests.service.batches import feed, process_alarms
from tests.service.harness import PLANT, eventually
from tests.service.histories import recomputed
from tests.service.lanes import settled
from tests.service.test_trajectories import UPSET
from tests.service.test_trend_blocks import forget, pack_all
from tests.service.test_webhooks import TABLE, receivers  # noqa: F401

FIXTURES = Path(__file__).parent / "fixtures"


def holds(now, then):
    """Whether an answer still says all that it said. It may say more."""
    if isinstance(then, dict):
        return all(key == "event_id" or holds(now[key], each) for key, each in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


def restore(revision, tmp_path, database):
    with closing(sqlite3.connect(tmp_path / "old.db")) as old:
        old.executescript((FIXTURES / f"revision-{revision}.sql").read_text(encoding="utf-8"))
    with closing(Database(str(tmp_path / "old.db"))) as old, closing(Database(database)) as own:
        old.copy_into(own, lambda _: None)
        assert own.revision() == revision


@pytest.mark.parametrize("revision", ["0001", "0005", "0008"])
def test_old_database_gives_its_answers_and_its_batch_runs_on(
    tmp_path, start, empty_database, revision
):
    restore(revision, tmp_path, empty_database)
    service = start(empty_database)
    assert service.get("/audit/verification")["faults"] == []
    answers = json.loads((FIXTURES / f"revision-{revision}.json").read_text(encoding="utf-8"))
    assert [call for call in answers if not holds(service.call("GET", call), answers[call])] == []
    trends = service.get("/reactors/R1/trends")
    assert trends["series"]
    pack_all(service)
    forget(service)
    assert service.get("/reactors/R1/trends") == trends

    assert all(
        each["trajectory"]["quality"] == "good" for each in feed(service, UPSET, range(7, 16))
    )
    assert [each["active"] for each in process_alarms(service, reactor="R1")] == [False, False]
    assert service.push(0)["predictions"]["glucose"]["value"] == pytest.approx(3, abs=0.02)


def test_work_that_a_release_left_waiting_is_done(tmp_path, start, receivers):  # noqa: F811
    """On R2, a transferred model in the slow lane feeds an advice. A webhook is owed an alarm."""
    sqlite_url = f"sqlite:///{tmp_path / 'restored.db'}"
    restore("0008", tmp_path, sqlite_url)
    service = start(sqlite_url, PLANT + TABLE.format("pager", receivers[0].url))
    settled(service)
    last = service.items("/batches/fed/results")[-1]
    assert last["predictions"]["glucose"]["value"] == pytest.approx(3.3, abs=0.02)
    assert last["advice"]["feed_rate"]["quality"] == "good"
    assert eventually(lambda: receivers[0].taken)[0]["data"]["alarm"]["kind"] == "high"
    found = recomputed(sqlite_url)
    assert found["faults"] == []
    assert found["not_recomputed"] == {"spectra_deleted": 2, "results_deleted": 2}
