"""Principal components that outliers cannot pull, after ROBPCA.

Hubert, Rousseeuw and Vanden Branden, Technometrics 47 (2005). The last stage is scikit-learn's
reweighted minimum covariance determinant (MCD).
"""

import math
import warnings
from typing import NamedTuple

import numpy as np

from brothwatch_models.arrays import BoolArray, FloatArray
from brothwatch_models.decomposition.bases import Principal
from brothwatch_models.decomposition.pca import fit_pca, upright

CUTOFF_CONFIDENCE = 0.975
ROW_KINDS = ("regular", "good leverage", "orthogonal outlier", "bad leverage")

_TRUSTED = 0.75
_DIRECTIONS = 250
_MOST_INFLATION = 4.0
# Up to here, scikit-learn's MCD takes all rows at once, and is several times faster.
_MCD_ROWS = 500


class RobustFit(NamedTuple):
    """A basis, the robust variance of each of its scores, and each row's distance from it."""

    basis: Principal
    variances: FloatArray
    distances: FloatArray


def fit_robust(x: FloatArray, count: int | None, most: int, seed: int) -> RobustFit:
    """Up to a quarter of the rows may be outliers."""
    random = np.random.default_rng(seed)
    core = np.argsort(_outlyingness(x, random), kind="stable")[: _trusted(len(x))]
    if not np.ptp(x[core], axis=0).any():
        core = np.arange(len(x))
    first = fit_pca(x[core], count, min(most, max(len(core) - 2, 1)))
    distances = _studentised(first, x, np.isin(np.arange(len(x)), core))
    near = distances <= orthogonal_cutoff(distances)
    near[core] |= near.sum() < len(core)
    second = fit_pca(x[near], first.count, most)
    scores = second.scores(x)
    centre, covariance = _mcd(scores, seed)
    variances, turn = np.linalg.eigh(covariance)
    basis = Principal(
        centre=second.centre + centre @ second.loadings,
        loadings=upright(turn.T[::-1] @ second.loadings),
    )
    variances = variances[::-1].clip(1e-12 * float(scores.var(axis=0).max()))
    return RobustFit(basis, variances, _studentised(second, x, near))


def _studentised(basis: Principal, x: FloatArray, fitted: BoolArray) -> FloatArray:
    """Each row's distance from the subspace, alike for the rows that it was fitted to and others.

    A fit lies nearer to its own rows, by their leverage. With many points the distances vary so
    little that this alone would make an outlier of every row that was left out.
    """
    scores, residuals = basis.project(x)
    squares = (scores[fitted] ** 2).sum(axis=0)
    leverage = 1 / fitted.sum() + (scores**2 / squares).sum(axis=1)
    # Capped, so that a wild row does not shrink its own distance.
    shares = np.where(fitted, 1 - leverage, 1 + leverage).clip(0.1, _MOST_INFLATION)
    return np.asarray(np.sqrt(np.vecdot(residuals, residuals) / shares))


def score_cutoff(count: int, confidence: float = CUTOFF_CONFIDENCE) -> float:
    """For the robust Mahalanobis distance within the subspace."""
    from scipy.special import chdtri

    return math.sqrt(chdtri(count, 1 - confidence))


def few_rows_cutoff(count: int, n_rows: int, confidence: float) -> float:
    """The same for a covariance that is itself uncertain, as if it came from half of the rows."""
    from scipy.special import fdtri

    spare = max(n_rows / 2 - count, 2)
    return math.sqrt(count * (spare + count) / spare * fdtri(count, spare, confidence))


def orthogonal_cutoff(distances: FloatArray, confidence: float = CUTOFF_CONFIDENCE) -> float:
    """For the distance from the subspace, whose power 2/3 is about normal."""
    from scipy.special import ndtri

    centre, spread = _location_and_scale(distances[:, None] ** (2 / 3))
    return float((centre[0] + spread[0] * ndtri(confidence)) ** 1.5)


def row_kinds(far_within: BoolArray, far_outside: BoolArray) -> list[str]:
    """Each row's quarter of the outlier map."""
    return [ROW_KINDS[at] for at in far_within + 2 * far_outside]


def _trusted(n_rows: int) -> int:
    return math.ceil(_TRUSTED * n_rows)


def _outlyingness(x: FloatArray, random: np.random.Generator) -> FloatArray:
    """Stahel and Donoho's: the worst robust z along lines through two rows."""
    one = random.integers(len(x), size=_DIRECTIONS)
    other = (one + random.integers(1, len(x), size=_DIRECTIONS)) % len(x)
    along = (x - x.mean(axis=0)) @ (x[one] - x[other]).T
    centre, spread = _location_and_scale(along)
    return np.asarray((np.abs(along - centre) / np.where(spread > 0, spread, np.inf)).max(axis=1))


def _location_and_scale(columns: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The exact MCD of each column: of the run of sorted values with the least variance."""
    from scipy.special import chdtr, chdtri

    n_rows, size = len(columns), _trusted(len(columns))
    ordered = np.sort(columns, axis=0)
    middle = ordered[n_rows // 2]
    ordered = ordered - middle
    # Every run holds the middle value. Summed outward from it, no huge outlier costs digits.
    sums = []
    for values in (ordered, ordered**2):
        below = values[: n_rows // 2][::-1].cumsum(axis=0)[::-1]
        below = np.vstack([below, np.zeros_like(middle)])[: n_rows - size + 1]
        sums.append((below + values[n_rows // 2 :].cumsum(axis=0)[size - 1 - n_rows // 2 :]) / size)
    variances = (sums[1] - sums[0] ** 2).clip(0)
    best = variances.argmin(axis=0), np.arange(columns.shape[1])
    share = size / n_rows
    consistency = share / chdtr(3, chdtri(1, 1 - share)) if share < 1 else 1.0
    return middle + sums[0][best], np.sqrt(variances[best] * consistency)


def _mcd(scores: FloatArray, seed: int) -> tuple[FloatArray, FloatArray]:
    from sklearn.covariance import MinCovDet

    scores = scores[np.random.default_rng(seed).permutation(len(scores))[:_MCD_ROWS]]
    middle = np.median(scores, axis=0)
    scale = np.quantile(np.abs(scores - middle), _TRUSTED, axis=0)
    if _trusted(len(scores)) <= 2 * scores.shape[1] or not scale.all():
        return scores.mean(axis=0), np.atleast_2d(np.cov(scores.T))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of ties, which are no fault here
        found = MinCovDet(support_fraction=_TRUSTED, random_state=seed % 2**32)
        found.fit((scores - middle) / scale)
    return middle + found.location_ * scale, found.covariance_ * np.outer(scale, scale)
