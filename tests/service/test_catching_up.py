"""Models that have much of their batch to read, or that turn slow. All batches are simulated."""

import asyncio
import itertools
import time
from functools import cache

import numpy as np
import pytest

from brothwatch.engine import scoring, slices
from brothwatch.engine.kinds import outcome
from brothwatch.engine.slow import backlog, catching_up, choosing, overruns
from brothwatch.store import Snapshot, writing
from brothwatch_models.axis import Axis
from brothwatch_models.model_file import dump_model, load_model
from brothwatch_models.trajectory import BatchData, Monitor, Row, fit_outcome, fit_trajectory
from tests.models import yeast_batches
from tests.regression import cultures
from tests.service import test_decompositions as phases
from tests.service import test_regression_kinds as kinds
from tests.service.batches import HOURS, NAMES, START, begin, course, feed, process_alarms
from tests.service.batches import trajectory_file as tags_trajectory
from tests.service.databases import costly_on
from tests.service.harness import AXIS, at, spectrum
from tests.service.histories import model_files, recomputed
from tests.service.lanes import settled
from tests.service.test_advice import FEED, HOLD
from tests.service.test_calibrations_in_batches import (  # noqa: F401
    batch_spectra,
    difference_model,
    offline,
    push,
    served,
)
from tests.service.test_trajectories import hour


@pytest.fixture
def held(monkeypatch):
    """Slices of two measurements or a page, and no catching up until this is called."""
    monkeypatch.setattr(slices, "AT_ONCE", 2)
    advance = catching_up.advance
    monkeypatch.setattr(catching_up, "advance", lambda _: False)

    def go_on(service):
        service.stop()
        monkeypatch.setattr(catching_up, "advance", advance)
        settled(service.start())

    go_on.advance = advance
    return go_on


@cache
def outcome_model():
    batches = [BatchData(str(seed), HOURS, course(seed)) for seed in range(12)]
    titers = {"titer": {each.id: each.values[:, 1].mean() for each in batches}}
    return fit_outcome(fit_trajectory(Axis.variables(NAMES), batches), batches, titers)


def test_outcome_on_a_running_batch_reads_it_aside_and_then_equals_the_files(service, held):
    service.deploy(tags_trajectory(), "tags-1")
    begin(service)
    values = course(100)
    feed(service, values, range(12))
    service.deploy(dump_model(outcome_model()), "tags-1")
    for result in feed(service, values, range(12, 15)):
        assert result["outcome"]["titer"]["reasons"] == [backlog.READING]
        assert result["trajectory"]["quality"] == "good"
    assert service.get("/reactors/R1/latest")["outcome"]["titer"]["value"] is None
    held(service)
    (last,) = feed(service, values, [15])
    forecaster = outcome_model().forecaster({})
    expected = [forecaster.step(Row(*each))["titer"] for each in zip(HOURS, values, strict=True)]
    results = service.items("/batches/B1/results")
    found = [each["outcome"]["titer"]["value"] for each in results[12:]]
    assert found == pytest.approx([each["value"] for each in expected[12:]])
    assert last == results[-1]
    service.post("/batches/B1/rescore")
    assert service.items("/batches/B1/results") == results


def test_outcome_begins_with_the_earliest_that_waits_whichever_came_first(api, model, held):
    api.deploy(model)
    begin(api)
    for number in range(8):
        api.push(START + 3600 * number, spectrum(2.5 + 0.2 * number, seed=number))
        feed(api, course(1), [number])
    api.post("/deployments", model=api.upload(model_files()["outcome"][0]), reactor="R1")
    feed(api, course(1), [10])
    feed(api, course(1, upset=[8]), [8])
    api.push(START + 3600 * 9)
    while api.run(api.engine.writer.run(held.advance)):
        pass
    found = recomputed(api.database)
    assert (found["faults"], found["not_recomputed"]) == ([], {})


def test_phases_after_a_restart_and_in_a_late_batch(start, sqlite_url, held):
    api, model = start(sqlite_url, yeast_batches.PLANT), yeast_batches.fitted("pca")
    api.deploy(dump_model(model), "eem-1")
    phases.begin(api)
    phases.send(api, 20, slice(90))
    api.restart()
    assert phases.send(api, 20, slice(90, None))[-1]["scores"]["phase"]["quality"] == "bad"
    old = 3 * phases.START
    phases.begin(api, "old", old, ended_at=at(2 * phases.START + 60))
    phases.send(api, 21, slice(80), old)
    api.restart()
    assert phases.send(api, 21, slice(80, None), old)[0]["scores"]["phase"]["quality"] == "bad"
    held(api)
    for name, seed in (("B1", 20), ("old", 21)):
        results = api.items(f"/batches/{name}/results")
        assert phases.served(model, results) == phases.off_line(model, seed)


