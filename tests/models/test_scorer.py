import json
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.signal import savgol_filter
from scipy.stats import zscore
from sklearn.cross_decomposition import PLSRegression

from brothwatch_models.axis import Axis
from brothwatch_models.calibration import Calibration
from brothwatch_models.errors import InputError
from brothwatch_models.screening import Screen

pytestmark = pytest.mark.filterwarnings("error")

NARROW = """
    steps = [{kind = "savgol", derivative = 1}, {kind = "snv"}]
    [targets.glucose]
    unit = "g/L"
    steps = [{kind = "savgol", derivative = 1}, {kind = "regions", ranges = [[450, 640]]}]
"""
EVERY_STEP = """steps = [{kind = "dark"}, {kind = "cosmic_rays"}, {kind = "baseline"},
    {kind = "mean_normalisation"}, {kind = "savgol"}, {kind = "msc"}, {kind = "autoscale"}]"""


@pytest.fixture(scope="module")
def narrow(fit):
    return fit(NARROW)


@pytest.fixture(scope="module")
def scorers(fit, model):
    models = [model, fit(""), fit(EVERY_STEP, dark=np.zeros(200))]
    return [each.scorer(each.axis) for each in models]


def test_every_number_equals_scikit_learns(fit, mixtures):
    table, new = mixtures(), mixtures(seed=2).spectra
    table.references["lactate"][::5] = np.nan  # so that the targets' means differ
    model = fit(table=table)
    results = model.scorer(table.axis).score_many(new)
    x, x_new = (zscore(savgol_filter(s, 15, 2, 1), axis=1) for s in (table.spectra, new))
    for name, y in table.references.items():
        target, rows = model.targets[name], ~np.isnan(y)
        peer = PLSRegression(target.summary()["components"], scale=False).fit(x[rows], y[rows])
        scores = peer.transform(x_new)
        t2 = (scores**2 / peer.x_scores_.var(axis=0, ddof=1)).sum(axis=1)
        q = ((x_new - peer.inverse_transform(scores)) ** 2).sum(axis=1)
        leverage = 1 / rows.sum() + (scores**2 / (peer.x_scores_**2).sum(axis=0)).sum(axis=1)
        half = target.interval.factor * target.interval.error * np.sqrt(1 + leverage)
        value = peer.predict(x_new)
        found = [(p.value, p.low, p.high, p.t2, p.q) for p in (r[name] for r in results)]
        assert_allclose(found, np.c_[value, value - half, value + half, t2, q], rtol=1e-8)


def test_contributions_sum_to_the_figures_and_find_a_foreign_band(model, spectrum):
    scorer = model.scorer(model.axis)
    assert scorer.score(spectrum)["glucose"].quality == "good"
    spectrum += 80 * np.exp(-(((model.axis.points - 540) / 6) ** 2))
    prediction, why = scorer.score(spectrum)["glucose"], scorer.explain(spectrum, "glucose")
    assert prediction.quality == "uncertain"
    assert "Q above its limit" in prediction.reasons
    assert (why.q.sum(), why.t2.sum()) == pytest.approx((prediction.q, prediction.t2))
    assert abs(why.axis.points[why.q.argmax()] - 540) < 15
    with pytest.raises(InputError, match="flat"):
        scorer.explain(np.ones(200), "glucose")


def test_too_much_analyte_is_uncertain_and_keeps_its_value(fit, spectrum):
    model = fit("regression.components = 4")
    more = spectrum + 900 * np.exp(-(((model.axis.points - 480) / 25) ** 2))
    before, after = (r["glucose"] for r in model.scorer(model.axis).score_many([spectrum, more]))
    assert after.value - before.value == pytest.approx(9, abs=0.02)
    assert {"T² above its limit", "above the calibrated range"} <= set(after.reasons)


def test_each_target_judges_the_points_that_it_reads(narrow, spectrum):
    scorer = narrow.scorer(narrow.axis)
    clean = scorer.score(spectrum)["glucose"]
    spectrum[[17, 128, 190]] = np.nan, np.inf, 1e300  # 434 and 656 are just out of reach
    result = scorer.score(spectrum)
    assert result["glucose"] == clean
    assert result["lactate"].reasons == ["missing values at 2 points, the first at 434"]
    spectrum[18] = np.nan
    bad = scorer.score(spectrum)["glucose"]
    assert (bad.quality, bad.value, bad.low, bad.q, bad.unit) == ("bad", None, None, None, "g/L")


