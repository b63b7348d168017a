import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from brothwatch_models.errors import InputError
from brothwatch_models.trajectory import BatchData, Row, check_batch, fit_trajectory
from tests.trajectory.made_up import AXIS, HOURS, average, batch, only, path, ragged, raised
from tests.trajectory.made_up import references as good_batches

LACTATE = np.array([False, False, True, False])


def run(model, rows, **settings):
    monitor = model.monitor(**settings)
    return [monitor.step(row) for row in rows]


def plain(step):
    verdicts = [
        v and (v.abnormal, v.uncertain, v.value, v.message, v.contributions())
        for v in (step.tunnel, step.deviation)
    ]
    return json.dumps([step.output, verdicts], allow_nan=False)


def shape(output):
    return list(output), [list(score) for score in output["scores"]], list(output["inputs"])


def test_the_tunnel_alarms_at_once_and_the_deviation_at_the_second_point(model):
    checked = check_batch(model, average(lactate=(10, 15, 12)))
    assert [(alarm.kind, alarm.time) for alarm in checked.alarms] == [
        ("tunnel", 10),
        ("deviation", 11),
    ]
    assert not check_batch(model, average(lactate=(10, 10, 50))).first("deviation")


def test_contributions_are_distances_from_the_average_batch_at_that_time(model):
    mean = np.mean([each.values for each in good_batches()], axis=0)
    new = average(glucose=(5, 8, -12), oxygen=(20, 25, 12))
    monitor, tops = model.monitor(), {}
    for row in new.rows():
        output = monitor.step(row).output
        tops[row.time] = monitor.contributions()[0]
        for number, score in enumerate(output["scores"], start=1):
            total = sum(part["value"] for part in monitor.contributions(number))
            assert total == pytest.approx(score["value"] - score["mean"])
    assert tops[6] | {"value": np.sign(tops[6]["value"])} == {
        "variable": "glucose",
        "value": -1,
        "observed": new.values[6, 1],
        "expected": pytest.approx(mean[6, 1]),
        "unit": "g/L",
    }
    assert tops[22]["variable"] == "oxygen"
    with pytest.raises(InputError, match="give 1 to 2"):
        monitor.contributions(3)


def test_an_input_s_band_is_its_sd_pooled_over_five_times(model):
    values = np.array([each.values for each in good_batches()])
    inputs = run(model, average().rows())[10].output["inputs"]
    sd = np.sqrt(values[:, 8:13].var(axis=0, ddof=1).mean(axis=0))
    np.testing.assert_allclose(inputs["high"], values[:, 10].mean(axis=0) + 3 * sd)


def test_k_sets_the_tunnel(model):
    narrow, wide = (run(model, batch(40).rows(), k=k) for k in (0.5, 6))
    assert raised(narrow, "tunnel")
    assert not raised(wide, "tunnel")
    assert wide[3].output["scores"][0]["high"] == pytest.approx(
        model.tunnels(6)["scores"][0]["high"][3]
    )


