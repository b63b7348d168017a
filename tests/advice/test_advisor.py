"""The control laws on a vessel whose balance is known exactly."""

import json

import numpy as np
import pytest

from brothwatch_models.advice import Advice, Advisor, Drawn, Feeds
from brothwatch_models.errors import ModelFileError
from brothwatch_models.model_file import dump_model, load_model

HOLD = {"law": "glucose", "set_point": 3, "feed_glucose": 100, "volume": 5, "max_rate": 20}
RESPIRE = {"law": "oxidative", "uptake": 0.3, "feed_glucose": 300, "volume": 2, "max_rate": 50}


def run(misread=lambda hour, true: true, hours=120, step=0.5, samples=(), restart=False, seed=0):
    """The true glucose and the advice at each step, in a culture that takes 0.4 g/h."""
    model, rng = Advice.from_json(HOLD), np.random.default_rng(seed)
    advisor, grams, volume, fed, drawn, record = Advisor(model), 15.0, 5.0, [], [], []
    for hour in np.arange(0, hours, step).tolist():
        true = grams / volume
        drawn += [Drawn(hour, {"glucose": true})] if hour in samples else []
        if restart:
            state = json.loads(json.dumps(advisor.state()))
            advisor = Advisor(load_model(dump_model(model)), state)
        read = misread(hour, true + rng.normal(0, 0.03))
        rate = None if read is None else advisor.step(hour, [read], Feeds(fed), drawn).rate
        litres = (rate or 0) * step / 1000
        fed.append((hour, hour + step, litres, 100 * litres))
        grams, volume = max(grams + 100 * litres - 0.4 * step, 0), volume + litres
        record.append((true, np.nan if rate is None else rate))
    return np.array(record).T


@pytest.mark.parametrize("step", [0.05, 0.5, 2])
def test_rate_settles_where_the_balance_puts_it(step):
    glucose, rates = run(step=step, hours=60)
    later = len(rates) // 2
    assert rates[later:].mean() == pytest.approx(1000 * 0.4 / (100 - 3), rel=0.02)
    assert np.abs(glucose[later:] - 3).max() < 0.1


@pytest.mark.parametrize(("seed", "step"), [(0, 0.5), (1, 1), (2, 2)])
@pytest.mark.parametrize(
    "misread",
    [
        lambda hour, true: None if 30 < hour < 55 else true,
        lambda hour, true: 2.7 if hour > 30 else true,
        lambda hour, true: true - 0.7 if hour > 30 else true,
        lambda hour, true: true + 2 if hour == 30 else true - (hour > 70),
    ],
    ids=["silent", "stuck", "low", "a spike, and later low"],
)
def test_no_fault_leads_to_an_overfeed_and_a_restart_changes_nothing(misread, seed, step):
    glucose, rates = run(misread, seed=seed, step=step)
    assert glucose.max() < 3.2
    assert np.isnan(rates).any()
    assert np.nanmax(rates) <= 1000 * (0.45 + 0.2 * 5.5) / 97
    np.testing.assert_array_equal(run(misread, restart=True, seed=seed, step=step)[1], rates)


def test_doubt_ends_with_the_jump_back_or_with_a_sample_that_agrees():
    _, rates = run(lambda hour, true: true - (hour == 30), hours=40)
    assert np.flatnonzero(np.isnan(rates)).tolist() == [60]
    _, rates = run(lambda hour, true: true + (hour < 20), hours=40, samples=[30])
    assert np.flatnonzero(np.isnan(rates)).tolist() == list(range(40, 60))


def test_slow_drift_is_found_by_a_sample():
    _, rates = run(lambda hour, true: true - 0.01 * hour, hours=70, samples=[20, 50])
    assert np.flatnonzero(np.isnan(rates)).tolist() == list(range(100, 140))


def test_samples_hold_a_drifting_probe_to_the_drift_between_two_of_them():
    def highest(samples):
        return run(lambda hour, true: true - 0.005 * hour, hours=70, samples=samples)[0].max()

    assert highest([20, 40, 60]) < 3 + 0.005 * 20 + 0.1 < highest([])


