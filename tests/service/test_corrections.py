"""A corrected batch gives what a right one would have, and what was served stays on record."""

import pytest

from brothwatch.engine import rebuilding
from tests.service.batches import START, begin, course, feed, process_alarms, trajectory_file
from tests.service.harness import at, eventually, spectrum
from tests.service.histories import recomputed
from tests.service.test_trajectories import UPSET, hour, offline, without_model
from tests.service.test_workbench import shifted


def trajectories(service, batch="B1"):
    return [without_model(r["trajectory"]) for r in service.items(f"/batches/{batch}/results")]


def on_time(values):
    return [step.output for step in offline(trajectory_file(), values)]


def correct(service, batch="B1", **changes):
    return service.call("PATCH", f"/batches/{batch}", {"reason": "a slip", **changes})


@pytest.mark.parametrize("at_once", [3, 100])
def test_batch_started_four_hours_late_is_corrected_and_sounds_no_past_alarm(
    service, monkeypatch, at_once
):
    monkeypatch.setattr(rebuilding, "_AT_ONCE", at_once)
    values = course(100, upset=(2, 3))
    service.deploy(trajectory_file(), "tags-1")
    service.post("/limits", reactor="R1", name="pH", high=7.3)
    first_served = feed(service, values, range(4))
    begin(service, start=START + 4 * 3600)
    first_served += feed(service, values, range(4, 10))
    false_alarms = service.items("/alarms")
    assert {each["kind"] for each in false_alarms} == {"tunnel", "deviation"}

    assert "reason" in service.refused(422, "PATCH", "/batches/B1", {"started_at": hour(0)})
    correct(service, started_at=hour(0))
    feed(service, values, range(10, 16))
    assert trajectories(service) == on_time(values)
    assert [(a["id"], a["active"]) for a in service.items("/alarms")] == [
        (a["id"], False) for a in false_alarms
    ]
    assert [service.get(f"/results/{r['id']}", revision=1) for r in first_served] == first_served
    change = service.items("/batches/B1/changes")[-1]
    assert (change["action"], change["who"], change["reason"]) == ("correct", "admin", "a slip")


def test_alarm_that_holds_in_the_corrected_batch_too_stays_acknowledged(api):
    api.deploy(trajectory_file(), "tags-1")
    begin(api, start=START + 60)
    feed(api, UPSET, range(8))
    for alarm in process_alarms(api):
        api.post(f"/alarms/{alarm['id']}/acknowledge")
    correct(api, id="B2", started_at=hour(0))
    feed(api, UPSET, [8])
    assert [(a["batch"], a["state"]) for a in process_alarms(api)] == [("B2", "acknowledged")] * 2
    assert api.get("/results/3", revision=1)["batch"] == "B1"
    api.refused(404, "GET", "/batches/B1")


def test_rebuild_lets_live_measurements_by_and_survives_a_restart(service, monkeypatch):
    service.deploy(trajectory_file(), "tags-1")
    feed(service, UPSET, range(7))
    monkeypatch.setattr(rebuilding, "_AT_ONCE", 2)
    with monkeypatch.context() as stalled:
        stalled.setattr(rebuilding, "advance", lambda *_: False)
        begin(service)
        (meanwhile,) = feed(service, UPSET, [7])
        assert "being rebuilt" in meanwhile["trajectory"]["reasons"][0]
        assert (service.get("/batches/B1")["rebuilding"], process_alarms(service)) == (True, [])
        service.restart()
    eventually(lambda: not service.get("/batches/B1")["rebuilding"])
    assert [each["time"] for each in process_alarms(service)] == [hour(5), hour(6)]
    feed(service, UPSET, range(8, 16))
    assert trajectories(service) == on_time(UPSET)


def test_later_start_lets_the_first_measurements_go(api):
    api.deploy(trajectory_file(), "tags-1")
    begin(api, start=START - 7200)
    feed(api, course(3), [0], START - 3600)
    feed(api, course(100))
    correct(api, started_at=hour(0))
    assert trajectories(api) == on_time(course(100))
    released = api.get("/results/1")
    assert (released["batch"], released["trajectory"]["quality"]) == (None, "bad")


def test_batch_ended_by_mistake_is_reopened(service):
    service.deploy(trajectory_file(), "tags-1")
    begin(service)
    feed(service, UPSET, range(4))
    service.post("/batches/B1/end", ended_at=hour(3.5))
    feed(service, UPSET, range(4, 8))
    assert process_alarms(service) == []
    service.refused(422, "POST", "/batches/B1/reopen", {})
    assert service.post("/batches/B1/reopen", reason="it runs on")["ended_at"] is None
    assert [each["state"] for each in process_alarms(service)] == ["unacknowledged"] * 2
    feed(service, UPSET, range(8, 16))
    assert trajectories(service) == on_time(UPSET)


