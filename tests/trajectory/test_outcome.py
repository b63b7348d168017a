import json
from dataclasses import replace

import numpy as np
import pytest

from brothwatch_models.errors import InputError
from brothwatch_models.trajectory import fit_outcome, fit_trajectory
from tests.trajectory.made_up import AXIS, HOURS, average, batch, references, spectra


def finished(seed):
    """The titer follows the inoculum, and a drift in biomass that sets in at 15 h."""
    random, found = np.random.default_rng([seed, 2]), batch(seed)
    drift, inoculum = random.normal(size=2)
    found.values[:, 0] += 0.02 * drift * (HOURS - 15).clip(0)
    return found, {"inoculum": 5 + inoculum}, 10 + inoculum + 2 * drift + random.normal(0, 0.1)


def fitted(runs):
    batches = [each for each, _, _ in runs]
    titers, conditions = {b.id: t for b, _, t in runs}, {b.id: c for b, c, _ in runs}
    trajectory = fit_trajectory(AXIS, batches, components=4)
    return fit_outcome(trajectory, batches, {"titer": titers}, conditions, units={"titer": "g/L"})


@pytest.fixture(scope="module")
def outcome():
    return fitted([finished(seed) for seed in range(40)])


def test_forecasts_sharpen_as_the_batch_goes_on_and_their_intervals_hold(outcome):
    runs, errors = [finished(seed) for seed in range(100, 200)], {}
    true = np.array([titer for _, _, titer in runs])
    for until in (10, 30):
        told = [outcome.forecast(b, conditions, until=until)["titer"] for b, conditions, _ in runs]
        value, low, high = (np.array([t[key] for t in told]) for key in ("value", "low", "high"))
        errors[until] = np.sqrt(np.mean((value - true) ** 2))
        assert np.mean((low <= true) & (true <= high)) >= 0.88
        assert np.mean([t["quality"] == "good" for t in told]) > 0.8
        assert {(t["as_of"], t["unit"]) for t in told} == {(until, "g/L")}
    assert errors[30] < 0.7 * errors[10]
    assert outcome.summary()["targets"]["titer"]["rmsecv"] == pytest.approx(errors[30], rel=0.35)


def test_a_forecast_does_not_look_ahead(outcome):
    new, conditions, _ = finished(300)
    other = replace(new, values=np.where(HOURS[:, None] > 10, 0, new.values))
    assert outcome.forecast(new, conditions, until=10) == outcome.forecast(
        other, conditions, until=10
    )
    runs = [finished(seed) for seed in range(8)]
    first = fitted(runs)
    for each, _, _ in runs:
        each.values[11:] = each.values[11:] * 1.01
    batches, titers = [b for b, _, _ in runs], {b.id: t for b, _, t in runs}
    second = fit_outcome(
        first.trajectory, batches, {"titer": titers}, {b.id: c for b, c, _ in runs}
    )
    early = [
        model.forecast(new, conditions, until=10)["titer"]["value"] for model in (first, second)
    ]
    assert early[0] == early[1]


def test_an_outcome_of_pure_noise_gets_no_flattering_error(model):
    batches = references()
    titers = dict(
        zip([b.id for b in batches], np.random.default_rng(1).normal(size=20), strict=True)
    )
    target = fit_outcome(model, batches, {"titer": titers}, None).summary()["targets"]["titer"]
    assert min(stage["rmsecv"] for stage in target["stages"]) > 0.9 * target["mean_rmsecv"]


def test_a_condition_s_coefficient_is_in_its_own_unit(model):
    batches, levels = references(), np.linspace(1000, 2000, 20).tolist()
    titers = {b.id: 0.002 * level for b, level in zip(batches, levels, strict=True)}
    conditions = {b.id: {"seed": level} for b, level in zip(batches, levels, strict=True)}
    first = (
        fit_outcome(model, batches, {"titer": titers}, conditions).parts.targets[0].sub_models[0]
    )
    assert first.coefficients[0] == pytest.approx(0.002, rel=0.01)


@pytest.mark.parametrize(
    ("new", "conditions", "reason"),
    [
        (average(), {}, "inoculum is missing"),
        (average(), {"inoculum": "high"}, "inoculum is missing"),
        (average(), {"inoculum": 50}, "inoculum is 50"),
        (average(lactate=(5, 8, 30)), {"inoculum": 5}, "deviated at 6 h"),
        (average(oxygen=(29, 30, 40)), {"inoculum": 5}, "unlike the references"),
        (average(HOURS[25:]), {"inoculum": 5}, "stages lack good measurements"),
        (average(np.arange(33.0)), {"inoculum": 5}, "outlasted"),
    ],
)
def test_what_the_references_do_not_cover_is_never_good(outcome, new, conditions, reason):
    assert outcome.forecast(average(), {"inoculum": 5})["titer"]["quality"] == "good"
    told = outcome.forecast(new, conditions)["titer"]
    assert told["quality"] == "uncertain"
    assert any(reason in each for each in told["reasons"])


def test_with_no_measurement_there_is_no_forecast(outcome):
    blank = replace(average(), values=np.full((31, 4), np.nan))
    told = outcome.forecast(blank, {"inoculum": 5})["titer"]
    assert (told["quality"], told["value"]) == ("bad", None)
    assert set(told) == set(outcome.forecast(average())["titer"])


def test_a_restored_forecaster_goes_on_as_if_it_had_never_stopped(outcome):
    steady, state = outcome.forecaster({"inoculum": 5}), None
    for row in average(np.arange(0.2, 31, 0.4), lactate=(5, 8, 30)).rows():
        restored = outcome.forecaster({"inoculum": 5}, state)
        assert restored.step(row) == steady.step(row)
        state = json.loads(json.dumps(restored.state(), allow_nan=False))


def test_spectra_forecast_too_and_each_target_has_its_own_batches(spectral):
    batches = [spectra(seed) for seed in range(12)]
    glow = {each.id: each.values[-1, 75] for each in batches}
    outcomes = {"glow": glow, "some": dict(list(glow.items())[:6])}
    targets = fit_outcome(spectral, batches, outcomes).summary()["targets"]
    assert [target["batches"] for target in targets.values()] == [12, 6]
    assert 2 * targets["glow"]["rmsecv"] < targets["glow"]["mean_rmsecv"]


@pytest.mark.parametrize(
    ("outcomes", "message"),
    [
        ({}, "needs a target"),
        ({"titer": {"B1": 1.0, "other": 2.0}}, "titer is known for 1 of the batches"),
        ({"titer": {f"B{at}": 2.0 for at in range(9)}}, "titer is 2 in every batch"),
    ],
)
def test_bad_input_is_named(model, outcomes, message):
    with pytest.raises(InputError, match=message):
        fit_outcome(model, references(), outcomes)