@given(
    st.lists(st.tuples(st.integers(0, 199), st.floats()), max_size=3),
    st.sampled_from([1, -1, 0, 1e-320, 1e-160, 1e25, 1e300]),
)
def test_any_numbers_get_a_finite_answer(scorers, mixtures, changes, gain):
    values = mixtures(seed=1, n_rows=1).spectra[0] * gain
    for at, value in changes:
        values[at] = value
    for scorer in scorers:
        for p in scorer.score(values, np.zeros(200)).values():
            json.dumps(p.to_json(), allow_nan=False)
            assert (p.value is None) == (p.quality == "bad")
            assert bool(p.reasons) == (p.quality != "good")
            assert p.value is None or (type(p.value) is float and p.q >= 0)


@pytest.mark.parametrize("rounded", [False, True])
def test_saturation_is_bad_with_or_without_the_full_scale(model, spectrum, rounded):
    counts = (50 * spectrum).round() if rounded else 50 * spectrum
    assert model.scorer(model.axis, counts.max()).score(counts)["glucose"].quality == "bad"
    scorer = model.scorer(model.axis)
    assert scorer.score(counts)["glucose"].quality == "good"
    clipped = counts.clip(max=np.sort(counts)[-8])
    assert "saturated values at 8 points" in scorer.score(clipped)["glucose"].reasons[0]


def test_a_dead_probe_is_a_fault_and_not_a_strange_broth(scorers):
    noise = np.random.default_rng(0).normal(40, 2, (5, 200))
    for scorer in scorers[:2]:
        for result in scorer.score_many(np.vstack([noise, noise.round()])):
            assert result["glucose"].reasons == ["flat spectrum: nothing but noise"]
            assert result["glucose"].quality == "bad"


def test_ties_by_chance_are_not_saturation():
    rng, at = np.random.default_rng(0), np.arange(120)
    screen = Screen(Axis.line(at), at)
    for height in (5, 50, 5000):
        for width in (3, 15, 60):
            band = height * np.exp(-(((at - 60) / width) ** 2))
            spectra = [band.round(), *rng.poisson(band, (400, 120)).astype(float)]
            assert not any(map(screen.fault, spectra))
    assert screen.fault(np.r_[np.zeros(30), -1 - rng.random(90)]) is None
    assert screen.fault(np.repeat(rng.random(40), 3)) is None


def test_the_dark_reading_is_subtracted_and_required(fit, mixtures, spectrum):
    table, darks = mixtures(), np.random.default_rng(0).uniform(50, 90, (48, 200))
    model = fit("steps = [{kind = 'dark'}]", spectra=table.spectra + darks, dark=darks)
    scorer, plain = model.scorer(model.axis), fit("").scorer(model.axis).score(spectrum)
    for result in scorer.score_many(spectrum + darks[:2], darks[:2]):
        assert result["glucose"].value == pytest.approx(plain["glucose"].value)
    for dark in (None, darks[0, :5], darks[0] * np.nan):
        assert "dark reading" in scorer.score(spectrum, dark)["glucose"].reasons[0]


@pytest.mark.parametrize(
    "points",
    [np.arange(798.0, 399, -2), np.arange(390.7, 810, 2), np.arange(399.9, 800, 0.7)],
    ids=["falling", "shifted", "finer"],
)
def test_an_axis_that_covers_the_model_is_interpolated(model, mixtures, points):
    values, order = mixtures(seed=3, points=points).spectra[0], np.argsort(points)
    moved = np.interp(model.axis.points, points[order], values[order])
    expected = model.scorer(model.axis).score(moved)["glucose"]
    found = model.scorer(Axis.line(points)).score(values)["glucose"]
    assert (found.value, found.q) == pytest.approx((expected.value, expected.q))
    assert found.reasons == expected.reasons


