"""Each method against an independent computation."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls
from scipy.stats import chi2
from sklearn.decomposition import PCA
from tensorly.decomposition import non_negative_parafac_hals

from brothwatch_models.axis import Axis
from brothwatch_models.decomposition import nonnegative, robust, som
from brothwatch_models.decomposition.bases import Trilinear
from brothwatch_models.decomposition.fitting import decompose
from brothwatch_models.decomposition.fluorophores import match
from brothwatch_models.decomposition.mcr import simplisma
from brothwatch_models.decomposition.methods import Method, fit_basis
from brothwatch_models.decomposition.parafac import Landscapes
from brothwatch_models.decomposition.phase_fitting import stretches
from brothwatch_models.decomposition.phases import Course
from brothwatch_models.preprocessing import Layout
from brothwatch_models.selection import SelfOrganisingMap, select
from brothwatch_models.selection.maps import representatives

EX, EM = np.arange(250.0, 471, 10), np.arange(280.0, 601, 10)
PAIRS = np.array(list(itertools.product(EX, EM)))
LINE = Axis.line(np.arange(40))


def bell(nm, centre, width=15):
    return np.exp(-0.5 * ((nm - centre) / width) ** 2)


def mixtures(peaks, n_rows=12, noise=0.002):
    """Amounts, and simulated landscapes on all of `PAIRS`."""
    random = np.random.default_rng(0)
    amounts = random.uniform(0, 1, (n_rows, len(peaks)))
    pure = np.array([np.outer(bell(EX, ex), bell(EM, em, 20)).ravel() for ex, em in peaks])
    return amounts, amounts @ pure + random.normal(0, noise, (n_rows, len(PAIRS)))


def congruence(found, true):
    """For each true row, the cosine to the nearest found one."""
    found, true = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in (found, true))
    return (true @ found.T).max(axis=1)


@given(st.integers(0, 10_000), st.integers(1, 8), st.booleans())
def test_non_negative_least_squares_equal_scipys(seed, count, shared):
    random = np.random.default_rng(seed)
    designs = random.normal(1, 1, (1 if shared else 6, 12, count)) * 10 ** random.uniform(
        -4, 4, count
    )
    designs, targets = np.broadcast_to(designs, (6, 12, count)), random.normal(0.3, 1, (6, 12))
    grams = designs.transpose(0, 2, 1) @ designs
    products, guess = np.einsum("nik,ni->nk", designs, targets), random.random((6, count)) < 0.5
    found = nonnegative.solve(grams[0] if shared else grams, products, guess)
    for design, target, own in zip(designs, targets, found, strict=True):
        assert (own >= 0).all()
        np.testing.assert_allclose(design @ own, design @ nnls(design, target)[0], atol=1e-7)


@pytest.mark.parametrize("shape", [(20, 40), (60, 40), (320, 310)])
def test_pca_equals_scikit_learns(shape):
    random = np.random.default_rng(1)
    x = random.normal(size=(shape[0], 3)) * [9, 5, 2] @ random.normal(size=(3, shape[1])) + 100
    x += random.normal(0, 0.1, shape)
    model, peer = decompose(Axis.line(np.arange(shape[1])), x, steps=()), PCA(3, svd_solver="full")
    np.testing.assert_allclose(model.rows.scores, peer.fit_transform(x), atol=1e-6)
    shares = [score.explained for score in model.scores]
    np.testing.assert_allclose(shares, peer.explained_variance_ratio_)
    reading = model.scorer(model.axis).score(x[0])
    assert reading.t2 == pytest.approx(
        (peer.transform(x[:1]) ** 2 / peer.explained_variance_).sum()
    )
    assert reading.q == pytest.approx(
        ((peer.inverse_transform(peer.transform(x)) - x)[0] ** 2).sum()
    )
    others = PCA(3, svd_solver="full").fit(x[np.arange(len(x)) % 5 > 0])
    left = others.inverse_transform(others.transform(x[:1])) - x[0]
    assert model.rows.q[0] == pytest.approx((left**2).sum(), rel=1e-5)


def test_robust_pca_keeps_the_clean_plane_and_sorts_the_outliers():
    random = np.random.default_rng(2)
    plane, away = np.split(np.linalg.qr(random.normal(size=(40, 3)))[0].T, [2])
    x = random.normal(size=(200, 2)) * [5, 3] @ plane + random.normal(0, 0.1, (200, 40))
    x[:10] += 60 * plane[0]
    x[10:20] += 30 * away - x[10:20] @ plane.T @ plane
    x[20:30] += 60 * plane[1] + 60 * away
    model = decompose(LINE, x, Method(kind="robust_pca", components=2))
    plain = fit_basis(Method(components=2), x, LINE)
    assert np.linalg.norm(model.basis.loadings @ away.T) < 0.01
    assert np.linalg.norm(plain.loadings @ away.T) > 0.5
    kinds = {int(each["id"]) - 1: each["kind"] for each in model.summary()["outliers"]}
    assert [kinds[row] for row in range(10)].count("good leverage") >= 8
    assert {kinds[row] for row in range(10, 20)} == {"orthogonal outlier"}
    assert {kinds[row] for row in range(20, 30)} == {"bad leverage"}
    assert len(kinds) - 30 <= 0.08 * 170
    assert model.validation.outliers.score_cutoff == pytest.approx(chi2.ppf(0.975, 2) ** 0.5)
    good = [each.quality == "good" for each in model.scorer(LINE).score_many(x)]
    assert not any(good[:30])
    assert np.mean(good[30:]) > 0.95


def test_robust_pca_makes_no_outliers_of_the_rows_that_it_left_out():
    random, nm = np.random.default_rng(0), np.arange(1000.0)
    pure = np.array([bell(nm, centre, 80) for centre in (200, 400, 700)])
    x = random.normal(1, 0.2, (40, 3)) @ pure + random.normal(0, 0.003, (40, 1000))
    x[0] += 0.03 * bell(nm, 900)
    found = decompose(Axis.line(nm), x, Method(kind="robust_pca"), steps=()).validation.outliers
    far = found.orthogonal_distance > found.orthogonal_cutoff
    assert far[0]
    assert far[1:].sum() <= 4


def test_repeats_of_a_sample_are_held_out_together():
    random = np.random.default_rng(0)
    pure = np.array([bell(np.arange(40), centre, 4) for centre in (10, 20, 30)])
    new, few = (random.uniform(0.2, 1, (count, 3)) @ pure for count in (200, 15))
    x = few.repeat(5, axis=0) + random.normal(0, 0.003, (75, 40))
    model = decompose(LINE, x, Method(kind="som"))
    assert model.validation.grouping == "runs of rows"
    assert np.mean([each.quality == "good" for each in model.scorer(LINE).score_many(new)]) > 0.9
    assert decompose(LINE, new).validation.grouping == "row"


def test_the_one_dimensional_mcd_is_the_tightest_subset():
    values = np.append(np.random.default_rng(3).normal(size=10), [1e9, -40])
    best = min(itertools.combinations(values, 9), key=np.var)
    centre, spread = robust._location_and_scale(values[:, None])
    factor = 0.75 / chi2.cdf(chi2.ppf(0.75, 1), 3)
    assert (centre[0], spread[0] ** 2) == pytest.approx((np.mean(best), np.var(best) * factor))


def test_parafac_and_its_core_consistency_equal_plain_ones():
    peaks = [(280, 350), (300, 380), (350, 450)]
    _, x = mixtures(peaks, noise=0.01)
    cube = x.reshape(len(x), len(EX), len(EM))
    found = Landscapes(x, PAIRS).fit(3, 0)
    _, (_, ex, em) = non_negative_parafac_hals(cube, 3, n_iter_max=150, tol=1e-9)
    assert congruence(found.basis.excitation, ex.T).min() > 0.9999
    assert congruence(found.basis.emission, em.T).min() > 0.9999

    for trial in (found, Landscapes(x, PAIRS).fit(2, 0)):
        basis, count = trial.basis, trial.basis.count
        sizes = [np.linalg.norm(each, axis=1) for each in (basis.excitation, basis.emission)]
        ex, em = basis.excitation.T / sizes[0], basis.emission.T / sizes[1]
        design = np.kron(np.kron(basis.scores(x) * sizes[0] * sizes[1], ex), em)
        core = np.linalg.lstsq(design, cube.ravel())[0].reshape((count,) * 3)
        core[np.diag_indices(count, 3)] -= 1
        assert trial.consistency == pytest.approx(100 * (1 - (core**2).sum() / count), abs=1e-3)


def test_parafac_sees_through_scatter_and_missing_values_and_names_only_what_it_knows():
    amounts, x = mixtures([(280, 350), (350, 450), (450, 530), (410, 470)], n_rows=20)
    x[:, np.abs(PAIRS[:, 1] - PAIRS[:, 0]) <= 10] += 50
    x[:, PAIRS[:, 1] < PAIRS[:, 0] - 10] = np.nan
    x[np.random.default_rng(4).random(x.shape) < 0.1] = np.nan
    model = decompose(Axis.pairs(PAIRS), x)
    assert len(model.rows.ids) == 20
    unnamed = [name for name in model.names if name.startswith("component")]
    assert len(model.names) == len(unnamed) + 3 == 4
    for name, true in zip(["tryptophan", "nadh", "flavins", *unnamed], amounts.T, strict=True):
        np.testing.assert_allclose(model.rows.scores[:, model.names.index(name)], true, atol=0.01)
    too_many = decompose(Axis.pairs(PAIRS), x, Method(kind="parafac", components=6))
    assert too_many.summary()["core_consistency"] < 90 < model.summary()["core_consistency"]


@pytest.mark.parametrize(
    ("peaks", "from_nm", "names"),
    [
        ([(275, 303), (259, 290)], 0, ["tyrosine", "phenylalanine"]),
        ([(285, 358), (280, 351)], 0, [None, "tryptophan"]),
        ([(275, 303)], 300, ["tyrosine"]),
        ([(275, 303)], 340, [None]),
        ([(330, 440)], 0, [None]),
    ],
)
def test_names_of_fluorophores(peaks, from_nm, names):
    em = EM[from_nm <= EM]
    basis = Trilinear(
        pairs=PAIRS[PAIRS[:, 1] >= from_nm],
        excitation=np.array([bell(EX, ex) for ex, _ in peaks]),
        emission=np.array([bell(em, at) / bell(em, at).max() for _, at in peaks]),
    )
    assert [each.fluorophore for each in match(basis)] == names


def test_simplisma_equals_its_determinants_and_mcr_finds_the_pure_spectra():
    random = np.random.default_rng(5)
    pure = np.array([bell(LINE.points, at, 4) for at in (10, 19, 29)])
    amounts = random.exponential(1, (50, 3)) * (random.random((50, 3)) < 0.7)
    x = amounts @ pure + random.normal(0, 0.002, (50, 40))
    mean, spread, chosen = x.mean(axis=0), x.std(axis=0), []
    scaled = x / np.sqrt(mean**2 + (spread + 0.05 * mean.max()) ** 2)
    products = scaled.T @ scaled / len(x)
    for _ in range(3):
        weights = [np.linalg.det(products[np.ix_(*[[at, *chosen]] * 2)]) for at in range(40)]
        chosen.append(int(np.argmax(weights * spread / (mean + 0.05 * mean.max()))))
    assert simplisma(x, 3).tolist() == chosen
    basis = fit_basis(Method(kind="mcr"), x, LINE)
    assert basis.count == 3
    assert congruence(basis.spectra, pure).min() > 0.999
    np.testing.assert_allclose(basis.scores(x[:1])[0], nnls(basis.spectra.T, x[0])[0], atol=1e-9)


def test_the_map_equals_a_plain_one_and_keeps_neighbours_together():
    points = np.random.default_rng(6).uniform(-1, 1, (60, 3)) * [3, 2, 0.1]
    places = list(itertools.product(range(3), range(4)))
    sd = points.std(axis=0)
    units = np.array([[(c / 1.5 - 1) * sd[0], (r - 1) * sd[1], 0] for r, c in places])
    for radius in np.geomspace(2, som.LAST_RADIUS, som.EPOCHS):
        won = np.array([places[np.linalg.norm(units - p, axis=1).argmin()] for p in points])
        pulls = [np.exp(-((won - place) ** 2).sum(axis=1) / 2 / radius**2) for place in places]
        units = np.array([np.average(points, axis=0, weights=pull) for pull in pulls])
    np.testing.assert_allclose(som.train(points, (3, 4)).reshape(12, 3), units, atol=1e-12)
    scores = fit_basis(Method(kind="som"), points, Axis.variables("abc")).scores(points)
    assert (np.abs(np.corrcoef(scores.T, points.T[:2])[[0, 1], [2, 3]]) > 0.9).all()


def test_the_map_selects_one_pair_for_each_fluorophore():
    random = np.random.default_rng(7)
    amounts, owner = random.normal(size=(40, 3)), np.arange(60) % 3
    x = amounts[:, owner] * random.uniform(1, 50, 60) + random.normal(0, 0.05, (40, 60))
    layout = Layout(Axis.pairs(PAIRS[:60]), np.arange(60))
    kept = select([SelfOrganisingMap(count=3)], x, amounts.sum(axis=1), np.arange(40), layout)
    assert sorted(owner[kept]) == [0, 1, 2]
    points = np.array([[-9, 0], [-8, 0], [-7.5, 0], [8, 0], [8.2, 0], [9, 0.0]])
    assert sorted(representatives(points, (1, 2))) == [1, 4]


def test_stretches_equal_the_best_of_all_cuts():
    random = np.random.default_rng(8)
    times, values = np.sort(random.random(16)), random.normal(size=(16, 2)).cumsum(axis=0)

    def error(cuts):
        parts = np.split(np.arange(16), cuts)
        return sum(np.polyfit(times[p], values[p], 1, full=True)[1].sum() for p in parts) / 16

    allowed = [(a, b) for a in range(3, 11) for b in range(a + 3, 14)]
    cost, found = stretches(times, values, 3)[2]
    assert tuple(np.flatnonzero(np.diff(found)) + 1) == min(allowed, key=error)
    assert cost == pytest.approx(min(map(error, allowed)))


@given(st.lists(st.integers(0, 3), max_size=30))
def test_a_phase_never_goes_back_and_needs_three_spectra_to_move(likest):
    course = Course()
    for at, phase in enumerate(likest):
        before, course = course, course.after([0 if n == phase else 99 for n in range(4)])
        assert course.phase >= before.phase
        if course.phase > before.phase:
            assert at >= 2
            assert min(likest[at - 2 : at + 1]) == course.phase
        if phase > course.phase == before.phase:
            assert "later" in course.doubt
