import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.cross_decomposition import PLSRegression

from brothwatch_models.errors import InputError
from brothwatch_models.regression import assign_folds, cross_validate, fit_pls


def problem(n_rows, n_points):
    rng = np.random.default_rng(n_rows)
    latent = rng.normal(size=(n_rows, 12)) * np.logspace(0, -3, 12)
    x = 50 + latent @ rng.normal(size=(12, n_points)) + rng.normal(0, 1e-4, (n_rows, n_points))
    return x, latent @ np.logspace(0, 3, 12) + rng.normal(0, 0.1, n_rows)


@pytest.mark.parametrize("shape", [(40, 500), (5000, 30), (300, 700)])
def test_the_fit_equals_scikit_learns_with_signs(shape):
    x, y = problem(*shape)
    ours, theirs = fit_pls(x, y, 10), PLSRegression(10, scale=False).fit(x, y)
    for name in ("weights", "rotations", "loadings", "scores"):
        assert_allclose(getattr(ours, name), getattr(theirs, f"x_{name}_"), atol=1e-8)
    assert_allclose(ours.y_loadings, theirs.y_loadings_[0], rtol=1e-8)
    assert_allclose(ours.predict(x), theirs.predict(x), atol=1e-8)


@pytest.mark.parametrize(("shape", "folds"), [((40, 500), 5), ((400, 300), 3), ((20, 15), "loo")])
def test_cross_validation_equals_refitting(shape, folds):
    x, y = problem(*shape)
    labels = assign_folds(np.arange(len(y)), folds)
    found = cross_validate(x, y, labels, 6, diagnostics=True)
    for fold in np.unique(labels):
        out = labels == fold
        for count in (1, 6):
            peer = PLSRegression(count, scale=False).fit(x[~out], y[~out])
            scores = peer.transform(x[out])
            q = ((x[out] - peer.inverse_transform(scores)) ** 2).sum(axis=1)
            t2 = (scores**2 / peer.x_scores_.var(axis=0, ddof=1)).sum(axis=1)
            assert_allclose(found.predictions[out, count - 1], peer.predict(x[out]), atol=1e-8)
            assert_allclose(found.q[out, count - 1], q, rtol=1e-7)
            assert_allclose(found.t2[out, count - 1], t2, rtol=1e-7)


@pytest.mark.parametrize("n_points", [8, 300])
def test_rank_deficient_data_give_the_least_squares_fit(n_points):
    rng = np.random.default_rng(1)
    latent, y = rng.normal(size=(30, 3)), rng.normal(size=30)
    x = 10 + latent @ rng.normal(size=(3, n_points))
    fit, design = fit_pls(x, y, 8), np.c_[latent, np.ones(30)]
    assert fit.n_components == 3
    assert_allclose(fit.predict(x), design @ np.linalg.lstsq(design, y)[0], atol=1e-10)
    held_out = cross_validate(x, y, np.arange(30) % 5, 8).predictions
    assert_allclose(held_out[:, 7], held_out[:, 2], atol=1e-9)


def test_a_constant_response_is_predicted_by_its_mean():
    x, _ = problem(20, 10)
    fit = fit_pls(x, np.full(20, 0.1), 3)
    assert fit.n_components == 0
    assert_allclose(fit.predict(x), 0.1)


def test_groups_are_dealt_whole():
    groups = np.array([0, 0, 1, 2, 2, 3, 0])
    assert assign_folds(groups, 2).tolist() == [0, 0, 1, 0, 0, 1, 0]
    assert assign_folds(groups, "loo").tolist() == assign_folds(groups, 9).tolist() == list(groups)


def test_a_missing_value_is_refused():
    x, y = problem(20, 10)
    x[3, 4] = np.nan
    with pytest.raises(InputError, match="missing or infinite"):
        fit_pls(x, y, 2)


@pytest.mark.parametrize("offset", [0, 90, 1e6])
def test_tall_cross_validation_keeps_its_digits_at_any_distance_from_the_origin(offset):
    rng = np.random.default_rng(3)
    x, folds = rng.normal(size=(200, 30)), np.arange(200) % 5
    y = x[:, :4].sum(axis=1) + rng.normal(0, 0.1, 200)
    expected = PLSRegression(6, scale=False).fit(x[folds > 0], y[folds > 0]).predict(x[folds == 0])
    shifted = x + offset
    found = cross_validate(shifted, y, folds, 6, diagnostics=True).predictions[folds == 0, -1]
    np.testing.assert_allclose(found, expected, atol=1e-9)
    np.testing.assert_array_equal(shifted, x + offset)
