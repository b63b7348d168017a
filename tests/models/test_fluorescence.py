import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter1d

from brothwatch_models import estimators
from brothwatch_models.axis import Axis
from brothwatch_models.calibration import calibrate
from brothwatch_models.errors import InputError
from brothwatch_models.preprocessing import (
    Chain,
    DropPairs,
    EmissionSmoothing,
    MaskScatter,
    Regions,
)
from brothwatch_models.recipe import parse_recipe

EMISSION = np.arange(280, 660, 5)
AXIS = Axis.pairs([(ex, em) for ex in (300, 350) for em in EMISSION])


def dropped(step, excitation):
    kept = Chain(AXIS, [step]).layout.axis.points
    return sorted(set(EMISSION.tolist()) - set(kept[kept[:, 0] == excitation, 1].tolist()))


def test_the_mask_covers_each_ridge():
    # Water's Raman band lies at 334 nm for 300 nm, and at 397 nm for 350 nm.
    step = MaskScatter(rayleigh=5, second_order=5, raman=5)
    assert dropped(step, 300) == [280, 285, 290, 295, 300, 305, 330, 335, 595, 600, 605]
    assert dropped(step, 350) == [*range(280, 360, 5), 395, 400]
    step = MaskScatter(rayleigh=5, second_order=0, raman=0, keep_channel=True)
    assert dropped(step, 300) == [280, 285, 290, 295, 305]


def test_smoothing_equals_scipys_in_any_order_of_pairs():
    rng = np.random.default_rng(0)
    x, order = rng.normal(size=(3, len(AXIS))), rng.permutation(len(AXIS))
    step = EmissionSmoothing(width=10.2 * 2.354820045)
    found = Chain(AXIS, [step]).transform(x)
    expected = gaussian_filter1d(x[:, :76], 10.2 / 5, radius=6)
    assert_allclose(found[:, 11:70], expected[:, 11:70], atol=1e-9)
    assert_array_equal(found[:, :5], x[:, :5])
    shuffled = Chain(Axis.pairs(AXIS.points[order]), [step])
    assert_allclose(shuffled.transform(x[:, order]), found[:, order], atol=1e-12)
    assert_allclose(shuffled.apply(np.ones(len(AXIS))), 1)


def test_a_chain_reads_exactly_the_pairs_that_change_its_output():
    chain = Chain(AXIS, [MaskScatter(), EmissionSmoothing(), Regions(ranges=((380, 450),))])
    assert_array_equal(chain.reads, chain.transform(np.eye(len(AXIS))).any(axis=1))


def test_pairs_that_are_left_out_may_be_missing_and_others_may_not():
    rng = np.random.default_rng(1)
    y = rng.uniform(1, 5, 30)
    x = np.outer(y, rng.uniform(1, 9, len(AXIS))) + rng.normal(0, 0.01, (30, len(AXIS)))
    at = AXIS.labels.index
    x[::5, at("ex300_em450")], x[3, at("ex300_em300")], x[4, at("ex350_em500")] = [np.nan] * 3
    with pytest.raises(InputError, match=r"row 1 \(missing value at ex300_em450"):
        calibrate(AXIS, x, {"y": y})
    recipe = parse_recipe("""steps = [{kind = "missing_pairs"}, {kind = "mask_scatter"},
        {kind = "drop_pairs", pairs = [[350, 500]]}, {kind = "emission_smoothing"}]""")
    scorer = calibrate(AXIS, x, {"y": y}, recipe=recipe).scorer(AXIS)
    assert_allclose([result["y"].value for result in scorer.score_many(x)], y, atol=0.01)
    x[0, at("ex300_em455")] = np.nan
    assert scorer.score(x[0])["y"].reasons == ["missing value at ex300_em455"]
    step = estimators.MissingPairs(AXIS).fit(x[5:])
    assert_array_equal(step.transform(x[5:]), np.delete(x[5:], at("ex300_em450"), axis=1))
    assert "ex300_em450" not in step.output_axis().labels


@pytest.mark.parametrize(
    ("axis", "step", "message"),
    [
        (Axis.line(range(9)), MaskScatter(), "needs excitation-emission pairs"),
        (AXIS, DropPairs(pairs=((300, 301),)), r"pair \[300, 301\], which the axis lacks"),
        (AXIS, DropPairs(excitations=(300, 350)), "leaves none"),
    ],
)
def test_a_mistake_is_named(axis, step, message):
    with pytest.raises(InputError, match=message):
        Chain(axis, [step])
