from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from brothwatch_models.process.acetification.fitting import fit_parameters
from brothwatch_models.process.acetification.identifiability import Slopes
from brothwatch_models.process.acetification.measured import Experiments
from brothwatch_models.process.acetification.parameters import FITTABLE, Parameters
from tests.acetification.published import conditions

SETTINGS = [(1, 75), (3.5, 75), (1.5, 40), (3.5, 40)]


def made_by(truth, *responses):
    empty = np.full((4, len(responses)), np.nan)
    table = Experiments("abcd", [conditions(*each) for each in SETTINGS], responses, empty, empty)
    return replace(table, values=table.modelled(truth, range(4)))


def fit(table, among, **options):
    held = [name for name in FITTABLE if name not in among]
    found, summary = fit_parameters(table, Parameters(), held=held, validate=False, **options)
    return found, summary, {each["name"]: each for each in summary["parameters"]}


def test_what_differs_is_found_and_lysis_needs_dead_cells():
    truth = Parameters(feed_ethanol=9.0, mu_max=0.45, mu_lysis=0.3)
    among = ("feed_ethanol", "mu_max", "mu_lysis")
    found, summary, _ = fit(made_by(truth, "productivity", "acetic_acid"), among)
    assert (summary["fitted"], summary["not_identifiable"]) == (list(among[:2]), ["mu_lysis"])
    assert (found.feed_ethanol, found.mu_max) == pytest.approx((9, 0.45), rel=2e-3)

    found, summary, entries = fit(
        made_by(truth, "productivity", "acetic_acid", "dead_cells"), among
    )
    assert summary["not_identifiable"] == []
    assert found.mu_lysis == pytest.approx(0.3, rel=5e-3)
    assert entries["mu_lysis"]["low"] < 0.3 < entries["mu_lysis"]["high"]


def test_parameters_that_act_only_as_a_ratio_are_not_identified_when_forced():
    pair = ("mu_d0", "k_ma")  # With much acid, death is mu_d0 (acid / k_ma)⁴.
    _, summary, entries = fit(made_by(Parameters(mu_d0=2.5e-5), "productivity"), pair, wanted=pair)
    assert summary["rmse"]["productivity"]["all"] < 0.02
    assert [entries[name]["like"] for name in pair] == ["k_ma", "mu_d0"]
    assert summary["collinearity"] > 100
    assert any("not identified by this table: mu_d0, k_ma" in note for note in summary["notes"])


def test_a_feed_that_takes_up_a_wrong_held_value_is_not_called_identifiable():
    truth, among = Parameters(mu_d0=4e-5), ("feed_ethanol", "mu_d0")
    feed = fit(made_by(truth, "productivity"), among, wanted=among[:1])[2]["feed_ethanol"]
    assert feed["widest"][0] < truth.feed_ethanol < feed["low"]
    assert (feed["verdict"], feed["rests_on"]) == ("conditional", ["mu_d0"])


def test_a_row_has_no_part_in_its_own_left_out_value():
    table = made_by(Parameters(), "productivity")
    spoilt = replace(table, values=table.values - [[2], [0], [0], [0]])
    row = fit_parameters(spoilt, Parameters(), held=FITTABLE[1:])[1]["rows"][0]
    assert row["left_out"]["productivity"] == pytest.approx(table.values[0, 0], rel=2e-3)
    assert row["model"]["productivity"] < table.values[0, 0] - 0.05


def test_intervals_are_those_of_linear_regression():
    random = np.random.default_rng(0)
    x, y = np.arange(12.0), 3 * random.normal(size=12)
    line, slopes = stats.linregress(x, y), Slopes(np.c_[np.ones(12), x], y)
    expected = stats.t.ppf(0.975, 10) * np.array([line.intercept_stderr, line.stderr])
    assert slopes.half_widths([0, 1]) == pytest.approx(expected)
    cosine = x.sum() / np.sqrt(12 * x @ x)
    assert slopes.collinearity([0, 1]) == pytest.approx((1 - cosine) ** -0.5)
