import re
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.cross_decomposition import PLSRegression

from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError
from brothwatch_models.preprocessing import SNV
from brothwatch_models.trajectory import BatchData, Row, check_batch, fit_trajectory
from brothwatch_models.trajectory.profile import unusualness
from brothwatch_models.trajectory.references import References, Subset
from tests.trajectory.made_up import AXIS, HOURS, average, batch, path, ragged, references

X = np.vstack([each.values for each in references()])
Y = np.tile(HOURS, 20)


def column(checked, key):
    return np.array([output[key] for output in checked.outputs], dtype=float)


def test_scores_t2_dmodx_and_maturity_equal_the_textbook_on_scikit_learn(model):
    pls, new = PLSRegression(2).fit(X, Y), batch(99)
    checked, fitted, scores = check_batch(model, new), pls.transform(X), pls.transform(new.values)
    ours = [[score["value"] for score in output["scores"]] for output in checked.outputs]
    np.testing.assert_allclose(ours, scores, atol=1e-9)
    np.testing.assert_allclose(column(checked, "maturity"), pls.predict(new.values), atol=1e-9)
    usual = pls.predict(X).reshape(20, -1).mean(axis=0)
    np.testing.assert_allclose(column(checked, "ahead"), pls.predict(new.values) - usual, atol=1e-9)
    np.testing.assert_allclose(column(checked, "t2"), (scores**2 / fitted.var(0, ddof=1)).sum(1))

    def residuals(x):
        return (x - pls.inverse_transform(pls.transform(x))) / X.std(axis=0, ddof=1)

    n = len(X)
    s0 = np.sqrt((residuals(X) ** 2).sum() / ((n - 3) * 2))
    dmodx = np.sqrt((residuals(new.values) ** 2).sum(axis=1) / 2) / s0
    np.testing.assert_allclose(column(checked, "dmodx"), dmodx)
    limit = 2 * (n - 1) * (n + 1) / (n * (n - 2)) * stats.f.ppf(0.99, 2, n - 2)
    assert checked.outputs[0]["t2_limit"] == pytest.approx(limit)


def test_t2_in_scoring_is_the_t2_of_the_fit(model):
    total = sum(column(check_batch(model, each), "t2").sum() for each in references())
    assert total == pytest.approx(2 * (len(X) - 1))


def test_coefficients_are_in_the_original_units(model):
    coefficients = list(model.summary()["maturity_coefficients"].values())
    np.testing.assert_allclose(coefficients, PLSRegression(2).fit(X, Y).coef_[0])


def test_q2_leaves_out_whole_batches(model):
    errors = plain = 0
    for left in np.arange(len(X)).reshape(20, -1):
        pls = PLSRegression(2).fit(np.delete(X, left, 0), np.delete(Y, left))
        errors += ((pls.predict(X[left]) - HOURS) ** 2).sum()
        plain += ((HOURS - HOURS.mean()) ** 2).sum()
    assert model.summary()["q2"] == pytest.approx(1 - errors / plain)


def test_pure_noise_has_no_good_q2():
    random, axis = np.random.default_rng(0), Axis.variables(f"x{at}" for at in range(40))
    noise = [BatchData(str(at), HOURS, random.normal(size=(31, 40))) for at in range(6)]
    summary = fit_trajectory(axis, noise).summary()
    assert max(summary["q2_by_components"]) < 0.02
    assert any("say little about batch time" in note for note in summary["notes"])


def test_the_distance_of_some_inputs_is_their_own_mahalanobis_distance():
    correlation = 0.7 * np.ones((4, 4)) + 0.3 * np.eye(4)
    z = np.array([[2.0, np.nan, -2.0, 1.0]])
    known = [0, 2, 3]
    squared = z[0, known] @ np.linalg.solve(correlation[np.ix_(known, known)], z[0, known])
    scale = stats.norm.isf(1e-3 / 6) ** 2 / stats.chi2.isf(1e-3, 3)
    found = unusualness(z, np.linalg.inv(correlation))
    assert found == pytest.approx(np.sqrt(squared * scale), rel=0.02)


