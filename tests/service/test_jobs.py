"""Fitting on stored batches, in the worker."""

import numpy as np
import psutil
import pytest

from brothwatch_models.model_file import load_model
from brothwatch_models.trajectory import BatchData
from tests.service.batches import HOURS, START, begin, course, feed, trajectory_file
from tests.service.databases import costly_on
from tests.service.harness import at, eventually, spectrum


def finished(service, kind, **wish):
    job = service.post(f"/jobs/{kind}", **wish)
    eventually(
        lambda: service.get(f"/jobs/{job['id']}")["state"] not in ("waiting", "running"), 180
    )
    return service.get(f"/jobs/{job['id']}")


def store_history(service, count=20):
    for seed in range(count):
        start, values = START - (30 - seed) * 86_400, course(seed)
        notes = {"good": True, "conditions": {"seed": seed % 5}, "outcome": {"titer": 2 + seed % 5}}
        begin(service, f"good-{seed}", start, ended_at=at(start + 16 * 3600), **notes)
        feed(service, values, start=start)


@costly_on("postgres")
def test_trajectory_and_outcome_from_stored_batches(service):
    store_history(service)
    begin(service, "poor", START - 86_400, ended_at=at(START - 3600), good=False)
    feed(service, course(50, range(16)), start=START - 86_400)
    job = finished(service, "trajectory", components=2)
    assert (job["state"], job["progress"], job["error"]) == ("done", 1, None)
    expected = load_model(trajectory_file())
    assert service.get(f"/models/{job['model']}")["backtest"] == expected.summary()["backtest"]
    assert service.get(f"/models/{job['model']}/tunnels")["scores"] == expected.tunnels()["scores"]

    wish = {"targets": ["titer"], "conditions": ["seed"], "units": {"titer": "g/L"}}
    outcome = finished(service, "outcome", trajectory=job["model"], **wish)["model"]
    begin(service, conditions={"seed": 3})
    values = course(100)
    feed(service, values, range(5))
    service.post("/deployments", model=outcome, reactor="R1")
    results = feed(service, values, range(5, 10))
    service.restart()
    results += feed(service, values, range(10, 16))

    forecaster = load_model(service.http.get(f"/models/{outcome}/file").content).forecaster(
        {"seed": 3}
    )
    offline = [forecaster.step(row)["titer"] for row in BatchData("new", HOURS, values).rows()]
    assert [each["outcome"]["titer"] for each in results] == [
        f | {"model": outcome} for f in offline[5:]
    ]
    assert offline[-1]["low"] < 5 < offline[-1]["high"] < offline[-1]["low"] + 4
    late = service.push(START + 3600 * 9.5, values[9], "tags-1")
    assert late["outcome"] == results[4]["outcome"]
    service.call("PATCH", "/batches/B1", {"conditions": {"seed": 1}})
    lower = service.push(START + 3600 * 15.1, values[15], "tags-1")["outcome"]["titer"]
    assert lower["value"] < offline[-1]["value"] - 0.5


def test_trajectory_from_stored_spectra(api):
    for seed in range(4):
        start = START - (9 - seed) * 86_400
        begin(api, f"B{seed}", start, ended_at=at(start + 86_400), good=True)
        for hour in range(8):
            level = 5 - hour / 2 + np.random.default_rng([seed, hour]).normal(0, 0.05)
            api.push(start + 3600 * hour, spectrum(level, seed=10 * seed + hour))
    summary = api.get(f"/models/{finished(api, 'trajectory', spectra=True)['model']}")
    assert (summary["axis"], summary["batches"]) == ("120 points from 400 to 519 cm-1", 4)
    assert summary["provisional"]


@pytest.mark.parametrize(
    ("wish", "cause"),
    [
        ({"product": "mAb"}, "no finished batch is marked good"),
        ({"batches": ["good-0", "good-1"]}, "3"),
        ({"variables": ["pH", "oxygen"]}, "oxygen"),
        ({"spectra": True}, "no instrument"),
    ],
)
def test_job_that_cannot_be_done_says_why(api, wish, cause):
    store_history(api, 3)
    job = finished(api, "trajectory", **wish)
    assert job["state"] == "failed"
    assert cause in job["error"]
    assert api.items("/models") == []


def workers():
    children = psutil.Process().children()
    return [
        c for c in children if c.status() != "zombie" and "brothwatch.engine.worker" in c.cmdline()
    ]


def test_jobs_queue_within_a_bound_and_can_be_cancelled(api):
    store_history(api, 3)
    jobs = [api.post("/jobs/trajectory")["id"] for _ in range(8)]
    assert api.http.post("/jobs/trajectory", json={}).status_code == 503
    for job in jobs[:0:-1]:
        assert api.post(f"/jobs/{job}/cancel")["state"] == "cancelled"
    eventually(workers)
    assert api.post(f"/jobs/{jobs[0]}/cancel")["state"] == "cancelled"
    assert workers() == []
    api.refused(409, "POST", f"/jobs/{jobs[0]}/cancel")
    assert api.items("/models") == []


@pytest.mark.parametrize("kind", ["trajectory", "calibration", "decomposition"])
def test_a_recipe_that_is_no_unicode_is_refused_at_once(api, kind):
    sent = {"content": rb'{"recipe": "\ud800"}', "headers": {"Content-Type": "application/json"}}
    assert "recipe" in api.refused(422, "POST", f"/jobs/{kind}", **sent)