def test_void_batch_holds_nothing_and_frees_its_time(service):
    service.deploy(trajectory_file(), "tags-1")
    begin(service)
    feed(service, UPSET, range(8))
    assert service.post("/batches/B1/void", reason="wrong reactor")["voided"]
    assert (service.items("/batches/B1/results"), service.get("/reactors/R1")["batch"]) == (
        [],
        None,
    )
    assert {
        (r["batch"], r["trajectory"]["quality"]) for r in service.items("/reactors/R1/results")
    } == {(None, "bad")}
    assert {each["state"] for each in process_alarms(service)} == {"suppressed"}
    begin(service, "B2")
    assert trajectories(service, "B2") == on_time(UPSET)[:8]
    assert "overlap" in service.refused(409, "POST", "/batches/B1/reopen", {"reason": "again"})


def test_correction_cannot_break_the_rules_of_batches(api):
    begin(api, "B0", START - 7200, ended_at=hour(-1))
    batch = begin(api)
    for status, changes in (
        (409, {"id": "B0"}),
        (409, {"started_at": hour(-1.5)}),
        (422, {"ended_at": hour(-0.5)}),
        (422, {"started_at": at(3600)}),
        (422, {"started_at": None}),
        (422, {"reactor": "R2"}),
    ):
        api.refused(status, "PATCH", "/batches/B1", {"reason": "why not", **changes})
    assert api.items("/batches")[1] == batch


def test_old_batch_is_scored_with_the_current_models_on_request(api):
    begin(api, ended_at=hour(16))
    feed(api, UPSET)
    api.deploy(trajectory_file(), "tags-1")
    api.call("POST", "/batches/B1/rescore")
    assert not api.get("/batches/B1")["monitored"]
    api.post("/batches/B1/rescore", models="current")
    api.call("POST", "/batches/B1/rescore")
    assert trajectories(api) == on_time(UPSET)
    assert {each["revision"] for each in api.items("/batches/B1/results")} == {2}
    assert (api.get("/batches/B1")["monitored"], process_alarms(api)) == (True, [])
    assert api.events("revision") == [
        {"reactor": "R1", "batch": "B1", "results": 16, "from": hour(0), "to": hour(15)}
    ]
    api.post("/batches/B1/rescore", models="original")
    assert [each["trajectory"] for each in api.items("/batches/B1/results")] == [None] * 16
    assert [each["action"] for each in api.items("/batches/B1/changes")][1:] == ["rescore"] * 4


@pytest.fixture
def stalled(monkeypatch):
    """Holds rebuilds after their first four measurements, until it is called."""
    monkeypatch.setattr(rebuilding, "_AT_ONCE", 4)
    advance = rebuilding.advance
    monkeypatch.setattr(rebuilding, "advance", lambda *_: False)

    def go_on(service):
        monkeypatch.setattr(rebuilding, "advance", advance)
        service.run(service.engine.catch_up())

    return go_on


def test_slow_instruments_excursion_behind_a_rebuild_is_not_lost(api, model, stalled):
    api.deploy(model)
    api.post("/limits", reactor="R1", name="glucose", high=4)
    feed(api, course(1))
    begin(api)
    api.push(START + 3600, spectrum(4.6))
    stalled(api)
    assert [(each["kind"], each["state"]) for each in api.items("/alarms")] == [
        ("high", "unacknowledged")
    ]


def test_limit_removed_during_a_rebuild_raises_nothing(api, stalled):
    api.post("/limits", reactor="R1", name="pH", high=6)
    feed(api, course(1))
    begin(api)
    api.call("DELETE", "/limits/1")
    stalled(api)
    assert api.items("/alarms") == []


def test_rebuild_brings_back_no_alarm_of_an_instrument_since_taken_out(api, model):
    api.deploy(model)
    begin(api)
    for second in range(-3, 0):
        api.push(second, spectrum(20))
    api.post("/instruments/raman-1/out-of-service", reason="fouled")
    api.call("POST", "/instruments/raman-1/in-service")
    api.call("POST", "/batches/B1/rescore")
    assert [each["state"] for each in api.items("/alarms")] == ["normal"]


def test_a_correction_keeps_the_models_that_a_batch_was_last_scored_with(service, model):
    def scored_by():
        results = service.items("/batches/B1/results")
        return {each["predictions"]["glucose"]["model"] for each in results}

    service.post("/batches", id="B1", reactor="R1", started_at=at(-100))
    service.push(-50)
    chosen = service.deploy(model)
    service.post("/batches/B1/rescore", models="current")
    later = service.deploy(shifted(0.5, ["glucose", "lactate"]), replaces=chosen["id"])
    service.restart()
    correct(service, started_at=at(-200))
    assert scored_by() == {chosen["model"]}
    service.push(-40)
    service.call("POST", "/batches/B1/rescore")
    assert scored_by() == {chosen["model"], later["model"]}
    service.post("/batches/B1/rescore", models="current")
    assert scored_by() == {later["model"]}
    verdict = recomputed(service.database)
    assert (verdict["faults"], verdict["verified"]) == ([], 2)
