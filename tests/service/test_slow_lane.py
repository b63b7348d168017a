import numpy as np
import pytest

from brothwatch.engine.slow import backlog, choosing
from brothwatch_models.axis import Axis
from brothwatch_models.model_file import dump_model, load_model
from brothwatch_models.trajectory import BatchData, fit_trajectory
from tests.service.harness import AXIS, at, eventually, model_file, spectrum
from tests.service.lanes import Troubles, settled
from tests.service.test_trends import as_rows, from_results


@pytest.fixture
def troubles(tmp_path, monkeypatch):
    return Troubles(tmp_path, monkeypatch)


def deploy_slow(service, name="slow", seed=2, **more):
    content = model_file(["glucose"], seed)
    return service.deploy(content, lane="slow", names={"glucose": name}, **more)


def live(service, name="slow"):
    return service.get("/reactors/R1/latest")["predictions"][name]


def served(service, result, name="slow", **query):
    return service.get(f"/results/{result['id']}", **query)["predictions"][name]


def test_hung_crashing_and_failing_models_hold_up_neither_a_pls_nor_another_slow_one(
    api, model, troubles
):
    api.deploy(model)
    hung, broken = deploy_slow(api, "hung", 3, time_limit_s=3600), deploy_slow(api, "broken", 4)
    deploy_slow(api)
    troubles.set(hung, "hang")
    for second, (trouble, cause) in enumerate({"raise": "ZeroDivision", "crash": "ended"}.items()):
        troubles.set(broken, trouble)
        result = api.push(second)
        assert result["predictions"]["glucose"]["quality"] == "good"
        assert result["predictions"]["slow"]["reasons"] == [backlog.PENDING]
        eventually(lambda: cause in served(api, result, "broken")["reasons"][0])  # noqa: B023
        eventually(lambda: served(api, result)["quality"] == "good")  # noqa: B023
        assert live(api, "broken")["value"] is None
    eventually(lambda: troubles.is_held(hung))
    assert (live(api, "hung")["quality"], live(api, "hung")["value"]) == ("bad", None)
    troubles.set(broken, "")
    api.push(2)
    eventually(lambda: live(api, "broken")["quality"] == "good")


def test_hung_worker_is_ended_at_its_limit_and_another_takes_over(api, troubles):
    slow = deploy_slow(api, time_limit_s=3)
    troubles.set(slow, "hang")
    first = api.push(0)
    settled(api)
    assert served(api, first)["reasons"] == ["the model failed: it gave no answer in 3 s"]
    troubles.set(slow, "outage")  # which is no failure of the model's
    second = api.push(1)
    settled(api)
    assert served(api, second)["quality"] == "good"


def test_slow_values_equal_those_off_line_and_overwrite_nothing(service, model):
    service.deploy(model)
    deploy_slow(service)
    service.post("/batches", id="B1", reactor="R1", started_at=at(-100))
    scorer = load_model(model_file(["glucose"], 2)).scorer(AXIS)
    for n in range(3):
        values = spectrum(2 + n, seed=n)
        result = service.push(n, values)
        service.get("/reactors/R1/trends")
        settled(service)
        assert served(service, result)["value"] == scorer.score(values)["glucose"].value
        assert service.get(f"/results/{result['id']}", revision=1) == result
        assert served(service, result, "glucose") == result["predictions"]["glucose"]
        event = service.events("output")[-1]
        assert (event["result"], event["revision"]) == (result["id"], 2)
        assert event["predictions"] == {"slow": served(service, result)}
        trends = service.get("/reactors/R1/trends")["series"]
        assert as_rows(trends) == from_results(service, "/reactors/R1")

    before = service.items("/batches/B1/results")
    service.call("PATCH", "/batches/B1", {"started_at": at(-50), "reason": "a slip"})
    service.post("/batches/B1/rescore")
    assert service.items("/batches/B1/results") == before


def test_backlog_is_bounded_outlasts_a_restart_and_gives_the_newest_first(
    api, troubles, monkeypatch
):
    monkeypatch.setattr(backlog, "LONGEST", 3)
    slow = deploy_slow(api)
    troubles.set(slow, "hang")
    results = [api.push(n) for n in range(5)]
    api.stop()
    troubles.set(slow, "")
    api.start()
    settled(api)
    assert [served(api, each)["quality"] for each in results] == ["bad"] * 2 + ["good"] * 3
    assert api.events("output")[0]["result"] == results[-1]["id"]
    assert live(api)["value"] == served(api, results[-1])["value"]


def test_last_value_ages_while_work_is_pending_and_a_bad_one_is_not_undone(api, troubles):
    slow = deploy_slow(api, time_limit_s=3600)
    first = api.push(0)
    settled(api)
    troubles.set(slow, "hang")
    for second, quality in ((500, "good"), (700, "uncertain"), (1900, "bad")):
        api.set_clock(second)
        api.push(second, spectrum(4))
        now = live(api)
        assert (now["quality"], now["measured_at"]) == (quality, at(0))
        assert now["value"] == (None if quality == "bad" else served(api, first)["value"])
    troubles.set(slow, "")
    settled(api)
    assert live(api)["value"] == pytest.approx(4, abs=0.05)
    troubles.set(slow, "hang")
    api.push(1901, quality="bad")
    api.push(1902)
    assert live(api)["quality"] == "bad"


def test_limits_faults_and_trajectories_read_slow_values_as_they_do_fast_ones(api):
    rng, hours = np.random.default_rng(0), np.arange(10.0)
    past = [BatchData(f"b{n}", hours, rng.normal(3 + hours / 9, 0.1)[:, None]) for n in range(8)]
    trajectory = dump_model(fit_trajectory(Axis.variables(["glucose"]), past))
    places = {"R1": ("raman-1", "slow"), "R2": ("raman-2", "fast")}
    for reactor, (instrument, lane) in places.items():
        api.deploy(model_file(["glucose"]), instrument, lane=lane)
        api.deploy(trajectory, instrument)
        api.post("/limits", reactor=reactor, name="glucose", high=4, on_delay_s=90)
        api.post("/batches", id=reactor, reactor=reactor, started_at=at(0))
    spectra = [*(spectrum(level) for level in (3, 3, 4.8, 4.8, 4.8, 4.8)), *[np.ones(120)] * 2]
    for n, values in enumerate(spectra):
        api.now += 60_000_000
        for instrument, _ in places.values():
            api.push(60 * n, values, instrument)
        settled(api)
    api.set_clock(480)

    def story(reactor):
        results = api.items(f"/batches/{reactor}/results")
        alarms = {(each["kind"], each["active"]) for each in api.items("/alarms", reactor=reactor)}
        return [(each["predictions"], each["trajectory"]) for each in results], alarms

    assert story("R1") == story("R2")
    assert {("high", True), ("tunnel", True), ("instrument_fault", True)} <= story("R1")[1]


def test_lane_follows_the_stated_cost(api, model, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(choosing, "MOST_STATED_S", -1)
        assert api.deploy(model, "raman-2")["settings"]["lane"] == "slow"
    deployment = api.deploy(model)
    assert "lane" not in deployment["settings"]
    wish = {"model": deployment["model"], "instrument": "raman-1", "time_limit_s": 5}
    assert "slow lane" in api.refused(422, "POST", "/deployments", wish)
