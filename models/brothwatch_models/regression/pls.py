"""The PLS core: one response, centred and not scaled, on many subsets of rows at once."""

from dataclasses import dataclass

import numpy as np

from brothwatch_models.arrays import BoolArray, FloatArray
from brothwatch_models.errors import InputError

MAX_COMPONENTS = 100

# Rows are visited in blocks that stay in the processor's cache between their two products.
_BLOCK_VALUES = 100_000
# Rows whose mean is within this many times their spread lose two digits at most uncentred.
_NEAR_ORIGIN = 100
# Below these shares of their starting size, covariance and squared scores are rounding error.
_SPENT_COVARIANCE = 1e-14
_SPENT_SCORES = 1e-20


@dataclass(frozen=True)
class Components:
    """One PLS model for each subset. A component that the data do not hold is all zeros.

    Attributes
    ----------
    x_means : ndarray of shape (n_subsets, n_points)
    y_means : ndarray of shape (n_subsets,)
    weights, rotations, loadings : ndarray of shape (n_subsets, n_components, n_points)
    y_loadings : ndarray of shape (n_subsets, n_components)
    scores : ndarray of shape (n_subsets, n_components, n_rows)
        Of every row, also of those outside the subset.
    """

    x_means: FloatArray
    y_means: FloatArray
    weights: FloatArray
    rotations: FloatArray
    loadings: FloatArray
    y_loadings: FloatArray
    scores: FloatArray


