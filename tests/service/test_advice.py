import subprocess
import sys

import pytest

from brothwatch_models.advice import Advisor, Feeds
from brothwatch_models.model_file import load_model
from tests.service.harness import PLANT, at, eventually, spectrum
from tests.service.lanes import Troubles, settled

HOLD = {"law": "glucose", "set_point": 3.2, "feed_glucose": 100, "volume": 5, "max_rate": 20}
FEED = {"kind": "feed", "composition": {"glucose": {"value": 100, "unit": "g/L"}}}


def advising(service, model, **lane):
    calibration = service.deploy(model, **lane)
    advice = service.post("/models/advice", **HOLD)["id"]
    service.post("/deployments", model=advice, reactor="R1")
    service.post("/batches", id="B1", reactor="R1", started_at=at(0))
    return calibration, advice


def measure(service, second, glucose=3.0, **more):
    service.set_clock(second)
    return service.push(second, spectrum(glucose, seed=second), **more)


def live(service):
    return service.get("/reactors/R1/latest")["advice"]["feed_rate"]


def test_live_advice_equals_the_files_through_a_restart_and_a_rescore(service, model):
    _, advice = advising(service, model)
    advisor = Advisor(load_model(service.http.get(f"/models/{advice}/file").content))
    fed = []
    for hour in range(6):
        result = measure(service, 3600 * hour)
        glucose = result["predictions"]["glucose"]["value"]
        rate = advisor.step(hour, [glucose], Feeds(fed)).rate
        assert result["advice"]["feed_rate"]["value"] == pytest.approx(rate, rel=1e-12)
        service.post("/batches/B1/notes", time=at(3600 * hour), amount=4, unit="mL", **FEED)
        fed.append((hour, hour, 0.004, 0.4))
        if hour == 2:
            service.restart()
    assert live(service)["uptake_g_h"] == pytest.approx(0.4 - 3 * 0.004, abs=0.03)
    before = service.items("/batches/B1/results")
    service.post("/batches/B1/rescore")
    assert service.items("/batches/B1/results") == before
    assert "feed_rate_reasons" in service.http.get("/batches/B1/results.csv").text


def test_advice_is_withheld_from_rest_and_scada_as_soon_as_there_is_cause(start, sqlite_url, model):
    api = start(sqlite_url, PLANT + "[modbus]\nport = 0\n")
    calibration, _ = advising(api, model)

    def is_advised(expected):
        table = api.faces.table
        tag = "R1.advice.feed_rate"
        eventually(lambda: tag in table.readings)
        eventually(lambda: table.readings[tag].value == live(api)["value"])
        assert live(api)["quality"] == ("good" if expected else "bad")
        assert (live(api)["value"] is not None) == expected

    measure(api, 0)
    api.set_clock(600)
    is_advised(True)
    api.set_clock(601)
    is_advised(False)
    assert measure(api, 700, quality="uncertain")["advice"]["feed_rate"]["reasons"] == [
        "glucose is uncertain"
    ]
    is_advised(False)
    measure(api, 800)
    is_advised(True)
    api.post("/instruments/raman-1/out-of-service", reason="cleaning")
    is_advised(False)
    api.post("/instruments/raman-1/in-service", reason="mended")
    measure(api, 900)
    is_advised(True)
    sample = api.post("/batches/B1/samples", time=at(900), values={"glucose": 4.0})
    is_advised(False)
    assert "has 4 g/L of glucose" in live(api)["reasons"][0]
    api.call("PATCH", f"/samples/{sample['id']}", {"withdrawn": True, "reason": "wrong tube"})
    is_advised(True)
    api.set_clock(950)
    api.post("/batches/B1/samples", time=at(950), values={"glucose": 4.0})
    api.restart()
    is_advised(False)
    api.set_clock(1000)
    api.post("/batches/B1/samples", time=at(1000), values={"glucose": 3.0})
    measure(api, 1000)
    is_advised(True)
    note = api.post("/batches/B1/notes", time=at(990), amount=1, unit="mL", **FEED)
    is_advised(True)
    other = api.post("/models/advice", **HOLD | {"max_rate": 1})["id"]
    changes = [
        ("PATCH", f"/notes/{note['id']}", {"amount": 2}),
        ("PATCH", "/batches/B1", {"conditions": {"volume_l": 4}}),
        ("POST", "/deployments", {"model": other, "reactor": "R1", "replaces": 2}),
        ("POST", "/deployments/3/roll-back"),
    ]
    for second, change in enumerate(changes, 1001):
        api.call(*change)
        is_advised(False)
        measure(api, second)
        is_advised(True)
    api.post(f"/deployments/{calibration['id']}/end")
    is_advised(False)


def test_sample_or_feed_that_cannot_be_squared_withholds_it_with_an_alarm(api, model):
    advising(api, model)
    measure(api, 0)
    sample = api.post("/batches/B1/samples", time=at(0), values={"glucose": 4.0})
    for second in (60, 120):
        assert "has 4 g/L of glucose" in measure(api, second)["advice"]["feed_rate"]["reasons"][0]
    assert [each["active"] for each in api.items("/alarms", kind="advice_withheld")] == [True]
    api.call("PATCH", f"/samples/{sample['id']}", {"withdrawn": True, "reason": "wrong tube"})
    assert measure(api, 180)["advice"]["feed_rate"]["quality"] == "good"
    api.post("/batches/B1/notes", time=at(180), amount=4, unit="g", **FEED)
    assert "feed_density" in measure(api, 240)["advice"]["feed_rate"]["reasons"][0]