def test_one_excursion_that_hovers_at_the_limit_is_one_alarm(model):
    new = average()
    new.values[:, 2] = model.parts.profile.mean[:, 2]
    wobble = np.where(HOURS // 3 % 2, 0.87, 1.1) * ((HOURS >= 6) & (HOURS < 22))
    new.values[:, 2] += model.parts.limits.deviation * model.parts.profile.sd[:, 2] * wobble
    steps = run(model, new.rows())
    assert np.diff(raised(steps)).max() > 1
    assert [alarm.kind for alarm in check_batch(model, new).alarms].count("deviation") == 1
    assert (steps[-1].deviation.abnormal, steps[-1].deviation.uncertain) == (False, False)


def test_a_gap_does_not_count_one_sample_twice():
    model = fit_trajectory(AXIS, good_batches(), max_age=dict.fromkeys(AXIS.names, 100))
    times = np.array([0, 1, 2, 3.5, 12, 13.0])
    assert not raised(run(model, average(times, lactate=(3, 4, 50)).rows()))
    assert raised(run(model, average(times, lactate=(3, 12, 50)).rows())) == [12]


def test_one_wild_value_of_a_slow_input_is_not_two_in_a_row():
    batches, once, twice = (
        good_batches(),
        average(lactate=(10, 10, 50)),
        average(lactate=(10, 15, 50)),
    )
    for each in [*batches, once, twice]:
        each.values[HOURS % 5 > 0, 2] = np.nan
    model = fit_trajectory(AXIS, batches)
    assert not check_batch(model, once).first("deviation")
    assert check_batch(model, twice).first("deviation").time == 15


def test_a_held_input_keeps_its_distance_from_the_average_batch():
    model = fit_trajectory(AXIS, good_batches(), max_age={"glucose": 12})
    new = average()
    new.values[6:, 1] = np.nan
    checked = check_batch(model, new)
    assert not checked.alarms
    assert checked.outputs[17]["quality"] == "good"
    assert checked.outputs[17]["inputs"]["value"][1] == 25
    assert checked.outputs[18]["reasons"] == ["missing or over-age: glucose"]
    assert checked.outputs[18]["inputs"]["value"][1] is None


@given(st.integers(0, 10**6))
def test_two_instruments_at_one_time_give_what_one_row_gives(model, seed):
    new = batch(seed)
    new.values[seed % 20 :, seed % 4] *= 1 + seed % 7 / 30
    whole, halves = model.monitor(), model.monitor()
    for row in new.rows():
        first = halves.step(only(row, 0, 3))
        assert (first.tunnel, first.deviation) == (None, None)
        assert plain(halves.step(only(row, 1, 2))) == plain(whole.step(row))


def test_a_moment_with_a_silent_input_is_judged_when_a_later_row_comes(model):
    rows = average(lactate=(10, 11, 15)).rows()
    rows[11] = only(rows[11], 1, 2, 3)
    steps = run(model, rows)
    assert raised(steps) == [12]
    assert steps[12].deviation.contributions()[0]["observed"] == rows[11].values[2]


def test_times_off_by_rounding_change_nothing(model):
    new = average(lactate=(10, 15, 12))
    for error in (-3e-10, 3e-10):
        steps = run(model, replace(new, times=HOURS + error).rows())
        assert raised(steps)[0] == pytest.approx(11)
        assert {step.output["quality"] for step in steps} == {"good"}


@given(st.integers(0, 10**6))
def test_a_restored_monitor_goes_on_as_if_it_had_never_stopped(model, seed):
    random, new = np.random.default_rng(seed), ragged(seed)
    new.values[15:30, seed % 4] += 3
    new.values[random.integers(45), 0] = random.choice([np.inf, -1e300, 1e29])
    steady, state = model.monitor(), None
    for row in new.rows():
        row.bad, row.uncertain = random.random((2, 4)) < 0.07
        restored = model.monitor(state=state)
        step = steady.step(row)
        assert plain(restored.step(row)) == plain(step)
        assert shape(step.output) == shape(model.no_output(["why"]))
        assert (step.output["quality"] == "good") == (not step.output["reasons"])
        state = json.loads(json.dumps(restored.state(), allow_nan=False))
        assert model.monitor(state=state).contributions() == steady.contributions()


@pytest.mark.parametrize("kind", ["tunnel", "deviation"])
def test_an_alarm_does_not_clear_because_its_input_went_missing(model, kind):
    rows = average(lactate=(5, 15, 15)).rows()
    for row in rows[10:20]:
        row.bad = LACTATE
    verdicts = [getattr(step, kind) for step in run(model, rows)]
    assert verdicts[9].abnormal
    assert all(verdict is None or verdict.uncertain for verdict in verdicts[10:20])
    assert (verdicts[25].abnormal, verdicts[25].uncertain) == (False, False)


def test_an_alarm_clears_while_an_unrelated_input_is_missing(model):
    rows = average(lactate=(5, 10, 15)).rows()
    for row in rows:
        row.bad = np.array([True, False, False, False])
    steps = run(model, rows)
    assert raised(steps)[0] == 6
    assert (steps[14].deviation.abnormal, steps[14].deviation.uncertain) == (False, False)


def test_an_uncertain_input_raises_a_marked_alarm_and_clears_none(model):
    rows = average(lactate=(5, 10, 15)).rows()
    for row in rows[:20]:
        row.uncertain = LACTATE
    steps = run(model, rows)
    assert steps[6].output["reasons"] == ["uncertain: lactate"]
    assert (steps[6].deviation.abnormal, steps[6].deviation.uncertain) == (True, True)
    assert (steps[15].deviation.abnormal, steps[15].deviation.uncertain) == (False, True)
    assert not steps[20].deviation.uncertain


def test_losing_an_input_does_not_take_a_score_out_of_its_tunnel():
    def tied(seed, size):
        """Batches differ so that their inputs cancel in the first score."""
        noise = np.random.default_rng(seed).normal(0, 0.01, (31, 4))
        return BatchData(str(seed), HOURS, path(HOURS) + noise + size * np.array([1, 3, 0, 0]))

    model = fit_trajectory(AXIS, [tied(at, size) for at, size in enumerate(np.linspace(-1, 1, 20))])
    rows = replace(average(), values=path(HOURS) + 0.9 * np.array([1, 3, 0, 0])).rows()
    for row in rows[10:]:
        row.bad = np.array([False, True, False, False])
    steps = run(model, rows)
    assert not raised(steps, "tunnel") + raised(steps)


def test_with_most_inputs_missing_nothing_is_judged(model):
    rows = average(oxygen=(0, 30, 50)).rows()
    for row in rows:
        row.bad = np.array([True, True, True, False])
    for step in run(model, rows):
        assert (step.output["quality"], step.output["t2"]) == ("bad", None)
        assert (step.tunnel, step.deviation) == (None, None)


def test_a_batch_that_outlasts_its_references_is_said_to(model):
    steps = run(model, average(np.arange(35.0), lactate=(31, 35, 50)).rows())
    assert steps[30].output["quality"] == "good"
    for step in steps[31:]:
        assert step.output["reasons"] == [
            "the batch has outlasted its references, which end at 30 h"
        ]
        assert step.output["scores"][0]["high"] is step.output["ahead"] is None
        assert (step.output["quality"], step.tunnel, step.deviation) == ("uncertain", None, None)
        assert shape(step.output) == shape(steps[0].output)


def test_holding_primes_a_monitor_and_an_older_row_replaces_nothing_newer(model):
    rows = batch(41).rows()
    expected = run(model, [*rows[:9], only(rows[9], 0, 1), only(rows[10], 0)])[-1].output
    primed = model.monitor()
    for row in (only(rows[9], 0, 1), rows[8], rows[3]):
        primed.hold(row)
    output = primed.step(only(rows[10], 0)).output
    assert output | {"deviation": None} == expected | {"deviation": None}
    assert primed.step(rows[2]).output["quality"] == "bad"


def lagging(model, new, lag):
    """Three inputs come five times an hour. Lactate comes hourly, `lag` after its time."""
    fast = [(row.time, only(row, 0, 1, 3)) for row in average(np.arange(161) / 5).rows()]
    slow = [(row.time + lag, only(row, 2)) for row in new.rows()]
    monitor, steps = model.monitor(), []
    for _, row in sorted(fast + slow, key=lambda each: each[0]):
        steps.append(monitor.step(row))
        monitor = model.monitor(state=json.loads(json.dumps(monitor.state())))
    return steps, monitor


@pytest.mark.parametrize(("lag", "first"), [(0, 11), (0.1, 11), (0.3, 12.2), (1.3, 13.2)])
def test_a_measurement_that_lags_counts_once_at_the_next_judging(model, lag, first):
    assert raised(lagging(model, average(lactate=(10, 20, 15)), lag)[0])[0] == first
    steps, monitor = lagging(model, average(lactate=(10, 10, 50)), lag)
    assert not raised(steps)
    counted = 31 - int(lag + 0.8)
    usual = (path(HOURS) - model.parts.profile.mean)[:counted, 2]
    assert monitor.summary().distances[2] == pytest.approx((usual.sum() + 50 * 0.05) / counted)


def test_the_tunnel_does_not_wait_for_an_instrument_that_lags(model):
    monitor = model.monitor()
    assert monitor.step(only(average(HOURS + 0.2).rows()[10], 0, 1, 3)).tunnel is None
    late = only(average(lactate=(10, 10, 30)).rows()[10], 2)
    verdict = monitor.step(late).tunnel
    assert (verdict.abnormal, verdict.contributions()[0]["variable"]) == (True, "lactate")
    assert monitor.step(late).tunnel is None


def test_mistakes_are_named(model):
    with pytest.raises(InputError, match="one value for each, got 3"):
        model.monitor().step(Row(0, np.ones(3)))
    with pytest.raises(InputError, match="batch time is nan"):
        model.monitor().step(Row(np.nan, np.ones(4)))
    with pytest.raises(InputError, match="above zero"):
        model.monitor(k=0)
    with pytest.raises(InputError, match="another model's"):
        model.monitor(state=model.monitor().state() | {"observed": [1.0]})
