from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.spatial import ConvexHull
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import PolynomialFeatures

from brothwatch_models.process.experiments import terms
from brothwatch_models.process.experiments.designs import box_behnken, face_centred
from brothwatch_models.process.experiments.network import Network, NetworkMethod, train
from brothwatch_models.process.experiments.quadratic import Quadratic, QuadraticMethod
from brothwatch_models.process.experiments.region import Region
from brothwatch_models.process.experiments.runs import Runs
from brothwatch_models.process.experiments.study import Plan, study

SEEDS = st.integers(0, 10**6)
QUICK = Plan(folds=5, repeats=1, resamples=40)


def quadratic(points, values, selection="stepwise", plan=QUICK):
    runs = Runs("abcdefgh"[: points.shape[1]], "y", points, values)
    return study(runs, [QuadraticMethod(selection)], plan).summary["models"]["quadratic"]


@pytest.mark.parametrize(
    ("runs", "count"),
    [
        *((box_behnken(k, 1), n) for k, n in {3: 13, 4: 25, 5: 41, 6: 49, 7: 57}.items()),
        *((face_centred(k, 1), 2**k + 2 * k + 1) for k in (2, 3, 8)),
        (face_centred(5, 1, half=True), 27),
    ],
)
def test_designs_have_their_sizes_are_orthogonal_and_carry_a_quadratic(runs, count):
    full, products = PolynomialFeatures(2).fit_transform(runs), runs.T @ runs
    assert len(np.unique(runs, axis=0)) == count
    assert np.linalg.matrix_rank(full) == full.shape[1]
    assert np.array_equal(products, products[0, 0] * np.eye(len(products)))


@settings(max_examples=15)
@given(SEEDS)
def test_best_subset_is_the_best_of_all_that_keep_their_factors(seed):
    random, every = np.random.default_rng(seed), terms.all_terms(3)
    points = random.uniform(-1, 1, (14, 3))
    design = terms.expand(points)
    values = design @ (random.normal(size=10) * (random.random(10) < 0.5)) + random.normal(size=14)

    def bic(kept):
        return 14 * np.log(np.linalg.lstsq(design[:, kept], values)[1][0]) + np.log(14) * len(kept)

    subsets = ([0, *each] for size in range(10) for each in combinations(range(1, 10), size))
    whole = (s for s in subsets if all(1 + factor in s for at in s for factor in every[at]))
    assert terms.best_subset(points, values) == min(whole, key=bic)


@pytest.mark.parametrize("method", [terms.stepwise, terms.best_subset])
def test_a_pure_square_is_found_with_its_factor_and_exact_data_add_nothing(method):
    points = box_behnken(3, 3)
    assert method(points, 5 - points[:, 1] ** 2) == [0, 2, 5]


def test_coefficients_are_in_the_tables_units():
    random = np.random.default_rng(0)
    points, values = random.uniform([30, -5], [37, 200], (20, 2)), random.normal(size=20)
    expanded = PolynomialFeatures(2, include_bias=False).fit_transform(points)
    peer = LinearRegression(tol=1e-12).fit(expanded, values)
    found = [term["coefficient"] for term in quadratic(points, values, "all")["terms"]]
    assert found == pytest.approx([peer.intercept_, *peer.coef_[[0, 1, 2, 4, 3]]])


def test_on_noise_only_the_error_that_includes_the_choice_of_terms_shows_no_skill():
    random, points = np.random.default_rng(0), box_behnken(4, 1)
    models = [quadratic(points, random.normal(size=25), "best-subset") for _ in range(8)]
    assert np.mean([each["rmse_loo_fixed_terms"] for each in models]) < 1
    assert np.mean([each["rmsecv"] for each in models]) > 1
    assert {each["best"]["quality"] for each in models} == {"uncertain"}


def test_repeated_runs_stay_on_one_side():
    runs = Runs("ab", "y", np.tile(face_centred(2, 1), (2, 1)), np.arange(18.0))
    splits = list(runs.splits(3, 2, seed=0))
    assert all(not set(runs.groups[a]) & set(runs.groups[b]) for _, a, b in splits)
    assert sorted(np.concatenate([test for _, _, test in splits])) == sorted([*range(18)] * 2)


def test_the_best_point_of_a_box_behnken_design_is_in_no_untested_corner():
    points = box_behnken(3, 3)
    model = quadratic(points, points @ [3, 2, 1] + np.random.default_rng(0).normal(0, 0.05, 15))
    best = model["best"]
    assert [each["value"] for each in best["factors"]] == pytest.approx([1, 1, 0], abs=1e-6)
    assert all(each["at_edge"] for each in best["factors"])
    assert best["run_low"] < best["low"] < 5 < best["high"] < best["run_high"] < 5.5