@pytest.mark.parametrize("align", ["time", "maturity"])
def test_the_limit_is_set_on_the_very_values_that_the_monitor_computes(align):
    batches = [ragged(seed) for seed in range(8)]
    fitted = fit_trajectory(AXIS, batches, components=2, align=align)
    grid, ages = fitted.parts.grid, np.array(fitted.parts.max_age)
    whole = Subset(References(batches, None, grid, ages, align), 2, [])
    for at, each in enumerate(batches):
        expected = whole.trial(at).values(fitted.parts.leeway)[0]
        monitor, compared = fitted.monitor(), 0
        for row in each.rows():
            output = monitor.step(row).output
            if (
                monitor.judged
                and output["deviation"]
                and (point := monitor.judged[-1][0]) < len(grid)
            ):
                assert output["deviation"] == pytest.approx(expected[point])
                compared += 1
        assert compared > 15
        monitor.step(Row(each.times[-1] + 0.01, np.full(4, np.nan)))  # ends the wait at the last
        distances, points = whole.summary(at)
        np.testing.assert_allclose(monitor.summary().distances, distances, atol=1e-9)
        assert monitor.summary().points == points


@pytest.mark.parametrize("seed", range(3))
def test_the_backtest_equals_fitting_anew_without_each_batch(seed):
    batches = [batch(100 * seed + at) for at in range(9)]
    tested = fit_trajectory(AXIS, batches, components=2, false_alarm_rate=0.3).summary()["backtest"]
    for each, told in zip(batches, tested["batches"], strict=True):
        others = [other for other in batches if other is not each]
        checked = check_batch(
            fit_trajectory(AXIS, others, components=2, false_alarm_rate=0.3), each
        )
        for kind in ("tunnel", "deviation"):
            assert told[kind] == (alarm.time if (alarm := checked.first(kind)) else None)
        assert told["highest"] == pytest.approx(np.nanmax(column(checked, "deviation")))
    assert tested["deviation"] + tested["tunnel"] > 0


@pytest.mark.parametrize(
    ("count", "rate", "provisional"),
    [(3, 1 / 4, True), (18, 1 / 19, True), (19, 0.05, False), (39, 0.05, False)],
)
def test_the_promise_is_what_the_batches_allow(count, rate, provisional):
    summary = fit_trajectory(AXIS, references(count)).summary()
    assert summary["false_alarm_rate"] == pytest.approx(rate)
    assert summary["provisional"] is provisional


@pytest.mark.parametrize(
    ("make", "align"), [(batch, "time"), (ragged, "time"), (batch, "maturity")]
)
def test_few_batches_keep_their_promise(make, align):
    """A limit from the normal distribution, where Student's t belongs, would not."""
    alarms = []
    for first in range(0, 600, 15):
        fitted = fit_trajectory(AXIS, [make(first + at) for at in range(5)], align=align)
        alarms += [
            bool(check_batch(fitted, make(first + at)).first("deviation")) for at in (5, 6, 7)
        ]
    assert np.mean(alarms) < 1 / 6 + 0.05


def test_a_faster_instrument_has_the_same_deviation_alarms(model):
    fast = batch(7, np.arange(301) / 10)
    fast.values[np.arange(301) % 10 > 0, 0] += 5
    slow = BatchData("slow", fast.times[::10], fast.values[::10])
    values = column(check_batch(model, fast), "deviation")[::10]
    np.testing.assert_allclose(values, column(check_batch(model, slow), "deviation"))


def test_one_odd_reference_is_named_and_costs_only_its_input_s_keenness(model):
    odd = replace(average(lactate=(10, 20, 40)), id="odd")
    fitted = fit_trajectory(AXIS, [*references(), odd])
    summary = fitted.summary()
    assert summary["backtest"]["misfits"] == ["odd"]
    assert summary["backtest"]["batches"][-1]["deviation"] == 11
    assert [name for name, leeway in summary["leeway"].items() if leeway > 1] == ["lactate"]
    assert any(re.match(r"lactate lies \S+ SD out in odd", note) for note in summary["notes"])
    assert (summary["false_alarm_rate"], summary["provisional"]) == (pytest.approx(2 / 22), True)
    assert summary["limits"]["deviation"] < 1.4 * model.parts.limits.deviation
    both = check_batch(fitted, average(glucose=(12, 18, 10), lactate=(3, 30, 20)))
    alarm = both.first("deviation")
    assert (alarm.time, alarm.contributions[0]["variable"]) == (13, "glucose")
    assert check_batch(fitted, average(lactate=(3, 6, 60))).first("deviation").time == 4