def test_advice_can_be_made_to_need_a_sample_every_so_often():
    advisor, drawn = (
        Advisor(Advice.from_json(HOLD | {"max_unchecked_h": 3})),
        [Drawn(6, {"glucose": 3})],
    )
    rates = [advisor.step(n, [3 + n / 1000], Feeds(), drawn).rate for n in range(12)]
    assert [n for n, rate in enumerate(rates) if rate is None] == [4, 5, 10, 11]


def test_reading_that_is_not_the_latest_moves_nothing():
    advisor = Advisor(Advice.from_json(HOLD))
    rates = [
        advisor.step(hour, [3 + n / 99], Feeds()).rate for n, hour in enumerate([0, 1, 1, 0.5])
    ]
    assert (rates[2:], len(advisor.state()["readings"])) == ([None, None], 2)


def test_yeast_gets_what_it_respires_within_limits_and_less_with_ethanol():
    def first(biomass, ethanol, **more):
        advisor = Advisor(Advice.from_json(RESPIRE | more))
        return advisor.step(1, [biomass, ethanol], Feeds([(0, 0, 0.5, 150)]))

    assert first(10, -3).rate == pytest.approx(0.3 * 10 * 2.5 / 300 * 1000)
    assert [first(10, each).rate for each in (0.6, 1, 9)] == pytest.approx([12.5, 0, 0])
    assert (first(99, 0).rate, first(99, 0).limit) == (50, "max_rate")
    assert (first(10, 0, max_volume=2.4).rate, first(-1, 0).rate) == (0, 0)


def test_biomass_that_jumps_is_not_fed_however_long_it_lasts():
    advisor, none = Advisor(Advice.from_json(RESPIRE)), Feeds()
    reads = [3, 3.1, *(9 + n / 100 for n in range(20)), 3.3]
    rates = [advisor.step(n / 2, [read, 0], none).rate for n, read in enumerate(reads)]
    assert [rate is None for rate in rates] == [False, False, *[True] * 20, False]
    assert rates[-1] < 2 * rates[1]


def test_file_with_a_setting_out_of_bounds_is_refused():
    content = dump_model(Advice.from_json(HOLD)).replace(b'"max_rate":20', b'"max_rate":-20')
    with pytest.raises(ModelFileError, match="max_rate"):
        load_model(content)


@pytest.mark.parametrize("times", [2, 10])
def test_feeds_that_are_recorded_too_large_take_glucose_no_further_than_the_tolerance(times):
    model = Advice.from_json(HOLD | {"response_h": 12})
    advisor, rng, grams, volume, fed = Advisor(model), np.random.default_rng(0), 15.0, 5.0, []
    for hour in np.arange(0, 80, 0.25).tolist():
        rate = advisor.step(hour, [grams / volume + rng.normal(0, 0.03)], Feeds(fed)).rate
        litres = (rate or 0) * 0.25 / 1000
        fed.append((hour, hour + 0.25, times * litres, times * 100 * litres))
        grams, volume = max(grams + 100 * litres - 0.4 * 0.25, 0), volume + litres
        assert grams / volume < 3 + 0.4 + 0.15


@pytest.mark.parametrize("jump", [0, 6])
def test_sample_of_ethanol_alone_clears_no_doubt_about_biomass(jump):
    advisor, none = Advisor(Advice.from_json(RESPIRE)), Feeds()
    drawn = [] if jump else [Drawn(1, {"biomass": 1})]
    drawn += [Drawn(2, {"ethanol": 0}), Drawn(4, {"biomass": 3 + jump})]
    reads = [3 + n / 100 + jump * (n > 1) for n in range(10)]
    rates = [advisor.step(n / 2, [read, 0], none, drawn).rate for n, read in enumerate(reads)]
    assert [n for n, rate in enumerate(rates) if rate is None] == list(range(2, 8))