def test_advice_follows_a_calibration_in_the_slow_lane(api, model):
    advising(api, model, lane="slow")
    assert measure(api, 0)["advice"]["feed_rate"]["value"] is None
    settled(api)
    assert live(api)["value"] == pytest.approx(1000 * 5 * 0.2 / 4 / 96.8, abs=0.2)


def test_command_and_api_make_the_same_model_and_name_a_mistake(api, tmp_path):
    def command(**settings):
        options = [f"--{k.replace('_', '-')}={v}" for k, v in settings.items() if k != "law"]
        words = ["advice", "glucose", *options, "-o", "a.json", "--report", "a.html"]
        return subprocess.run(
            [sys.executable, "-m", "brothwatch", *words],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )

    made = api.post("/models/advice", **HOLD)["id"]
    assert made in command(**HOLD).stdout
    assert "Holds glucose at 3.2 g/L" in (tmp_path / "a.html").read_text(encoding="utf-8")
    assert "Holds glucose at 3.2 g/L" in api.http.get(f"/models/{made}/report").text
    assert command(**HOLD | {"max_rate": -1}).stderr.startswith("Error: --max-rate")
    assert "cannot hold" in api.refused(422, "POST", "/models/advice", HOLD | {"set_point": 60})
    wish = {"model": made, "reactor": "R1"}
    assert "first deploy" in api.refused(422, "POST", "/deployments", wish)


def test_input_without_a_unit_is_not_taken_for_grams_a_litre(api):
    advice = api.post("/models/advice", **HOLD | {"glucose": "pH"})["id"]
    wish = {"model": advice, "reactor": "R1"}
    assert "without a unit" in api.refused(422, "POST", "/deployments", wish)


def test_sample_beyond_its_assays_range_can_speak_against_the_probe_but_not_for_it(api, model):
    advising(api, model)
    measure(api, 0)
    api.post("/batches/B1/samples", time=at(0), values={"Glucose": ">6"})
    assert "at least 6 g/L" in measure(api, 60)["advice"]["feed_rate"]["reasons"][0]
    api.post("/batches/B1/samples", time=at(60), values={"Glucose": ">1"})
    assert measure(api, 120)["advice"]["feed_rate"]["quality"] == "bad"
    api.post("/batches/B1/samples", time=at(120), values={"Glucose": 3})
    assert measure(api, 180)["advice"]["feed_rate"]["quality"] == "good"


def test_doubt_of_the_probe_outlasts_a_replacement_and_a_rollback(api, model, monkeypatch):
    monkeypatch.setattr("brothwatch.engine.kinds.advice._MOST_RECALLED", 2)
    advising(api, model)
    hours = iter(range(0, 20 * 3600, 3600))

    def qualities(glucose, count):
        results = [measure(api, next(hours), glucose) for _ in range(count)]
        return {each["advice"]["feed_rate"]["quality"] for each in results}

    assert (qualities(3, 5), qualities(2, 4)) == ({"good"}, {"bad"})
    (first,) = (each for each in api.items("/deployments") if each["kind"] == "advice")
    other = api.post("/models/advice", **HOLD | {"max_rate": 30})["id"]
    second = api.post("/deployments", model=other, reactor="R1", replaces=first["id"])
    assert qualities(2, 3) == {"bad"}
    api.post(f"/deployments/{second['id']}/roll-back")
    assert (qualities(2, 3), qualities(3, 1)) == ({"bad"}, {"good"})
    before = api.items("/batches/B1/results")
    api.post("/batches/B1/rescore")
    assert api.items("/batches/B1/results") == before


@pytest.mark.parametrize("then", ["replaced", "scored again"])
def test_overtaken_backlog_moves_advice_only_if_scored_again(
    api, model, tmp_path, monkeypatch, then
):
    troubles = Troubles(tmp_path, monkeypatch)
    slow, _ = advising(api, model, lane="slow", time_limit_s=3600)
    troubles.set(slow, "hang")
    old = [measure(api, 60 * n, 2) for n in range(2)]
    if then == "replaced":
        api.deploy(model, replaces=slow["id"])
        assert measure(api, 120)["advice"]["feed_rate"]["quality"] == "good"
    else:
        measure(api, 120, quality="bad")
        api.post("/batches/B1/rescore")
    troubles.set(slow, "")
    settled(api)
    for each in old:
        result = api.get(f"/results/{each['id']}")
        assert result["predictions"]["glucose"]["quality"] == "good"
        reasons = ["a newer measurement came first"] if then == "replaced" else []
        assert result["advice"]["feed_rate"]["reasons"] == reasons
    assert (live(api)["value"] is None) == (then == "scored again")
    with api.engine.store.read() as store:
        readings = store.states("batch/1")["follower/2"]["state"]["readings"]
    assert [round(60 * hour) for hour, _ in readings] == ([2] if then == "replaced" else [0, 1])


def test_batchs_own_volume_counts_in_either_unit(api, model):
    advising(api, model)
    for second, (name, amount) in enumerate({"volume_l": 2, "volume_mL": 800}.items()):
        api.call("PATCH", "/batches/B1", {"conditions": {name: amount}})
        assert measure(api, second)["advice"]["feed_rate"]["volume_l"] == (2, 0.8)[second]