def switching(seed):
    """Oxygen is switched at about 15 h, and in one batch of five much earlier or later."""
    random, found = np.random.default_rng([seed, 3]), batch(seed)
    switch = random.uniform(3, 27) if random.random() < 0.2 else 15
    found.values[:, 3] += 200 * (switch <= HOURS)
    return found


def test_an_input_that_switches_at_uneven_times_neither_blinds_nor_breaks_the_promise():
    false, found = [], []
    for first in range(0, 1000, 50):
        fitted = fit_trajectory(AXIS, [switching(first + at) for at in range(20)], components=2)
        new = [switching(first + at) for at in range(20, 40)]
        false += [bool(check_batch(fitted, each).first("deviation")) for each in new]
        faulty = average(glucose=(5, 10, 12), oxygen=(15, 30, 200))
        found.append(bool(check_batch(fitted, faulty).first("deviation")))
    assert np.mean(false) < 1 / 21 + 0.025
    assert all(found)


def test_with_leeway_the_backtest_still_equals_fitting_anew():
    batches = [*references(8), replace(average(lactate=(10, 20, 60)), id="odd")]
    batches.append(replace(average(glucose=(5, 9, 14)), id="milder"))
    tested = fit_trajectory(AXIS, batches, components=2).summary()["backtest"]["batches"]
    for each, told in zip(batches, tested, strict=True):
        fitted = fit_trajectory(AXIS, [b for b in batches if b is not each], components=2)
        alarm = check_batch(fitted, each).first("deviation")
        assert told["deviation"] == (alarm and alarm.time)
    assert [each["deviation"] for each in tested[-2:]] == [11, 6]


def test_one_batch_s_upset_does_not_hide_the_next_one_s():
    odd = replace(average(lactate=(10, 20, 200)), id="odd")
    fitted = fit_trajectory(AXIS, [*references(45), odd])
    assert check_batch(fitted, average(lactate=(12, 18, 15))).first("deviation").time == 13


def test_brief_pulses_in_good_batches_lengthen_the_run_and_leave_the_limit_keen():
    times = np.linspace(0, 30, 601)
    batches = references(12, times)
    assert fit_trajectory(AXIS, batches).parts.limits.in_a_row == 2
    for at, each in enumerate(batches):
        each.values[40 * at + 20 : 40 * at + 23, 3] += 300
    fitted = fit_trajectory(AXIS, batches)
    assert fitted.parts.limits.in_a_row == 4
    alarm = check_batch(fitted, average(times, lactate=(10, 20, 12))).first("deviation")
    assert alarm.time == pytest.approx(10.15)


@pytest.mark.parametrize("level", [0.0, 37.0, 0.1])
def test_a_constant_input_gives_no_nan_and_is_watched(level):
    batches, new = references(), average()
    for each in [*batches, new]:
        each.values[:, 3] = level
    fitted = fit_trajectory(AXIS, batches)
    new.values[20:, 3] += 1
    checked = check_batch(fitted, new)
    assert np.isfinite(column(checked, "dmodx")).all()
    assert checked.first("deviation").time == 21
    assert checked.first("deviation").contributions[0]["variable"] == "oxygen"


def test_inputs_that_all_batches_share_at_some_times_have_bands_of_some_width():
    batches = references()
    for each in batches:
        each.values[:10] = path(HOURS[:10])
    fitted = fit_trajectory(AXIS, batches)
    tunnels = fitted.tunnels()
    for band in [*tunnels["scores"], *tunnels["inputs"].values()]:
        assert (np.subtract(band["high"], band["low"]) > 0).all()
    assert not check_batch(fitted, average()).alarms


def test_a_leading_gap_is_not_watched_and_gives_no_limit_of_zero_width():
    batches = references()
    for each in batches:
        each.values[:8, 2] = np.nan
    fitted = fit_trajectory(AXIS, batches)
    band = fitted.tunnels()["inputs"]["lactate"]
    assert band["low"][:8] == [None] * 8
    assert min(np.subtract(band["high"][8:], band["low"][8:])) > 0.2
    checked = check_batch(fitted, average())
    assert not checked.alarms
    assert checked.qualities()["good"] == 31