@settings(max_examples=15)
@given(SEEDS, st.integers(2, 4))
def test_the_highest_point_is_what_slsqp_finds_within_qhulls_faces(seed, factors):
    random = np.random.default_rng(seed)
    points, peak = random.uniform(-1, 1, (15, factors)), random.normal(size=factors)
    faces, shape = ConvexHull(points).equations, random.normal(size=(factors + 2, factors))

    def surface(at):
        return -np.sum(((at - peak) @ shape.T) ** 2, axis=-1)

    within = {"type": "ineq", "fun": lambda at: -faces @ np.r_[at, 1]}
    peer = minimize(lambda at: -surface(at), points.mean(axis=0), constraints=within, tol=1e-10)
    [found] = Region(points).highest(surface, 1, starts=24, rounds=1000)
    assert (faces @ np.r_[found, 1]).max() < 1e-9
    assert surface(found) == pytest.approx(-peer.fun, abs=2e-3, rel=1e-3)


def test_squares_that_a_two_level_design_confounds_make_the_best_point_uncertain():
    points = np.vstack([face_centred(3, 0)[:8], np.zeros((3, 3))])
    values = 3 * points[:, 0] - points[:, 2] ** 2 + np.random.default_rng(0).normal(0, 0.02, 11)
    assert "cannot tell b^2, c^2" in quadratic(points, values)["best"]["reasons"][-1]


def test_training_reaches_a_minimum_of_the_penalised_error():
    random = np.random.default_rng(1)
    points = random.uniform(-1, 1, (40, 2))
    values = np.tanh(2 * points[:, 0] - points[:, 1] + 0.5)

    def cost(weights):
        misses = Network(2, 0.1, weights, 0, 1)(points) - values
        return misses @ misses + 0.1 * weights[:-1] @ weights[:-1]

    weights = train(Network(2, 0.1, random.normal(size=9), 0, 1), points, values)[0].weights
    assert cost(weights) == pytest.approx(minimize(cost, weights).fun, rel=0.02)


def test_the_network_wins_on_a_step_and_its_weights_are_in_the_tables_units():
    random = np.random.default_rng(0)
    points = random.uniform([20, 0], [40, 1], (50, 2))
    values = 10 + np.tanh(points[:, 0] / 2 - 15) + random.normal(0, 0.03, 50)
    methods = [QuadraticMethod(), NetworkMethod([3])]
    found = study(Runs("ab", "y", points, values), methods, QUICK).summary
    net = found["models"]["network"]
    hidden = np.tanh(points @ np.transpose(net["hidden_weights"]) + net["hidden_biases"])
    assert hidden @ net["output_weights"] + net["output_bias"] == pytest.approx(net["fitted"])
    assert (found["comparison"]["preferred"], found["comparison"]["clear"]) == ("network", True)
    assert net["rmsecv"] < 0.06


def test_intervals_at_the_best_point_mostly_hold_the_truth():
    random, points, held = np.random.default_rng(0), face_centred(2, 3), 0
    for _ in range(30):
        truth = Quadratic([], random.normal(size=6))
        values = truth(points) + random.normal(0, 0.3, len(points))
        best = quadratic(points, values, plan=Plan(2, 1, 100))["best"]
        held += best["low"] < truth(np.array([f["value"] for f in best["factors"]])) < best["high"]
    assert held >= 25


def test_repeats_whose_settings_were_measured_stay_in_one_fold():
    random = np.random.default_rng(3)
    points = np.repeat(face_centred(3, 1), 3, axis=0)
    noise = np.repeat(random.normal(size=15), 3) + random.normal(0, 0.05, 45)
    exact = quadratic(points, noise, "all")
    measured = quadratic(points + random.normal(0, 0.003, points.shape), noise, "all")
    assert measured["q2"] < 0
    assert measured["lack_of_fit_p"] < 1e-20 > exact["lack_of_fit_p"]


def test_scatter_in_two_levels_does_not_tell_the_squares_apart():
    random = np.random.default_rng(1)
    points = np.vstack([face_centred(3, 0)[:8]] * 2 + [np.zeros((4, 3))])
    values = points.sum(axis=1) - 3 * points[:, 1] ** 2 + random.normal(0, 0.1, 20)
    best = quadratic(points + random.normal(0, 0.01, points.shape), values)["best"]
    assert "the runs cannot tell b^2, c^2 from other terms" in best["reasons"]


def test_the_order_of_the_runs_is_nothing():
    random, points = np.random.default_rng(2), face_centred(2, 3)
    values, order = random.normal(0, 0.2, 11) - (points**2).sum(axis=1), random.permutation(11)
    one, other = quadratic(points, values), quadratic(points[order], values[order])
    assert one["rmsecv"] == pytest.approx(other["rmsecv"])
    for key in ("value", "low", "high"):
        assert one["best"][key] == pytest.approx(other["best"][key], abs=1e-3)
