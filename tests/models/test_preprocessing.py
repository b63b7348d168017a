import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import detrend, savgol_filter
from scipy.stats import zscore

from brothwatch_models import preprocessing as p
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError

AT = np.arange(200.0)
LINE = Axis.line(AT)
X = np.random.default_rng(0).normal(0, 1, (8, 200)) + 30 + 9 * np.sin(AT / 9)


def run(*steps, axis=LINE, x=X):
    return p.Chain.fit(axis, steps, x).transform(x)


@given(st.integers(1, 20), st.integers(0, 5), st.integers(0, 3), st.integers(0, 70))
def test_savgol_equals_scipy(half, order, derivative, extra):
    window = 2 * half + 1
    order = min(order, window - 1)
    derivative, x = min(derivative, order), X[:, : window + extra]
    step = p.Savgol(window=window, order=order, derivative=derivative)
    found = run(step, axis=Axis.line(AT[: x.shape[1]]), x=x)
    assert_allclose(found, savgol_filter(x, window, order, derivative), atol=1e-7)


def test_savgol_never_crosses_a_gap():
    expected = np.hstack([savgol_filter(part, 15, 2, 1) for part in (X[:, 10:51], X[:, 53:121])])
    savgol = p.Savgol(derivative=1)
    assert_allclose(run(p.Regions(ranges=((53, 120), (10, 50))), savgol), expected, atol=1e-11)
    x = np.hstack([X[:, 10:51], X[:, 53:121]])
    already_cut = Axis.line(np.r_[0:41, 500:568])
    pairs = Axis.pairs([(300, 400 + i) for i in range(41)] + [(320, 400 + i) for i in range(68)])
    for axis in (already_cut, pairs):
        assert_allclose(run(savgol, axis=axis, x=x), expected, atol=1e-11)


def test_scaling_steps_equal_their_definitions():
    assert_allclose(run(p.SNV()), zscore(X, axis=1), atol=1e-12)
    assert_allclose(run(p.Autoscale()), zscore(X, ddof=1), atol=1e-12)
    assert_allclose(run(p.MeanNormalisation()), X / X.mean(axis=1)[:, None])
    gains, offsets = np.polyfit(X.mean(axis=0), X.T, 1)[:, :, None]
    assert_allclose(run(p.MSC()), (X - offsets) / gains)


def test_autoscale_does_not_magnify_a_constant_point():
    x = X.copy()
    x[:, 7] = 0.1
    assert_allclose(run(p.Autoscale(), x=x)[:, 7], 0, atol=1e-15)


def test_regions_include_their_ends_on_a_falling_axis():
    found = run(p.Regions(ranges=((190, 195),)), axis=Axis.line(AT[::-1]))
    assert_array_equal(found, X[:, 4:10])


@pytest.mark.parametrize("method", ["asls", "modpoly"])
@pytest.mark.parametrize("points", [AT, AT[::-1]], ids=["rising", "falling"])
def test_a_baseline_leaves_the_band(method, points):
    band = 50 * np.exp(-(((AT - 90) / 4) ** 2))
    x = (band + 500 - AT + 0.001 * AT**2)[None]
    step = p.Baseline(
        method=method, smoothness=1e3, asymmetry=0.001, tolerance=1e-9, iterations=500
    )
    # Within a tenth of the band, on a background ten times its height.
    assert_allclose(run(step, axis=Axis.line(points), x=x)[0], band, atol=5)


def test_a_linear_baseline_equals_scipy():
    assert_allclose(run(p.Baseline(method="polynomial", order=1)), detrend(X), atol=1e-10)


def test_cosmic_rays_go_and_sharp_bands_stay():
    clean = X + 3000 * np.exp(-0.5 * ((AT - 150) / 2) ** 2)
    assert_array_equal(run(p.CosmicRays(), x=clean), clean)
    hit = clean.copy()
    hit[0, 40] += 300
    hit[1, 79:82] += [300, 1000, 450]
    hit[2, 0] += 500
    assert_allclose(run(p.CosmicRays(), x=hit), clean, atol=6)


@given(
    st.sampled_from([p.Savgol(window=9, derivative=1), p.CosmicRays(), p.Autoscale(), p.SNV()]),
    st.integers(0, 199),
    st.integers(0, 40),
)
def test_points_that_are_not_read_do_not_matter(step, start, width):
    everywhere = run(step)[:, start : start + width + 1]
    chain = p.Chain.fit(LINE, [step, p.Regions(ranges=((start, start + width),))], X)
    assert_allclose(chain.transform(np.where(chain.reads, X, np.nan)), everywhere, atol=1e-11)


def test_a_filter_reads_its_reach_and_no_more():
    def reads(low, high):
        chain = p.Chain(LINE, [p.Savgol(), p.Regions(ranges=((low, high),))])
        return np.flatnonzero(chain.reads).tolist()

    assert reads(50, 60) == list(range(43, 68))
    assert reads(0, 1) == list(range(15))
    assert reads(199, 199) == list(range(185, 200))


@pytest.mark.parametrize(
    ("axis", "steps", "message"),
    [
        (LINE, [p.Regions(ranges=((300, 400),))], r"\[300, 400\] holds none"),
        (LINE, [p.Regions(ranges=((3, 9),)), p.Savgol()], "from 3 to 9 has 7"),
        (LINE, [p.SNV(), p.Dark()], "first step"),
        (Axis.variables("abc"), [p.Savgol()], "needs neighbouring points"),
    ],
)
def test_steps_that_do_not_fit_the_axis_are_refused(axis, steps, message):
    with pytest.raises(InputError, match=message):
        p.Chain(axis, steps)