def test_luedeking_piret_after_a_restart(start, sqlite_url, held):
    api, model = start(sqlite_url, kinds.PLANT), cultures.model_of("luedeking_piret")
    api.deploy(dump_model(model), "eem-1")
    spectra = cultures.culture(30, upkeep=cultures.RATE)[0]
    kinds.begin(api, 0)
    kinds.push(api, 0, spectra, slice(12))
    api.restart()
    assert kinds.push(api, 0, spectra, slice(12, None))[0]["predictions"]["biomass"]["q"] is None
    held(api)
    found = [each["predictions"]["biomass"]["value"] for each in api.items("/batches/B0/results")]
    assert found == pytest.approx(cultures.values(cultures.scored(model, spectra)))


def test_baseline_behind_a_long_dark_spell(api, difference_model, held):  # noqa: F811
    api.deploy(difference_model)
    begin(api)
    spectra = batch_spectra(20)
    spectra[3:8] = 0
    push(api, spectra, range(8))
    api.restart()
    (first, *_) = push(api, spectra, range(8, 12))
    assert first["predictions"]["glucose"]["reasons"] == [backlog.READING]
    held(api)
    assert served(api) == offline(difference_model, spectra)


def test_trajectory_and_advice_that_join_give_what_they_would_at_once(
    api, model, held, monkeypatch
):
    advice = api.post("/models/advice", **HOLD)["id"]
    api.deploy(model)
    begin(api)
    for second in range(20):
        api.push(START + second, spectrum(seed=second))
        api.push(START + second, {"pH": 7.2, "temperature": None if second else 33}, "tags-1")
    api.post("/deployments", model=advice, reactor="R1")
    api.deploy(tags_trajectory(), "tags-1")
    assert backlog.is_pending(api.push(START + 20)["advice"])
    assert backlog.is_pending(api.push(START + 20, {"pH": 7.2}, "tags-1")["trajectory"])
    held(api)
    results = api.items("/batches/B1/results")
    assert results[-2]["advice"]["feed_rate"]["quality"] == "good"
    assert results[-1]["trajectory"]["quality"] == "good"
    monkeypatch.setattr(slices, "AT_ONCE", 1000)
    api.post("/batches/B1/rescore")
    assert api.items("/batches/B1/results") == results


def test_advice_reads_anew_when_a_feed_is_corrected_between_its_slices(api, model, held):
    advice = api.post("/models/advice", **HOLD)["id"]
    api.deploy(model)
    api.post("/batches", id="B1", reactor="R1", started_at=at(-90_000))
    for step in range(99):
        api.push(900 * (step - 99), spectrum(3.0, seed=step))
    typo = api.post("/batches/B1/notes", time=at(-76_000), amount=40, unit="mL", **FEED)
    api.post("/deployments", model=advice, reactor="R1")
    assert backlog.is_pending(api.push(0, spectrum(3.0))["advice"])
    for _ in range(3):
        api.run(api.engine.writer.run(held.advance))
    api.http.delete(f"/notes/{typo['id']}").raise_for_status()
    while api.run(api.engine.writer.run(held.advance)):
        pass
    assert api.items("/batches/B1/results")[-1]["advice"]["feed_rate"]["quality"] == "good"
    assert recomputed(api.database)["faults"] == []


def test_scored_again_a_trajectory_waits_for_every_slow_value(api, difference_model, monkeypatch):  # noqa: F811
    scorer, hours = load_model(difference_model).scorer(AXIS), np.arange(12.0)

    def predicted(seed):
        found = scorer.score_many(batch_spectra(seed), batches=["B"] * 12)
        return BatchData(str(seed), hours, np.array([[each["glucose"].value] for each in found]))

    trajectory = dump_model(
        fit_trajectory(Axis.variables(["glucose"]), [*map(predicted, range(12))])
    )
    spectra = batch_spectra(20)
    spectra[[3, 4, 5, 9, 10, 11]] += spectrum(0.6) - spectrum(0)
    places = {"R1": ("raman-1", "slow"), "R2": ("raman-2", "fast")}
    monkeypatch.setattr(backlog, "LONGEST", 5)
    for reactor, (instrument, lane) in places.items():
        api.deploy(difference_model, instrument, lane=lane)
        api.deploy(trajectory, instrument)
        for number, values in enumerate(spectra):
            api.push(START + 3600 * number, values, instrument)
        api.post("/batches", id=reactor, reactor=reactor, started_at=at(START))

    def story(reactor):
        results = api.items(f"/batches/{reactor}/results")
        alarms = api.items("/alarms", reactor=reactor, kind=["tunnel", "deviation"])
        raised = sorted((each["kind"], each["time"], each["active"]) for each in alarms)
        return [(each["predictions"], each["trajectory"]) for each in results], raised

    for _ in range(2):
        settled(api)
        assert story("R1") == story("R2")
        api.post("/batches/R1/rescore")
    assert story("R2")[1]