def test_the_grid_ends_with_the_third_longest_batch_and_its_bands_widen():
    fitted = fit_trajectory(AXIS, [batch(at, HOURS[: 31 if at < 3 else 21]) for at in range(12)])
    band = fitted.tunnels()["inputs"]["glucose"]
    width = np.subtract(band["high"], band["low"])
    assert len(width) == 31
    assert width[25:].mean() > 2 * width[:15].mean()
    fitted = fit_trajectory(AXIS, [batch(at, HOURS[: 31 - at]) for at in range(6)])
    assert fitted.summary()["grid"]["end"] == 28


def test_a_shared_uneven_schedule_is_the_grid():
    times = np.array([0, 0.5, 1, 2, 4, 8, 12, 24.0])
    assert fit_trajectory(AXIS, references(5, times)).tunnels()["grid"] == times.tolist()


def test_maximum_ages_follow_each_input_s_rate():
    batches = references()
    for each in batches:
        each.values[HOURS % 6 > 0, 2] = np.nan
    ages = fit_trajectory(AXIS, batches, max_age={"oxygen": 9}).max_age
    assert ages == {"biomass": 2.5, "glucose": 2.5, "lactate": 15, "oxygen": 9}


def test_aligned_on_maturity_a_slow_batch_is_behind_and_not_deviant():
    def paced(seed, pace, times=HOURS):
        return replace(batch(seed, times * pace), times=times)

    batches = [paced(seed, pace) for seed, pace in enumerate(np.linspace(0.97, 1.03, 20))]
    slow = paced(50, 0.75, np.arange(40.0))
    assert check_batch(fit_trajectory(AXIS, batches), slow).first("deviation")
    fitted = fit_trajectory(AXIS, batches, align="maturity")
    checked = check_batch(fitted, slow)
    assert not checked.first("deviation")
    assert checked.outputs[24]["ahead"] == pytest.approx(-6, abs=0.7)
    assert "outlasted" in checked.outputs[35]["reasons"][0]
    slow.values[34:, 2] += 1.5
    assert check_batch(fitted, slow).first("deviation").time == 35


def test_one_input_is_enough_and_has_no_dmodx():
    batches = [replace(each, values=each.values[:, :1]) for each in references(3)]
    output = check_batch(fit_trajectory(Axis.variables(["x"]), batches), batches[0]).outputs[5]
    assert (output["quality"], output["dmodx"], output["dmodx_limit"]) == ("good", None, None)


def test_progress_rises_to_one():
    shares = []
    fit_trajectory(AXIS, references(4), progress=shares.append)
    assert shares == sorted(shares)
    assert shares[-1] == 1


GOOD = references(3)
FLAT = [replace(each, values=np.ones((31, 4))) for each in GOOD]


@pytest.mark.parametrize(
    ("batches", "settings", "message"),
    [
        (GOOD[:2], {}, "needs 3 good batches, got 2"),
        ([*GOOD, GOOD[0]], {}, "'B0' is given 2 times"),
        ([*GOOD, batch(9, HOURS[::-1])], {}, "'B9' has a time that is missing or out of order"),
        ([*GOOD, batch(9, HOURS[:1])], {}, "'B9' has values at 1 times"),
        ([*GOOD, batch(9, HOURS + 100)], {}, "'B9' has no values from 0 to 30"),
        ([batch(at, HOURS + 50 * at) for at in range(3)], {}, "same stretch of time"),
        ([*GOOD, BatchData("x", HOURS, np.ones((31, 3)))], {}, "values of shape"),
        ([*GOOD, average(oxygen=(3, 3, np.inf))], {}, "oxygen = inf at time 3"),
        ([*GOOD[:2], average(oxygen=(0, 30, np.nan))], {}, "oxygen has values in 2 batches"),
        (FLAT, {}, "no input changes with batch time"),
        (GOOD, {"components": 5}, "these inputs hold 4"),
        (GOOD, {"components": 0}, "components is 0"),
        (GOOD, {"time_unit": "week"}, "'week'"),
        (GOOD, {"align": "phase"}, "'phase'"),
        (GOOD, {"false_alarm_rate": 5}, "such as 0.05"),
        (GOOD, {"max_age": {"ph": 1}}, "'ph', which is no input"),
        (GOOD, {"max_age": {"oxygen": 0}}, "above zero"),
        (GOOD, {"recipe": [SNV()]}, "a recipe is for spectra"),
    ],
)
def test_bad_input_is_named(batches, settings, message):
    with pytest.raises(InputError, match=message):
        fit_trajectory(AXIS, batches, **settings)