def extract_components(
    x: FloatArray, y: FloatArray, subsets: BoolArray, n_components: int
) -> Components:
    """Fit to each subset of rows, without copying or deflating `x`.

    This is Dayal and MacGregor's improved kernel algorithm 1. All subsets share one pass over `x`
    for each component.

    Parameters
    ----------
    x : ndarray of shape (n_rows, n_points)
        From `centre`, so that centring each subset afterwards loses no digits that matter.
    y : ndarray of shape (n_rows,)
    subsets : ndarray of bool, shape (n_subsets, n_rows)
    """
    (n_subsets, n_rows), n_points = subsets.shape, x.shape[1]
    inside = subsets.astype(np.float64)
    sizes = inside.sum(axis=1)
    y_means = inside @ y / sizes
    block = max(16, _BLOCK_VALUES // n_points)
    blocks = [slice(start, start + block) for start in range(0, n_rows, block)]
    factors = np.vstack([inside / sizes[:, None], inside * (y - y_means[:, None])])
    sums, total = np.zeros((2 * n_subsets, n_points)), 0.0
    for rows in blocks:
        sums += factors[:, rows] @ x[rows]
        total += float(np.vdot(x[rows], x[rows]))
    x_means, covariance = sums[:n_subsets], sums[n_subsets:]
    spent = _SPENT_COVARIANCE * np.sqrt(np.vecdot(covariance, covariance))

    weights, rotations, loadings = np.zeros((3, n_subsets, n_components, n_points))
    y_loadings = np.zeros((n_subsets, n_components))
    scores = np.zeros((n_subsets, n_components, n_rows))
    alive = np.ones(n_subsets, dtype=np.bool_)
    for a in range(n_components):
        # Exact arithmetic keeps the weights orthogonal. Rounding does not, so restore that.
        covariance -= _combine(covariance, weights[:, :a], weights[:, :a])
        size = np.sqrt(np.vecdot(covariance, covariance))
        alive &= size > spent
        weight = covariance / np.where(alive, size, np.inf)[:, None]
        rotation = weight - _combine(weight, loadings[:, :a], rotations[:, :a])

        offset, loading = np.vecdot(x_means, rotation)[:, None], np.zeros_like(rotation)
        score = scores[:, a]
        for rows in blocks:
            part = x[rows]
            raw = rotation @ part.T
            loading += (np.subtract(raw, offset, out=score[:, rows]) * inside[:, rows]) @ part
        own = score * inside
        squares = np.vecdot(own, own)
        alive &= squares > _SPENT_SCORES * total
        if not alive.all():
            squares[~alive] = np.inf
            score[~alive] = weight[~alive] = rotation[~alive] = 0

        weights[:, a], rotations[:, a] = weight, rotation
        loadings[:, a] = loading / squares[:, None]
        y_loadings[:, a] = size / squares
        covariance -= loadings[:, a] * size[:, None]
    return Components(x_means, y_means, weights, rotations, loadings, y_loadings, scores)


def _combine(vectors: FloatArray, onto: FloatArray, using: FloatArray) -> FloatArray:
    """For each subset, the sum over components of (vector . onto) * using."""
    return ((onto @ vectors[:, :, None]).mT @ using)[:, 0]


@dataclass(frozen=True)
class PLSFit:
    """A fitted PLS, equal to scikit-learn's `PLSRegression(scale=False)`, signs included.

    Attributes
    ----------
    x_mean : ndarray of shape (n_points,)
    weights, rotations, loadings : ndarray of shape (n_points, n_components)
    y_loadings : ndarray of shape (n_components,)
    scores : ndarray of shape (n_rows, n_components)
        Of the training rows: `(x - x_mean) @ rotations`.
    """

    x_mean: FloatArray
    y_mean: float
    weights: FloatArray
    rotations: FloatArray
    loadings: FloatArray
    y_loadings: FloatArray
    scores: FloatArray

    @property
    def n_components(self) -> int:
        return len(self.y_loadings)

    @property
    def coefficients(self) -> FloatArray:
        """Shape (n_points,): the change in the response for a unit change in each point."""
        return self.rotations @ self.y_loadings

    def transform(self, x: FloatArray) -> FloatArray:
        """The scores of some rows."""
        return (x - self.x_mean) @ self.rotations

    def predict(self, x: FloatArray) -> FloatArray:
        """The response for some rows."""
        return (x - self.x_mean) @ self.coefficients + self.y_mean


def fit_pls(x: FloatArray, y: FloatArray, n_components: int) -> PLSFit:
    """Fit `n_components`, or as many as the data hold: none for a constant response.

    `x` has shape (n_rows, n_points) and `y` (n_rows,).
    """
    centred, x_mean, y = centre(x, y, n_components)
    found = extract_components(centred, y, np.ones((1, len(y)), dtype=np.bool_), n_components)
    count = np.count_nonzero(found.y_loadings[0]) if np.ptp(y) else 0
    weights = found.weights[0, :count]
    # As in scikit-learn, each component's largest weight is positive.
    signs = np.sign(weights[np.arange(count), np.abs(weights).argmax(axis=1)])
    return PLSFit(
        x_mean=x_mean + found.x_means[0],
        y_mean=float(found.y_means[0]),
        weights=weights.T * signs,
        rotations=found.rotations[0, :count].T * signs,
        loadings=found.loadings[0, :count].T * signs,
        y_loadings=found.y_loadings[0, :count] * signs,
        scores=found.scores[0, :count].T * signs,
    )


@np.errstate(invalid="ignore", over="ignore")
def centre(
    x: FloatArray, y: FloatArray, n_components: int, *, roughly: bool = False
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Check a regression's input; return `x` centred, what that took off, and `y`, as float64.

    `roughly` spares the copy where the rows lie near the origin already.
    """
    x, y = np.asarray(x, dtype=np.float64), np.asarray(y, dtype=np.float64)
    if x.ndim != 2 or y.shape != x.shape[:1] or not x.size:
        raise InputError(f"PLS needs one response a row, got shapes {x.shape} and {y.shape}")
    if not 1 <= n_components <= MAX_COMPONENTS:
        raise InputError(f"components must be 1 to {MAX_COMPONENTS}, got {n_components}")
    mean = np.ones(len(x)) @ x / len(x)
    if not (np.isfinite(mean).all() and np.isfinite(y).all()):
        raise InputError("PLS met a missing or infinite value: leave out or mend its row")
    if roughly and x.flags.c_contiguous:
        level = len(x) * float(mean @ mean)
        if level < _NEAR_ORIGIN**2 * (float(np.vdot(x, x)) - level):
            return x, np.zeros_like(mean), y
    return np.subtract(x, mean, order="C"), mean, y