def costing(monkeypatch, costs):
    """Have each application in the writer take so many seconds, by both clocks."""
    now, apply = [0.0], scoring.output_of

    def costly(scene):
        now[0] += next(costs)
        return apply(scene)

    monkeypatch.setattr(scoring, "output_of", costly)
    for clock in ("perf_counter", "thread_time"):
        monkeypatch.setattr(scoring, clock, lambda: now[0])


def test_model_that_turns_slow_late_and_only_at_times_is_moved(api, model, monkeypatch):
    monkeypatch.setattr(choosing, "WATCHED_FOR", 5)
    deployment = api.deploy(model)
    costs = [0.1, 0.1, 0.1, *[0] * 12, *[0.1, 0, 0] * 3, 0.1]
    costing(monkeypatch, iter(costs))
    results = [api.push(n)["predictions"]["glucose"] for n in range(len(costs) + 1)]
    assert [each["quality"] for each in results] == ["good"] * len(costs) + ["bad"]
    assert api.get(f"/deployments/{deployment['id']}")["settings"]["lane"] == "slow"


@costly_on("sqlite")
def test_followers_that_turn_slow_go_on_in_workers_as_they_would_have(service, monkeypatch):
    values = course(100, upset=range(9, 16))
    for lane in (None, "fast"):
        mode = "shadow" if lane else "live"
        for content in (tags_trajectory(), dump_model(outcome_model())):
            service.deploy(content, "tags-1", mode=mode, lane=lane)
    begin(service)
    costing(monkeypatch, itertools.repeat(0.1))
    results = feed(service, values, [*range(6), *range(7, 16)]) + feed(service, values, [6])
    assert [backlog.is_pending(each["trajectory"]) for each in results] == [False] * 4 + [True] * 12
    settled(service)
    with service.engine.store.read() as store:
        outputs = store.outputs(store.headers_of([each["id"] for each in results]))
    for own in outputs.values():
        bodies = {each.deployment: each.body for each in own}
        assert (bodies[1], bodies[2]) == (bodies[3], bodies[4])
    assert [each["time"] for each in process_alarms(service)] == [hour(9), hour(10)]


def test_slow_database_moves_no_model(api, monkeypatch):
    deployment = api.deploy(tags_trajectory(), "tags-1")
    begin(api)
    feed(api, course(1), [9])
    now, rows = [0.0], Snapshot._rows

    def slowly(store, statement):
        now[0] += 2
        return rows(store, statement)

    monkeypatch.setattr(Snapshot, "_rows", slowly)
    for module in (scoring, writing):
        monkeypatch.setattr(module, "perf_counter", lambda: now[0])
    monkeypatch.setattr(scoring, "thread_time", lambda: 0)
    assert all(each["trajectory"]["quality"] == "good" for each in feed(api, course(1), range(9)))
    assert "lane" not in api.get(f"/deployments/{deployment['id']}")["settings"]


def test_transaction_that_outlasts_the_service_starts_nothing(api):
    async def tasks_after_waking():
        api.engine.lanes.wake("behind")
        await asyncio.sleep(0)
        return asyncio.all_tasks() - {asyncio.current_task()}

    api.stop()
    assert not api.run(tasks_after_waking())


def hang_after(monkeypatch, owner, name, calls):
    """In the writer, a function never comes back from a call, though it has done its work."""
    monkeypatch.setattr(overruns, "_LOOK_S", 0.01)
    work, count = getattr(owner, name), itertools.count(1)

    def hanging(*arguments):
        made = work(*arguments)
        if next(count) == calls:
            while True:
                time.sleep(0.001)
        return made

    monkeypatch.setattr(overruns, "LOOKS", 100)
    monkeypatch.setattr(owner, name, hanging)


def test_model_that_hangs_in_the_writer_is_moved_and_leaves_nothing_half_done(
    start, database, monkeypatch
):
    hang_after(monkeypatch, Monitor, "step", 10)
    monkeypatch.setattr(choosing, "MOST_MODELS", 0)
    service, values = start(database), course(100, upset=range(9, 16))
    service.deploy(tags_trajectory(), "tags-1", lane="fast")
    begin(service)
    results = feed(service, values, range(7)) + feed(service, values, range(7, 16))
    assert [backlog.is_pending(each["trajectory"]) for each in results] == [False] * 7 + [True] * 9
    settled(service)
    assert [each["time"] for each in process_alarms(service)] == [hour(9), hour(10)]
    assert recomputed(service.database)["verified"] == 16


def test_model_that_hangs_as_it_reads_ahead_of_a_rebuild_is_moved(start, sqlite_url, monkeypatch):
    hang_after(monkeypatch, outcome, "read_ahead", 1)
    api = start(sqlite_url)
    api.deploy(dump_model(outcome_model()), "tags-1")
    feed(api, course(100), range(4))
    begin(api)
    settled(api)
    assert api.get("/deployments/1")["settings"]["lane"] == "slow"
    assert api.items("/batches/B1/results")[-1]["outcome"]["titer"]["value"]
