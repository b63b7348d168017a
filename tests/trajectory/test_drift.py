import json
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError
from brothwatch_models.trajectory import BatchSummary, check_batch, fit_trajectory, judge_drift
from tests.trajectory.made_up import AXIS, HOURS, NOISE, batch, peak, references, spectra


def summaries(model, batches):
    return [(each.id, check_batch(model, each).summary) for each in batches]


def shifted(seed, **sizes):
    found = batch(seed)
    found.values[:] += NOISE * [sizes.get(name, 0) for name in AXIS.names]
    return found


def test_a_summary_is_the_mean_distance_from_the_other_batches(model):
    values, new = np.array([each.values for each in references()]), batch(50)
    summary = check_batch(model, new).summary
    assert summary.distances == pytest.approx((new.values - values.mean(axis=0)).mean(axis=0))
    assert (summary.points, summary.until) == (31, 30)
    for at, distances in enumerate(model.parts.baseline.distances):
        others = np.delete(values, at, axis=0).mean(axis=0)
        assert distances == pytest.approx((values[at] - others).mean(axis=0), abs=1e-3)


def test_the_statistic_and_its_limit_equal_those_of_every_possible_order():
    def one(each):
        return replace(each, values=each.values[:, :1])

    fitted = fit_trajectory(Axis.variables(["x"]), list(map(one, references(14))))
    new = summaries(fitted, [one(shifted(seed, biomass=0.5)) for seed in range(50, 53)])
    drift = judge_drift(fitted, new)
    pooled = [*fitted.parts.baseline.distances, *(summary.distances for _, summary in new)]
    scores = stats.norm.ppf(stats.rankdata(np.ravel(pooled)) / 18)

    def statistic(run):
        gap = scores[list(run)].mean() - np.delete(scores, run).mean()
        return abs(gap) / np.sqrt(1 / 3 + 1 / 14)

    assert drift["value"] == pytest.approx(statistic((14, 15, 16)))
    beyond = np.mean([statistic(run) > drift["limit"] for run in combinations(range(17), 3)])
    assert 0.002 < beyond < 0.015


def test_a_slow_shift_is_named_with_its_direction_and_size(model):
    new = [shifted(50 + at, lactate=0.3 * at, glucose=-0.25 * at) for at in range(14)]
    assert judge_drift(model, summaries(model, new[:4]))["state"] == "steady"
    drift = judge_drift(model, summaries(model, new))
    found = {each["variable"]: each for each in drift["drifting"]}
    assert {name: each["direction"] for name, each in found.items()} == {
        "lactate": "up",
        "glucose": "down",
    }
    glucose = found["glucose"]
    true = -0.25 * NOISE[1] * np.median(range(14)[-glucose["batches"] :])
    assert (glucose["difference"], glucose["unit"]) == (pytest.approx(true, rel=0.25), "g/L")
    assert glucose["since"] == new[-glucose["batches"]].id
    assert [point["reference"] for point in drift["points"]] == [True] * 20 + [False] * 14
    assert drift["points"][-1]["values"][drift["variables"].index("lactate")] > 3
    assert json.loads(json.dumps(drift, allow_nan=False)) == drift


def test_steady_batches_seldom_drift():
    states = []
    for first in range(0, 3000, 50):
        fitted = fit_trajectory(AXIS, [batch(first + at, HOURS[:8]) for at in range(12)])
        new = summaries(fitted, [batch(first + at, HOURS[:8]) for at in range(12, 20)])
        states.append(judge_drift(fitted, new)["state"])
    assert states.count("steady") >= 58


def test_one_wild_batch_is_no_drift(model):
    new = [*map(batch, range(50, 57)), shifted(57, oxygen=500)]
    assert judge_drift(model, summaries(model, new))["state"] == "steady"


def test_too_few_batches_to_show_any_drift_are_not_called_steady(model):
    far = [shifted(seed, lactate=30) for seed in range(50, 54)]
    assert judge_drift(model, [])["state"] == "not_judged"
    assert judge_drift(model, summaries(model, far[:2]))["state"] == "not_judged"
    assert judge_drift(model, summaries(model, far))["state"] == "drift"
    few = fit_trajectory(AXIS, references(3))
    drift = judge_drift(few, summaries(few, far))
    assert (drift["state"], drift["limit"]) == ("not_judged", None)
    assert drift["message"] == "4 new batches are too few to show drift against 3 references"


def test_references_and_fragments_are_left_out(model):
    drift = judge_drift(model, summaries(model, [batch(3), batch(50, HOURS[:10]), batch(51)]))
    assert drift["left_out"] == [
        {"batch": "B3", "reason": "it is among the references"},
        {"batch": "B50", "reason": "it was judged at 10 grid points, and a reference at 31"},
    ]
    assert drift["points"][-1]["batch"] == "B51"
    with pytest.raises(InputError, match="has 1 numbers, not 4"):
        judge_drift(model, [("other", BatchSummary((0.0,), 31, 30))])


def test_a_constant_input_and_a_missing_one_do_not_drift():
    batches = references(30)
    for each in batches:
        each.values[:, 3] = 36.7
    for each in batches[20:]:
        each.values[:, 0] = np.nan
    fitted = fit_trajectory(AXIS, batches[:20])
    drift = judge_drift(fitted, summaries(fitted, batches[20:]))
    last = dict(zip(drift["variables"], drift["points"][-1]["values"], strict=True))
    assert (drift["state"], last["oxygen"], last["biomass"]) == ("steady", 0, None)


def test_the_drift_of_spectra_is_named_by_its_band(spectral):
    new = [spectra(seed) for seed in range(50, 60)]
    assert judge_drift(spectral, summaries(spectral, new))["state"] == "steady"
    new = [replace(each, values=each.values + 3 * peak(855)) for each in new]
    drift = judge_drift(spectral, summaries(spectral, new))
    found = {each["variable"]: each["direction"] for each in drift["drifting"]}
    assert found["840-864 cm-1 (lactate)"] == "up"
    assert len(drift["variables"]) <= 12
