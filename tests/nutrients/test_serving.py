"""Forecasts in the service: fitted as a job, served by the slow lane, with alarms and tags."""

import base64

import pytest

from brothwatch_models.model_file import dump_model, load_model
from brothwatch_models.process.nutrients import Forecaster, fit_forecast
from tests.nutrients import cultures
from tests.nutrients.cultures import fitted, rows_of, run_of
from tests.nutrients.stored import add_sample, enter, enter_finished
from tests.service.conftest import api, sqlite_url, start  # noqa: F401
from tests.service.harness import PLANT, at, eventually
from tests.service.lanes import Troubles, settled
from tests.service.scada.peers import WITH_MODBUS, tag

START = -96 * 3600
FIGURES = ("value", "low", "high", "specific_rate", "depletion_h", "earliest_h")


def served(service):
    settled(service)
    return service.get("/reactors/R1/latest")["forecasts"]


def assert_equal(live, offline):
    for name, expected in offline.values.items():
        found = live[name]
        assert [found[k] for k in FIGURES] == pytest.approx([expected[k] for k in FIGURES])
        assert found["ahead"]["high"] == pytest.approx(expected["ahead"]["high"])
        assert (found["quality"], found["reasons"]) == (expected["quality"], expected["reasons"])


def depletions(service):
    return {each["name"]: each for each in service.items("/alarms", kind="depletion")}


def test_samples_give_the_offline_forecast_and_an_alarm_that_a_feed_ends(start, sqlite_url):  # noqa: F811
    service = start(sqlite_url, WITH_MODBUS)
    enter(service, 20, START, day=4)
    service.deploy(dump_model(fitted()), None, reactor="R1")
    offline = Forecaster(fitted()).forecast(run_of(20), 96)
    assert_equal(live := served(service), offline)
    assert live["leucine"]["ahead"]["time"][0] == at(0)
    alarms = depletions(service)
    assert list(alarms) == ["asparagine"]
    assert alarms["asparagine"]["active"]
    assert alarms["asparagine"]["value"] > alarms["asparagine"]["limit"]
    hours = offline.values["asparagine"]["depletion_h"]
    name = "R1.forecasts.asparagine.depletion_h"
    eventually(lambda: tag(service, name)["value"] == pytest.approx(hours))
    assert tag(service, name)["unit"] == "h"
    assert tag(service, "R1.forecasts.leucine.depletes")["value"] is False

    feed = {"kind": "feed", "amount": 30, "time": at(3600), "planned": True}
    feed["composition"] = {"Asn": {"value": 26, "unit": "g/L"}}
    note = service.post("/batches/B20/notes", **feed, unit="strokes")
    assert "'strokes'" in served(service)["leucine"]["reasons"][0]
    assert depletions(service)["asparagine"]["active"]
    service.call("PATCH", f"/notes/{note['id']}", {"unit": "mL"})
    assert served(service)["asparagine"]["depletes"] is False
    assert not depletions(service)["asparagine"]["active"]

    service.set_clock(40 * 3600)
    assert served(service)["leucine"]["quality"] == "uncertain"
    add_sample(service, "B20", START, rows_of(20)[5])
    assert "not confirmed" in served(service)["leucine"]["reasons"][0]


def test_a_correction_ends_the_old_forecast_and_one_under_way(api, tmp_path, monkeypatch):  # noqa: F811
    troubles = Troubles(tmp_path, monkeypatch)
    enter(api, 20, START, day=4)
    deployment = api.deploy(dump_model(fitted()), None, reactor="R1")
    before, count = served(api)["leucine"]["ahead"]["value"], len(api.events("output"))
    troubles.set(deployment, "hang")
    api.post("/batches/B20/notes", kind="text", text="a remark")
    eventually(lambda: troubles.is_held(deployment))
    assert api.get("/reactors/R1/latest")["forecasts"]["leucine"]["value"] is not None
    api.call("PATCH", "/batches/B20", {"conditions": {"volume_l": 2}})
    assert api.get("/reactors/R1/latest")["forecasts"]["leucine"]["quality"] == "bad"
    troubles.set(deployment, "")
    now = served(api)["leucine"]
    assert now["ahead"]["value"][-1] != pytest.approx(before[-1])
    told = [each["forecasts"]["leucine"]["value"] for each in api.events("output")[count:]]
    assert told == [None, now["value"]]


def test_live_values_stand_in_for_samples(start, sqlite_url):  # noqa: F811
    named = 'variables = ["VCD", "glucose"]\nunits = { VCD = "1e5/mL", glucose = "g/L" }'
    own = 'variables = ["pH", "temperature"]\nunits = { temperature = "degC" }'
    service = start(sqlite_url, PLANT.replace(own, named))
    enter(service, 20, START, day=4, leave=("vcd", "glucose"))
    deployment = service.deploy(dump_model(fitted()), None, reactor="R1")
    assert [each["name"] for each in deployment["settings"]["inputs"]] == ["VCD", "glucose"]
    assert "no viable cell density" in served(service)["leucine"]["reasons"][0]
    for row in rows_of(20)[:5]:
        values = {"VCD": 10 * row["vcd"], "glucose": 0.180156 * row["glucose"]}
        if row["time"] == 96:
            service.push(-7200, {"VCD": 1, "glucose": 1}, "tags-1", quality="uncertain")
        service.push(START + 3600 * row["time"], values, "tags-1")
        settled(service)
    assert_equal(served(service), Forecaster(fitted()).forecast(run_of(20), 96))
    assert served(service)["leucine"]["quality"] == "good"
    service.post("/instruments/tags-1/out-of-service", reason="a fouled probe")
    assert served(service)["leucine"]["quality"] == "uncertain"
    wish = {"model": deployment["model"], "reactor": "R1", "sources": {"lactate": "tags-1"}}
    assert "serves no lactate" in service.refused(422, "POST", "/deployments", wish)


def test_a_job_fits_the_model_that_the_tables_give(api):  # noqa: F811
    enter_finished(api, 3)
    file = base64.b64encode(cultures.network_file()).decode()
    network = {"name": "toy.json", "file": file, "roles": cultures.ROLES}
    job = api.post("/jobs/forecast?wait=true", network=network, batches=["B0", "B1", "B2"])
    stored = load_model(api.http.get(f"/models/{job['model']}/file").content)
    expected = fit_forecast([run_of(seed) for seed in range(3)], network=cultures.network())
    assert dump_model(stored) == dump_model(expected)
    assert "Nutrient forecast" in api.http.get(f"/models/{job['model']}/report").text
