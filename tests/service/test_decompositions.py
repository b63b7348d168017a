"""Decompositions at work: live, after a restart, late, and as the inputs of other models."""

import numpy as np
import pytest

from brothwatch_drivers.simulators.yeast import AXIS
from brothwatch_models.decomposition.methods import METHODS
from brothwatch_models.model_file import dump_model, load_model
from tests.models.yeast_batches import PHASES, PLANT, batch, fitted
from tests.service.harness import at, eventually, receive
from tests.service.lanes import settled

START = -24 * 3600


@pytest.fixture
def api(request, start):
    return start(request.getfixturevalue(f"{getattr(request, 'param', 'sqlite')}_url"), PLANT)


def send(api, seed, rows=slice(None), start=START):
    new = batch(seed)
    items = [
        {"time": at(start + 3600 * hour), "values": values.tolist()}
        for hour, values in zip(new.hours[rows], new.spectra[rows], strict=True)
    ]
    return api.call("POST", "/instruments/eem-1/measurements", items)


def begin(api, name="B1", start=START, **more):
    api.post("/batches", id=name, reactor="R1", started_at=at(start), **more)


def store_history(api, seeds=range(4)):
    for seed in seeds:
        start = START - (len(seeds) - seed) * 90_000
        begin(api, f"Y{seed}", start, ended_at=at(start + 87_000), good=True)
        send(api, seed, start=start)


def off_line(model, seed):
    readings = model.scorer(AXIS).score_many(batch(seed).spectra, batches=["B"] * 97)
    return [[*each.scores, each.phase, each.quality, each.phase_quality] for each in readings]


def served(model, results):
    return [
        [
            *(each["scores"][name]["value"] for name in [*model.names, "phase"]),
            *(each["scores"][name]["quality"] for name in (model.names[0], "phase")),
        ]
        for each in results
    ]


@pytest.mark.parametrize(
    ("kind", "api"),
    [*((kind, "sqlite") for kind in METHODS), ("pca", "postgres")],
    indirect=["api"],
)
def test_live_values_are_those_off_line_across_a_restart_and_when_late(kind, api):
    model = fitted(kind)
    expected = off_line(model, 20)
    moving = [row[-3] for row in expected].index(2) - 1
    api.deploy(dump_model(model), "eem-1")
    begin(api)
    results = send(api, 20, slice(moving))
    api.restart()
    results += send(api, 20, slice(moving, None))
    assert served(model, results) == expected
    assert served(model, api.items("/batches/B1/results")) == expected

    begin(api, "old", 3 * START, ended_at=at(2 * START + 60))
    assert served(model, send(api, 21, start=3 * START)) == off_line(model, 21)
    assert api.get("/reactors/R1/latest")["scores"]["phase"]["value"] == 3


def test_the_slow_lane_gives_the_same_phases(api):
    model = fitted("parafac")
    api.deploy(dump_model(model), "eem-1", lane="slow")
    begin(api)
    send(api, 20)
    settled(api)
    assert served(model, api.items("/batches/B1/results")) == off_line(model, 20)


def test_qualities_alarms_limits_and_the_stream(api):
    model, spectra = fitted("parafac", phases=PHASES), batch(20).spectra
    deployed = api.deploy(dump_model(model), "eem-1", names={"nadh": "NADH"})
    outside = api.push(START - 60, spectra[0], "eem-1")["scores"]
    assert (outside["NADH"]["quality"], outside["phase"]["quality"]) == ("good", "bad")
    asked = api.post(f"/models/{deployed['model']}/predict", values=spectra[0].tolist())
    assert asked["scores"]["nadh"] == outside["NADH"]
    api.post("/limits", reactor="R1", name="tryptophan", high=outside["tryptophan"]["value"] * 1.2)
    begin(api)
    with api.stream() as socket:
        send(api, 20, slice(1))
        assert receive(socket, "result")["data"]["scores"]["phase"]["label"] == "glucose"
    assert not api.items("/alarms")
    send(api, 20, slice(1, 60))
    assert [each["name"] for each in api.items("/alarms")] == ["tryptophan"]

    for second in range(5):
        strange = api.push(second - 99, spectra[60] * 4, "eem-1")["scores"]
    assert {each["quality"] for each in strange.values()} == {"uncertain"}
    assert strange["phase"]["label"] == "ethanol"
    for second in range(5):
        flat = api.push(second - 50, np.ones(len(AXIS)), "eem-1")["scores"]
    assert {(each["value"], each["quality"]) for each in flat.values()} == {(None, "bad")}
    assert {"model_out_of_range", "instrument_fault"} < {
        each["kind"] for each in api.items("/alarms")
    }


def test_new_settings_are_doubted_until_they_are_accepted(api):
    model, spectrum = (
        fitted("pca").model_copy(update={"seen": {"gain": (1.0,)}}),
        batch(0).spectra[0],
    )
    deployment = api.deploy(dump_model(model), "eem-1")
    first = api.push(-9, spectrum, "eem-1", settings={"gain": 2})["scores"]["pc1"]
    assert first["reasons"] == ["settings unlike the calibration's: gain 2"]
    api.post(f"/deployments/{deployment['id']}/accept", reason="checked")
    assert (
        api.push(0, spectrum, "eem-1", settings={"gain": 2})["scores"]["pc1"]["quality"] == "good"
    )
    (reactor,) = api.get("/overview")["reactors"]
    assert "pc1" in [each["name"] for each in reactor["series"]]


@pytest.mark.parametrize("api", ["postgres"], indirect=True)
def test_a_job_fits_stored_batches_and_a_trajectory_follows_the_scores(api):
    store_history(api)
    assert "grid" in api.refused(
        422, "POST", "/jobs/decomposition", {"method": "pca", "grid": [3, 3]}
    )
    job = api.post("/jobs/decomposition?wait=true", phases=PHASES, components=3)
    found = api.get(f"/models/{job['model']}")
    assert list(found["scores"]) == ["tryptophan", "nadh", "flavins"]
    assert 6 < found["phases"][1]["start"] < 9
    assert "Core consistency" not in [
        c["title"] for c in api.items(f"/models/{job['model']}/charts")
    ]
    assert "stationary" in api.http.get(f"/models/{job['model']}/report").text
    model = load_model(api.http.get(f"/models/{job['model']}/file").content)

    api.post("/deployments", model=job["model"], instrument="eem-1")
    for seed in range(4):
        api.post(f"/batches/Y{seed}/rescore", models="current")
    eventually(lambda: all("scores" in api.items(f"/batches/Y{n}/results")[-1] for n in range(4)))
    assert served(model, api.items("/batches/Y2/results")) == off_line(model, 2)
    trajectory = api.post("/jobs/trajectory?wait=true", components=2)["model"]
    assert api.get(f"/models/{trajectory}")["variables"] == model.names
    api.post("/deployments", model=trajectory, reactor="R1")
    begin(api)
    assert send(api, 20, slice(10))[-1]["trajectory"]["scores"][0]["value"] is not None