@pytest.mark.parametrize(
    ("axis", "quality", "reason"),
    [
        (Axis.line(np.arange(400, 800, 2), "nm"), "bad", "in cm-1, not in nm"),
        (Axis.line(np.arange(402, 800, 2)), "bad", "covers 402 to 798"),
        (Axis.line(np.arange(400, 820, 20)), "bad", "no point between"),
        (Axis.line(np.r_[400:500:2, 540:800:2]), "bad", "between 498 and 540"),
        (Axis.line(np.arange(400, 804, 4)), "uncertain", "no point between"),
        (Axis.line(np.r_[400:500:2, 502:800:2]), "uncertain", "between 498 and 502"),
        (Axis.line([500]), "bad", "covers 500 to 500"),
    ],
)
def test_an_axis_that_falls_short_is_never_good(model, mixtures, axis, quality, reason):
    scorer = model.scorer(axis)
    found = scorer.score(mixtures(points=axis.points).spectra[0])["glucose"]
    assert found.quality == quality
    assert reason in found.reasons[0]
    assert ("glucose" in scorer.mismatches) == (quality == "bad")


def test_a_short_axis_serves_the_targets_that_it_covers(narrow, spectrum):
    scorer = narrow.scorer(Axis.line(narrow.axis.points[18:128], "1/cm"))
    assert list(scorer.mismatches) == ["lactate"]
    whole = narrow.scorer(narrow.axis).score(spectrum)
    assert scorer.score(spectrum[18:128])["glucose"] == whole["glucose"]


def test_a_model_without_a_unit_is_matched_by_its_points(fit, model, spectrum):
    unitless = fit(axis=Axis.line(model.axis.points))
    assert unitless.scorer(model.axis).score(spectrum) == model.scorer(model.axis).score(spectrum)


def test_pairs_and_variables_are_found_by_name(fit, spectrum):
    pairs = [(300 + at // 20, 400 + at % 20) for at in range(200)]
    for build, entries in ((Axis.pairs, pairs), (Axis.variables, [f"v{at}" for at in range(200)])):
        model = fit(axis=build(entries))
        expected = model.scorer(model.axis).score(spectrum)
        assert expected["glucose"].quality == "good"
        assert model.scorer(build(entries[::-1])).score(spectrum[::-1]) == expected
        assert "lacks" in model.scorer(build(entries[1:])).mismatches["glucose"]
        assert model.scorer(Axis.line(range(200))).mismatches
    model = fit(axis=Axis.variables(entries, {"v3": "g/L"}))
    other = Axis.variables(entries, {"v3": "mM"})
    assert model.scorer(other).mismatches["glucose"] == "the model has v3 in g/L, not mM"


def test_members_are_weighted_and_the_highest_speaks(model, narrow, spectrum):
    targets = [each.targets["glucose"] for each in (narrow, model)]
    members = tuple(
        target.members[0].model_copy(update={"weight": weight})
        for target, weight in zip(targets, (0.25, 0.75), strict=True)
    )
    both = Calibration(model.axis, [targets[0].model_copy(update={"members": members})])
    spectrum[180] += 300  # only the second member reads this
    first, second, found = (
        m.scorer(m.axis).score(spectrum)["glucose"] for m in (narrow, model, both)
    )
    assert math.isclose(found.value, 0.25 * first.value + 0.75 * second.value)
    assert (found.q, found.q_limit) == pytest.approx((second.q, second.q_limit))
    assert (first.quality, found.quality) == ("good", "uncertain")
    assert both.scorer(both.axis).explain(spectrum, "glucose").q.sum() == pytest.approx(second.q)


def test_threads_and_float32_give_the_same_answers(scorers, mixtures):
    spectra, dark = mixtures(seed=8).spectra.astype(np.float32), np.zeros(200, np.float32)
    for scorer in scorers:
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(scorer.score, spectra, [dark] * 48))
        assert found == scorer.score_many(spectra.astype(np.float64), dark)


def test_a_wrong_length_is_refused(model):
    with pytest.raises(InputError, match=r"200 points.*got 199"):
        model.scorer(model.axis).score(np.ones(199))
