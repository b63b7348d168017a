"""Catching up, workers, trend blocks and retention in one random history.

BROTHWATCH_TEST_MIXED=10, or 10-20, runs more seeds.
"""

import logging
import os
import random

import pytest

from brothwatch.engine import packing, rebuilding, slices
from brothwatch.engine.slow import catching_up, lanes
from tests.service.databases import costly_on
from tests.service.histories import Days, model_files, recomputed
from tests.service.lanes import settled
from tests.service.test_retention import DAY, prune
from tests.service.test_trend_blocks import forget, pack_all
from tests.service.test_trends import as_rows, from_results

SEEDS = range(*map(int, os.environ.get("BROTHWATCH_TEST_MIXED", "1").split("-")))


@pytest.mark.parametrize("seed", SEEDS)
@costly_on("postgres")
def test_all_that_is_served_follows_from_what_is_stored(
    seed, service, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(rebuilding, "_AT_ONCE", 7)
    monkeypatch.setattr(slices, "AT_ONCE", 2)
    monkeypatch.setattr(slices, "_PAGE", 3)
    monkeypatch.setattr(packing, "RESULTS_A_BLOCK", 6)
    monkeypatch.setattr("brothwatch.engine.columns._HANDFUL", 0)
    monkeypatch.setattr("brothwatch.engine.series.SHORT", 8)
    seed = 2 * seed + service.database.startswith("sqlite")
    rng = random.Random(seed)
    days = Days(service, seed, rng.sample([*model_files()], seed // 2 % 3))
    for week in range(2):
        for _ in range(3):
            # The seed, and not the machine, decides what comes between two slices.
            with monkeypatch.context() as patch:
                patch.setattr(lanes, "_one_slice", lambda _: None)
                for _ in range(30):
                    days.live(1)
                    for _ in range(rng.choice([0, 1, 2])):
                        service.run(service.engine.writer.run(catching_up.advance))
            service.engine.lanes.wake("behind")
            settled(service)
            pack_all(service)
            service.get("/reactors/R1/trends")
        if not week:
            found = recomputed(service.database)
            assert (found["faults"], found["not_recomputed"]) == ([], {})
            service.http.post(f"/batches/B{days._batches}/end")
            for alarm in service.items("/alarms"):
                service.http.post(f"/alarms/{alarm['id']}/acknowledge", json={"comment": "seen"})
            days._now += 9 * DAY
            service.set_clock(days._now)
            for what in rng.sample(["spectra", "results", "events"], 2):
                print(prune(service, what, 2, include_sampled=rng.random() < 0.5))
            days._now -= 9 * DAY * (rng.random() < 0.5)
    trends = service.get("/reactors/R1/trends")
    assert as_rows(trends["series"]) == from_results(service, "/reactors/R1")
    forget(service)
    assert service.get("/reactors/R1/trends") == trends
    found = recomputed(service.database)
    assert found["faults"] == []
    assert all(cause.endswith("_deleted") for cause in found["not_recomputed"]), found
    assert [e.getMessage() for e in caplog.records if e.levelno >= logging.ERROR] == []
    latest = service.get("/reactors/R1/latest")
    service.restart()
    assert service.get("/reactors/R1/latest") | {"event_id": 0} == latest | {"event_id": 0}
    service.engine.store.back_up(tmp_path / "backup.db")
    assert recomputed(str(tmp_path / "backup.db")) == found
