"""Calibrations that look back on their batch, or that know their probe."""

import numpy as np
import pytest

from brothwatch_models.calibration import calibrate
from brothwatch_models.model_file import dump_model, load_model
from brothwatch_models.recipe import parse_recipe
from tests.service.batches import START, begin
from tests.service.harness import AXIS, PLANT, at, spectrum

LOOKING_BACK = """
[[steps]]
kind = "difference"
first = 2
[[steps]]
kind = "running_mean"
window = 3
[regression]
components = 1
"""
GROWTH = np.linspace(0, 3, 12)


def batch_spectra(seed):
    """Each batch has a background of its own, which only the difference takes away."""
    return np.array([spectrum(g, seed % 7, seed=100 * seed + n) for n, g in enumerate(GROWTH)])


@pytest.fixture(scope="module")
def difference_model():
    spectra = np.vstack([batch_spectra(seed) for seed in range(8)])
    names = [str(seed) for seed in range(8) for _ in GROWTH]
    recipe, references = parse_recipe(LOOKING_BACK), {"glucose": np.tile(GROWTH, 8)}
    return dump_model(
        calibrate(AXIS, spectra, references, recipe=recipe, groups=names, batches=names)
    )


def offline(content, spectra):
    found = load_model(content).scorer(AXIS).score_many(spectra, batches=["B1"] * len(spectra))
    return [each["glucose"].to_json() for each in found]


def served(service):
    found = [each["predictions"]["glucose"] for each in service.items("/batches/B1/results")]
    return [{key: value for key, value in each.items() if key != "model"} for each in found]


def push(service, spectra, hours):
    return [service.push(START + 3600 * hour, spectra[hour]) for hour in hours]


def test_values_are_the_same_live_offline_and_across_restarts(service, difference_model):
    service.deploy(difference_model)
    spectra = batch_spectra(20)
    spectra[[1, 6]] = 0
    outside = service.push(START - 1, spectra[0])["predictions"]["glucose"]
    assert (outside["value"], outside["quality"], service.items("/alarms")) == (None, "bad", [])
    begin(service)
    for hours in (range(2), range(2, 7), range(7, 12)):
        push(service, spectra, hours)
        service.restart()
    assert served(service) == offline(difference_model, spectra)
    assert {each["kind"] for each in service.items("/alarms")} == {"instrument_fault"}
    assert sum(service.get("/results/13/contributions")["q"]) == pytest.approx(
        served(service)[-1]["q"]
    )


def test_live_value_does_not_outlast_its_batch(api, difference_model):
    api.deploy(difference_model)
    begin(api)
    for second, values in enumerate(batch_spectra(20), -20):
        api.push(second, values)
    assert api.get("/reactors/R1/latest")["predictions"]["glucose"]["value"] > 2
    api.post("/batches/B1/end", ended_at=at(-5))
    begin(api, "B2", -5)
    assert api.get("/reactors/R1/latest")["predictions"]["glucose"]["quality"] == "bad"


def test_late_spectrum_changes_no_baseline(api, difference_model):
    api.deploy(difference_model)
    begin(api)
    spectra = batch_spectra(20)
    push(api, spectra, [1, 2, 3, 0, 4])
    api.restart()
    push(api, spectra, range(5, 12))
    assert served(api)[1:] == offline(difference_model, spectra[1:])


def test_batch_started_four_hours_late_and_corrected_equals_one_on_time(service, difference_model):
    service.deploy(difference_model)
    spectra = batch_spectra(20)
    push(service, spectra, range(4))
    begin(service, start=START + 4 * 3600)
    wrong = push(service, spectra, range(4, 9))[-1]
    service.call("PATCH", "/batches/B1", {"started_at": at(START), "reason": "pressed late"})
    push(service, spectra, range(9, 12))
    assert served(service) == offline(difference_model, spectra)
    assert served(service)[8]["value"] > wrong["predictions"]["glucose"]["value"] + 0.5
    assert not any(each["active"] for each in service.items("/alarms"))


def test_other_probe_is_uncertain_until_accepted(database, start):
    service = start(database, PLANT.replace("max_age = 600", 'settings = { probe = "A1" }'))
    levels = np.linspace(1, 5, 30)
    spectra = np.array([spectrum(level, seed=n) for n, level in enumerate(levels)])
    recipe, settings = parse_recipe("[regression]"), [{"probe": "A1", "exposure_s": 25}] * 30
    service.deploy(
        dump_model(calibrate(AXIS, spectra, {"glucose": levels}, recipe=recipe, settings=settings))
    )
    begin(service)

    def glucose(second, **settings):
        return service.push(second, settings=settings)["predictions"]["glucose"]

    assert glucose(0, exposure_s=25.01)["quality"] == "good"
    service.refused(409, "POST", "/deployments/1/accept", {"reason": "nothing new"})
    service.plant_file.write_text(service.plant_file.read_text().replace("A1", "B2"))
    service.call("POST", "/plant/reload")
    for second in (1, 2, 3):
        assert glucose(second)["reasons"] == ["settings unlike the calibration's: probe B2"]
    assert "probe B2" in service.get("/alarms", kind="model_out_of_range")["items"][0]["message"]

    service.post("/deployments/1/accept", reason="checked against three samples")
    service.restart()
    assert glucose(4)["quality"] == glucose(5, probe="A1")["quality"] == "good"
    assert glucose(6, exposure_s=10)["quality"] == "uncertain"
    assert service.get("/results/2")["predictions"]["glucose"]["quality"] == "uncertain"
