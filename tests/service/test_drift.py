"""A golden batch that ages, in the service and by command. All batches are simulated."""

import json

import jsonschema
import numpy as np
import pytest

from brothwatch_models.model_file import dump_model, load_model
from brothwatch_models.preprocessing import SNV, Regions, Savgol
from brothwatch_models.trajectory import BatchData, check_batch, fit_trajectory, judge_drift
from tests.service.batches import HOURS, begin, course, feed, trajectory_file
from tests.service.databases import costly_on
from tests.service.harness import AXIS, at, spectrum

DAY = 86_400
WARMER = [course(100 + n) + np.array([0, 0.15]) for n in range(6)]


def run(service, number, values, name=None, hours=16):
    name, start = name or f"B{number}", (number - 40) * DAY
    begin(service, name, start)
    feed(service, values, start=start)
    service.post(f"/batches/{name}/end", ended_at=at(start + hours * 3600))


def offline(courses, times=HOURS):
    model = load_model(trajectory_file())
    checked = [check_batch(model, BatchData(f"B{n}", times, v)) for n, v in enumerate(courses)]
    return judge_drift(model, [(each.batch, each.summary) for each in checked])


def values_of(drift):
    return [point["values"] for point in drift["points"]]


@costly_on("sqlite")
def test_drift_is_told_once_and_its_refit_ends_it(service):
    deployment = service.deploy(trajectory_file(), "tags-1")["id"]
    route, states = f"/deployments/{deployment}/drift", []
    for number, values in enumerate(WARMER):
        run(service, number, values)
        states.append(service.get(route)["state"])
        if number == 3:
            (event,) = service.events("drift")
            service.restart()
    assert states == ["not_judged"] * 2 + ["drift"] * 4
    assert service.events("drift") == [event]
    assert event["points"][-1]["batch"] == "B2"

    drift, expected = service.get(route), offline(WARMER)
    assert (drift["drifting"], values_of(drift)) == (expected["drifting"], values_of(expected))
    (found,) = drift["drifting"]
    assert (found["variable"], found["direction"], found["since"]) == ("temperature", "up", "B0")
    assert found["difference"] == pytest.approx(0.15, abs=0.03)
    components = service.get(f"{service.url}/openapi.json")["components"]
    jsonschema.validate(drift, components["schemas"]["Drift"] | {"components": components})

    job = service.call("POST", "/jobs/trajectory?wait=true", drift["refit"])
    wish = {"model": job["model"], "instrument": "tags-1", "replaces": deployment}
    after = service.get(f"/deployments/{service.post('/deployments', **wish)['id']}/drift")
    assert [point["batch"] for point in after["points"]] == [f"B{n}" for n in range(6)]
    assert (after["state"], after["refit"]) == ("not_judged", None)


def test_steady_batches_and_shadows_tell_of_nothing(api):
    api.deploy(trajectory_file(), "tags-1", product="steady")
    shadow = api.deploy(trajectory_file(), "tags-1", mode="shadow")["id"]
    for number in range(4):
        run(api, number, course(100 + number))
    assert api.get(f"/deployments/{shadow}/drift")["state"] == "steady"
    for number in range(4, 9):
        run(api, number, WARMER[number - 4])
    assert api.get(f"/deployments/{shadow}/drift")["state"] == "drift"
    assert api.events("drift") == []


def test_what_is_left_out_is_named_and_a_rescore_brings_in_history(api, model):
    run(api, 0, WARMER[0])
    route = f"/deployments/{api.deploy(trajectory_file(), 'tags-1')['id']}/drift"
    for number, name in enumerate(["B1", "void", "failed", "good-3"], start=1):
        run(api, number, WARMER[number], name)
    api.post("/batches/void/void", reason="A water run.")
    api.call("PATCH", "/batches/failed", {"good": False})
    begin(api, "running")
    assert {each["batch"]: each["reason"] for each in api.get(route)["left_out"]} == {
        "B0": "the deployment has not followed it: rescore it with current models",
        "void": "it is void",
        "failed": "it is marked not good",
        "good-3": "it is among the references",
    }
    api.post("/batches/B0/rescore", models="current")
    assert values_of(api.get(route)) == values_of(offline(WARMER[:2]))
    calibration = api.deploy(model)["id"]
    assert "trajectory's" in api.refused(422, "GET", f"/deployments/{calibration}/drift")
    api.refused(404, "GET", "/deployments/99/drift")


def test_the_cleaning_after_a_back_dated_end_leaves_the_summary(api):
    route = f"/deployments/{api.deploy(trajectory_file(), 'tags-1')['id']}/drift"
    values = course(100)
    values[13:, 1] = 80
    run(api, 0, values, hours=13)
    assert values_of(api.get(route)) == values_of(offline([values[:13]], HOURS[:13]))


def test_the_refit_of_spectra_keeps_the_recipe_and_turns_samples_into_hours(api):
    def spectra(seed, lactate):
        return np.array([spectrum(5 - n / 4, lactate + n / 8, 100 * seed + n) for n in range(8)])

    steps = [Savgol(window=7), SNV(), Regions(ranges=((410, 510),))]
    good = [BatchData(str(seed), HOURS[:8], spectra(seed, 1 + seed / 100)) for seed in range(12)]
    content = dump_model(fit_trajectory(AXIS, good, recipe=steps, time_unit="sample"))
    deployment = api.deploy(content, interval_s=1800)["id"]
    for number in range(8):
        start = (number - 40) * DAY
        begin(api, f"B{number}", start)
        rows = enumerate(spectra(50 + number, 1.5).tolist())
        items = [{"time": at(start + 1800 * n), "values": row} for n, row in rows]
        api.call("POST", "/instruments/raman-1/measurements", items)
        api.post(f"/batches/B{number}/end", ended_at=at(start + DAY))
    assert len(api.events("drift")) == 1
    refit = api.get(f"/deployments/{deployment}/drift")["refit"]
    new = api.get(f"/models/{api.call('POST', '/jobs/trajectory?wait=true', refit)['model']}")
    assert new["steps"] == load_model(content).summary()["steps"]
    assert (new["time_unit"], new["max_age"], new["batches"]) == ("h", {"spectrum": 1.25}, 8)


def test_check_gives_the_same_as_text_json_and_a_chart(brothwatch, tmp_path):
    model, table, page = (tmp_path / name for name in ("model.json", "new.csv", "check.html"))
    model.write_bytes(trajectory_file())
    rows = [
        f"B{number},{hour},{pH},{degrees}"
        for number, values in enumerate(WARMER)
        for hour, (pH, degrees) in enumerate(values)
    ]
    table.write_text("\n".join(["batch,time,pH,temperature", *rows]))
    drift = json.loads(brothwatch("trajectory", "check", model, table, "--json").stdout)["drift"]
    assert drift == offline(WARMER)
    told = brothwatch("trajectory", "check", model, table, "--report", page).stdout
    assert "Drift: temperature has drifted up by" in told
    text = page.read_text(encoding="utf-8")
    assert drift["message"] in text
    assert '"legendgroup":"temperature"' in text
